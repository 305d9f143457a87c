"""What precedes LightningCLI's parsing: the task, the checkpoint and its stored options."""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from parafuse.channels.config import DEFAULT_MODEL
from parafuse.cli.stored_config import get_stored_config, verify_trusted_classes
from parafuse.config.instantiation import find_class_paths, import_class
from parafuse.config.parser import Config, merge_configs, parse_yaml, read_config
from parafuse.errors import ConfigError, InputError, prefix_errors
from parafuse.runtime.logging import get_logger
from parafuse.training import DetectorModule, runs
from parafuse.training.checkpoints import get_model_spec, read_checkpoint, select_evaluation_weights
from parafuse.training.emotion.module import EmotionModule

logger = get_logger(__name__)

CHANNEL_PREFIX = "--data.channels."
# Options whose effect is already part of a checkpoint, so that a resumed fit cannot change them.
FIXED_OPTIONS = ("seed_everything", "optimizer", "lr_scheduler", "data.inner_folds")


@dataclass(frozen=True)
class Invocation:
    """A resolved command line.

    Attributes:
        arguments: Those that follow `command`, for LightningCLI.
        config_paths: The config files that the user gave.
        checkpoint_path: The checkpoint to resume or to evaluate.
        stored_config: The options of the fit that is resumed.
        run_directory: The run that kept the checkpoint, to which results on its own data belong.
        notes: Reported with the scores.
    """

    command: str
    arguments: list[str]
    config_paths: list[Path]
    is_detector: bool
    checkpoint_path: Path | None = None
    stored_config: Config | None = None
    run_directory: Path | None = None
    notes: tuple[str, ...] = ()


def resolve_invocation(arguments: list[str]) -> Invocation:
    """Find the checkpoint and the task for `arguments`, and complete them with stored options.

    Options apply in this order: those of a resumed checkpoint, then `arguments` from left to right.
    """
    command, *rest = arguments
    options, _ = _create_preparser().parse_known_args(rest)
    given: Config = {}
    for config_path in options.config:
        with prefix_errors(str(config_path)):
            given = merge_configs(given, config := read_config(config_path))
        if not config_path.is_file():  # a pipe can be read only once
            rest[rest.index(str(config_path))] = json.dumps(config)
    class_path = options.model or _get_class_path(given.get("model"))
    invocation = Invocation(command, rest, options.config, _is_detector_class(class_path))
    path, run_directory = _find_checkpoint(command, options, given)
    if path:
        invocation = replace(invocation, checkpoint_path=path, run_directory=run_directory)
        invocation = _apply_checkpoint(invocation, path, class_path, given)
    elif not class_path:  # not the parser's default, whose arguments other classes would inherit
        invocation = replace(invocation, arguments=["--model", DEFAULT_MODEL, *rest])
    channels = _get_value(merge_configs(invocation.stored_config or {}, given), "data.channels")
    return replace(invocation, arguments=_apply_channel_overrides(invocation.arguments, channels))


def verify_resumed_options(stored: Config, parsed: Config) -> None:
    """Raise `ConfigError` if the `parsed` config changes `FIXED_OPTIONS` or the model class."""
    for key in (*FIXED_OPTIONS, "model.class_path"):
        old, new = (json.loads(json.dumps(_get_value(c, key))) for c in (stored, parsed))
        if old != new and key.partition(".")[0] in stored:
            while isinstance(old, dict) and isinstance(new, dict):  # find the differing value
                name = next(name for name in new | old if old.get(name, ()) != new.get(name, ()))
                key, old, new = f"{key}.{name}", old.get(name), new.get(name)
            raise ConfigError(
                f"{key} is {new}, but the checkpoint was trained with {old}; fit anew to change it"
            )


def _create_preparser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[], type=Path)
    parser.add_argument("--ckpt_path")
    parser.add_argument("--trainer.default_root_dir", dest="root")
    parser.add_argument(
        "--model", "--model.class_path", type=lambda t: _get_class_path(parse_yaml(t))
    )
    parser.add_argument("-h", "--help", "--print_config", dest="prints_only", nargs="?", const=True)
    return parser


def _find_checkpoint(
    command: str, options: argparse.Namespace, given: Config
) -> tuple[Path | None, Path | None]:
    """Return the checkpoint to load, if any, and the run that kept it."""
    root = Path(options.root or _get_value(given, "trainer.default_root_dir") or "")
    is_evaluation = command != "fit" and not options.prints_only
    # The ckpt_path in a run's own config is where that run resumed from, and not its result.
    run_directory = _find_run(options.config) if is_evaluation else None
    name = options.ckpt_path or (None if run_directory else given.get("ckpt_path"))
    if name not in (None, "null"):
        return Path(name), _find_owning_run(Path(name), root)
    if not is_evaluation:
        return None, None
    run_directory = run_directory or _find_latest_run(root, given)
    return runs.find_kept_checkpoint(run_directory), run_directory


