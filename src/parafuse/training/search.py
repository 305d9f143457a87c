"""A search for a network's settings with Optuna, scored on validation rows only."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from parafuse.config.instantiation import reject_unknown_keys
from parafuse.errors import ConfigError, prefix_errors
from parafuse.runtime.logging import get_logger

logger = get_logger(__name__)

DEFAULT_TRIAL_COUNT = 20
RANGE_KEYS = ("low", "high", "log")


class SearchResult(TypedDict):
    chosen: dict[str, Any]  # the model options of the best trial
    trials: list[dict[str, Any]]  # each one's `settings` and `validation_uar`


def parse_search(section: Mapping[str, Any], hyperparameters: Mapping[str, Any]) -> dict[str, Any]:
    """Validate a config's `search` section, and return its Optuna distributions by name.

    `section["space"]` maps each of the module's `hyperparameters` to a list of choices, or to a
    range with the keys `low`, `high` and optionally `log`. Integer bounds give integers.
    """
    from optuna import distributions

    with prefix_errors("search", ConfigError):
        reject_unknown_keys(section, ("trials", "space"))
        space, trial_count = section.get("space"), section.get("trials", DEFAULT_TRIAL_COUNT)
        if not (isinstance(trial_count, int) and trial_count > 0):
            raise ConfigError(f"trials must be an integer > 0, got {trial_count!r}")
        if not (space and isinstance(space, dict)):
            raise ConfigError(f"space must map model options to choices or ranges, got {space!r}")
        reject_unknown_keys(space, hyperparameters)
    parsed: dict[str, Any] = {}
    for name, values in space.items():
        with prefix_errors(f"search.space.{name}", ConfigError):
            try:
                if isinstance(values, list):
                    parsed[name] = distributions.CategoricalDistribution(values)
                    continue
                reject_unknown_keys(values, RANGE_KEYS)
                is_integer = all(isinstance(values[key], int) for key in ("low", "high"))
                is_integer &= not isinstance(hyperparameters[name], float)
                kind = (
                    distributions.IntDistribution if is_integer else distributions.FloatDistribution
                )
                parsed[name] = kind(**values)
            except (KeyError, TypeError, ValueError) as error:
                raise ConfigError(
                    f"give a list of choices, or low and high; got {values!r} ({error})"
                ) from None
    return parsed


def run_search(
    section: Mapping[str, Any],
    hyperparameters: Mapping[str, Any],
    score_trial: Callable[[dict[str, Any]], float],
    seed: int,
) -> SearchResult:
    """Find the settings in the `search` `section` for which `score_trial` is highest.

    The first trial wins a tie, and settings that are drawn twice are scored once.
    """
    import optuna

    space, verbosity = parse_search(section, hyperparameters), optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    optuna.logging.set_verbosity(verbosity)
    trials: dict[str, dict[str, Any]] = {}
    for number in range(1, section.get("trials", DEFAULT_TRIAL_COUNT) + 1):
        trial = study.ask(space)
        if (key := repr(trial.params)) not in trials:
            score = score_trial(trial.params)
            trials[key] = {"settings": trial.params, "validation_uar": score}
            logger.info(f"Trial {number}: validation UAR {100 * score:.1f} with {key}")
        study.tell(trial, trials[key]["validation_uar"])
    best = max(trials.values(), key=lambda trial: trial["validation_uar"])
    return SearchResult(chosen=best["settings"], trials=list(trials.values()))
