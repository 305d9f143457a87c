"""Building, fitting and applying one scikit-learn classifier."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from parafuse.config.instantiation import Spec, import_class, instantiate, reject_unknown_keys
from parafuse.errors import InputError
from parafuse.learners.onnx_classifier import convert_to_probabilities

# These libraries take their thread count from `n_jobs`, and ignore threadpoolctl's limit.
SELF_THREADING_LIBRARIES = ("lightgbm", "xgboost")
MIN_PROBABILITY = 1e-15  # bounds the log loss


@dataclass(frozen=True)
class Learner:
    """The specification of an unfitted classifier.

    Attributes:
        name: Identifies the learner in error messages.
        spec: Its `class_path` and arguments.
        seed: The `random_state` of each estimator for which `spec` sets none.
        grid: The values to search, by scikit-learn parameter name.
        settings: One point of `grid`, which overrides `spec`.
    """

    name: str
    spec: Spec
    seed: int = 0
    grid: dict[str, list[Any]] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_spec(cls, name: str, spec: Spec, seed: int = 0) -> Learner:
        """Create a learner from the config entry `spec`, whose optional `search` is the grid."""
        estimator_spec = {key: value for key, value in spec.items() if key != "search"}
        return cls(name, estimator_spec, seed, grid=spec.get("search") or {})

    @property
    def reads_sequences(self) -> bool:
        """Whether the estimator is a `SequenceEstimator`."""
        return hasattr(import_class(self.spec["class_path"]), "reads_sequences")

    def validate(self) -> None:
        """Raise an `InputError` if `spec` or `grid` is invalid."""
        parameters = build_estimator(self.spec).get_params(deep=True)
        is_valid = isinstance(self.grid, dict) and all(
            values and isinstance(values, list) for values in self.grid.values()
        )
        if not is_valid:
            raise InputError(
                f"search must map each parameter to a list of values, got {self.grid!r}"
            )
        reject_unknown_keys(self.grid, parameters)


@dataclass(frozen=True)
class FittedLearner:
    """A learner with its fitted estimator.

    Attributes:
        classes: The label indices in the training rows, ascending. The estimator's class `i` is
            the label `classes[i]`.
        label_count: The number of labels, including those that `classes` lacks.
    """

    learner: Learner
    estimator: Any
    classes: list[int]
    label_count: int

    @property
    def has_logit_output(self) -> bool:
        return not hasattr(self.estimator, "predict_proba")

    @property
    def final_estimator(self) -> Any:
        """The last step if the estimator is a pipeline; otherwise the estimator."""
        estimator = self.estimator
        while hasattr(estimator, "steps"):
            estimator = estimator[-1]
        return estimator

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Map `features` (sample, feature) to probabilities (sample, label)."""
        method = "decision_function" if self.has_logit_output else "predict_proba"
        with _guard_estimator_call(self.learner, "score"):
            scores = getattr(self.estimator, method)(features)
            return convert_to_probabilities(
                scores, self.has_logit_output, self.classes, self.label_count
            )

    def compute_loss_curve(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the log loss on `features` and `targets` after each round of XGBoost's trees.

        Rows whose label is not in `classes` are excluded. The result is empty if no row remains,
        and for other estimators. It is computed after the fit, because an `eval_set` would
        affect the fit through `early_stopping_rounds`.
        """
        classifier, mask = self.final_estimator, np.isin(targets, self.classes)
        has_rounds = hasattr(classifier, "get_booster") and classifier.booster != "gblinear"
        if not (has_rounds and mask.any()):
            return np.zeros(0)
        from xgboost import DMatrix

        booster, features, targets = classifier.get_booster(), features[mask], targets[mask]
        losses = []
        with _guard_estimator_call(self.learner, "score"):
            estimator = self.estimator
            while estimator is not classifier:
                features = estimator[:-1].transform(features) if len(estimator) > 1 else features
                estimator = estimator[-1]
            matrix = DMatrix(features, missing=classifier.missing, nthread=1)
            for round_count in range(1, booster.num_boosted_rounds() + 1):
                # The booster caches the margins of `matrix`, so each call adds only one round.
                margins = booster.predict(
                    matrix, output_margin=True, iteration_range=(0, round_count)
                )
                predicted = convert_to_probabilities(margins, True, self.classes, self.label_count)
                likelihoods = predicted[np.arange(len(targets)), targets]
                losses.append(-np.log(likelihoods.clip(MIN_PROBABILITY)).mean(dtype=float))
        return np.array(losses)


def build_estimator(spec: Spec, seed: int = 0) -> Any:
    """Instantiate the classifier `spec`, with `seed` and one thread unless `spec` sets its own.

    Raises:
        InputError: `spec` is invalid, or names no scikit-learn classifier.
    """
    estimator = instantiate(spec)
    has_scores = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    if not (has_scores and hasattr(estimator, "get_params")):
        raise InputError(
            f"{spec['class_path']} is not a scikit-learn classifier with predict_proba "
            "or decision_function"
        )
    nested = [v for v in estimator.get_params(deep=True).values() if hasattr(v, "get_params")]
    for component in (estimator, *nested):
        parameters = component.get_params(deep=False)
        if parameters.get("random_state", seed) is None:
            component.set_params(random_state=seed)
        is_self_threading = type(component).__module__.startswith(SELF_THREADING_LIBRARIES)
        if is_self_threading and parameters["n_jobs"] is None:
            component.set_params(n_jobs=1)
    return estimator


def fit_learner(
    learner: Learner, features: np.ndarray, targets: np.ndarray, label_count: int
) -> FittedLearner:
    """Fit `learner` on `features` (sample, feature) and the label indices `targets`.

    `targets` need not contain all `label_count` labels. If all labels or all rows are equal, the
    fit is a single leaf that predicts the labels' frequencies.

    Raises:
        InputError: The estimator rejects its parameters or the rows.
    """
    from sklearn.tree import DecisionTreeClassifier  # inference must not import sklearn

    from parafuse.learners.neighbors import replace_knn_classifiers

    classes, class_indices = np.unique(targets, return_inverse=True)  # XGBoost rejects gaps
    # Most classifiers reject a single class, and AdaBoost rejects identical rows.
    if not learner.reads_sequences and (len(classes) == 1 or (features == features[0]).all()):
        estimator = DecisionTreeClassifier(random_state=0)
    else:
        estimator = build_estimator(learner.spec, learner.seed).set_params(**learner.settings)
        estimator = replace_knn_classifiers(estimator)
    with _guard_estimator_call(learner, f"be fitted on {len(targets)} samples"):
        estimator.fit(features, class_indices)
    return FittedLearner(learner, estimator, classes.tolist(), label_count)


@contextmanager
def _guard_estimator_call(learner: Learner, action: str) -> Iterator[None]:
    """Run the block on one thread, and report its errors as "`learner` cannot `action`"."""
    thread_count = None if learner.reads_sequences else 1
    with _get_thread_pools(learner.spec["class_path"]).limit(limits=thread_count):
        try:
            yield
        except Exception as error:  # each library has its own exception types
            raise InputError(f"{learner.name} cannot {action}: {error}") from error


@cache
def _get_thread_pools(class_path: str) -> ThreadpoolController:
    """Scan the loaded libraries once per `class_path`, whose import may have loaded another."""
    return ThreadpoolController()