def _apply_checkpoint(
    invocation: Invocation, path: Path, class_path: str | None, given: Config
) -> Invocation:
    """Add the options of the checkpoint at `path`: all for a fit, and otherwise its model's."""
    checkpoint, arguments = read_checkpoint(path), invocation.arguments
    model, is_fit = get_model_spec(checkpoint), invocation.command == "fit"
    with prefix_errors(str(path)):
        if class_path:
            task = DetectorModule if invocation.is_detector else EmotionModule
            task.verify_checkpoint_task(checkpoint)
        stored = get_stored_config(checkpoint, path) if is_fit else {"model": model}
        verify_trusted_classes(stored, " ".join([*arguments, *find_class_paths(given)]))
    invocation = replace(invocation, is_detector=_is_detector_class(model["class_path"]))
    epoch = (checkpoint if is_fit else select_evaluation_weights(checkpoint))["epoch"]
    logger.info(f"Using the checkpoint {path}, of epoch {epoch}")
    if is_fit:
        arguments = ["--config", json.dumps(stored), *arguments]
        return replace(invocation, arguments=arguments, stored_config=stored)
    _verify_same_system(model, class_path, given)
    arguments = ["--model", model["class_path"], *arguments, "--model", json.dumps(model)]
    notes = tuple(runs.describe_unfinished_fit(path, checkpoint))
    return replace(invocation, arguments=arguments, notes=notes)


def _get_value(config: Any, key: str) -> Any:
    """Return the value at the dotted `key` of `config`, or None."""
    for name in key.split("."):
        config = config.get(name) if isinstance(config, dict) else None
    return config


def _get_class_path(model: Any) -> str | None:
    """Return the class that a `model` section names. It may also name a file with the section."""
    if isinstance(model, str) and Path(model).is_file():
        model = read_config(Path(model))
    class_path = model if isinstance(model, str) else _get_value(model, "class_path")
    return class_path and (class_path if "." in class_path else f"parafuse.training.{class_path}")


def _is_detector_class(class_path: str | None) -> bool:
    with prefix_errors("model.class_path"):
        return bool(class_path) and issubclass(import_class(class_path), DetectorModule)


def _find_run(config_paths: list[Path]) -> Path | None:
    """Return the run directory whose saved config is among `config_paths`, if there is one."""
    for path in reversed(config_paths):
        if path.name == runs.CONFIG_FILE_NAME and path.is_file():
            with path.open(encoding="utf-8") as file:
                is_saved = file.readline().startswith("# lightning.pytorch==")
            if is_saved and (
                (path.parent / "checkpoints").is_dir() or runs.is_finished(path.parent)
            ):
                return path.parent
    return None


def _find_latest_run(root: Path, given: Config) -> Path:
    """Search where the logger in the `given` config writes, or else below `root`."""
    section = _get_value(given, "trainer.logger")
    options = _get_value(
        section[0] if section and isinstance(section, list) else section, "init_args"
    )
    if not _get_value(options, "save_dir"):
        return runs.find_latest_run(root / runs.LOG_DIRECTORY_NAME)
    directory = Path(options["save_dir"], options.get("name", runs.LOG_DIRECTORY_NAME) or "")
    if (version := options.get("version")) is None:
        return runs.find_latest_run(directory)
    return directory / (version if isinstance(version, str) else f"version_{version}")


def _find_owning_run(checkpoint_path: Path, root: Path) -> Path | None:
    """Return the run below `root` whose kept checkpoint is `checkpoint_path`, if there is one."""
    run = runs.find_run_of_checkpoint(checkpoint_path)
    if not (run and run.parent == (root / runs.LOG_DIRECTORY_NAME).resolve()):
        return None
    is_kept = [p.resolve() for p in runs.list_kept_checkpoints(run)] == [checkpoint_path.resolve()]
    return run if is_kept and runs.is_finished(run) else None


def _verify_same_system(model: Config, class_path: str | None, given: Config) -> None:
    """Reject a config of another system. For other model options, the checkpoint's `model` wins."""
    configured, stored = _get_value(given, "model.init_args") or {}, model["init_args"]
    has_other_class = class_path and import_class(class_path) is not import_class(
        model["class_path"]
    )
    has_other_heads = (configured.get("heads") or {}) != (stored.get("heads") or {})
    if has_other_class or (has_other_heads and _get_value(given, "data.channels")):
        raise InputError(
            "the checkpoint's model class or model.heads differ from the config's; choose the "
            "checkpoint of this config with --ckpt_path, or leave the config out"
        )
    for key, value in configured.items():
        if stored.get(key, value) != value:
            logger.info(f"model.{key} is the checkpoint's {stored[key]}, and not {value}")


def _apply_channel_overrides(arguments: list[str], channels: Config | None) -> list[str]:
    """Replace each `--data.channels.A.B VALUE` by one merged value, which jsonargparse needs."""
    remaining, items, is_changed = [], iter(arguments), False
    for argument in items:
        flag, equals, text = argument.partition("=")
        if not f"{flag}.".startswith(CHANNEL_PREFIX) or not (equals or (text := next(items, ""))):
            remaining.append(argument)
            continue
        with prefix_errors(flag):
            keys = flag.split(".")[2:]
            value = (
                read_config(Path(text)) if not keys and text.endswith(".yaml") else parse_yaml(text)
            )
            channels, is_changed = _replace_nested(channels, keys, value), True
    return [*remaining, "--data.channels", json.dumps(channels)] if is_changed else remaining


def _replace_nested(container: Any, keys: list[str], value: Any) -> Any:
    """Return a copy of `container` with `value` at `keys`. A list's key is an index."""
    if not keys:
        return value
    key, *rest = keys
    if isinstance(container, list) and key.isdecimal() and int(key) < len(container):
        items = enumerate(container)
        return [_replace_nested(v, rest, value) if i == int(key) else v for i, v in items]
    if not isinstance(container, dict | None):
        raise InputError(f"{key!r} is not a key or an index of {container!r}")
    return (container or {}) | {key: _replace_nested((container or {}).get(key), rest, value)}
