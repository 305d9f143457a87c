"""The options that a checkpoint supplies, and which of the classes in them may be imported."""

import re
from collections.abc import Iterator
from dataclasses import fields
from inspect import signature
from pathlib import Path
from typing import Any

from parafuse.channels.config import BUILT_IN_FEATURE_SETS, DataConfig
from parafuse.config.instantiation import find_class_paths
from parafuse.config.parser import Config, read_config
from parafuse.errors import InputError, format_names
from parafuse.migrations import HEADER_KEY, upgrade_detector_data
from parafuse.training import DetectorDataModule, EmotionDataModule
from parafuse.training.checkpoints import get_model_spec
from parafuse.training.emotion.datamodule import read_pipeline
from parafuse.training.runs import CONFIG_FILE_NAME, find_run_of_checkpoint

# Classes that take no callable and contact no service, so that stored arguments run no code.
TRUSTED_CLASS = re.compile(
    r"parafuse\.training\.(FusionModule|FinetuneModule|LSTM|BLSTM|CNN1D|DetectorModule)"
    r"|lightning\.pytorch\.callbacks\.(EarlyStopping|ModelCheckpoint|EMAWeightAveraging|Timer"
    r"|LearningRateMonitor|GradientAccumulationScheduler|(Rich|TQDM)ProgressBar|(Rich)?ModelSummary)"
    r"|lightning\.pytorch\.loggers\.(TensorBoard|CSV)Logger|lightning\.pytorch\.cli\.ReduceLROnPlateau"
    r"|torch\.optim\.(?!lr_scheduler)[A-Z]\w*"
    r"|torch\.optim\.lr_scheduler\.(?!Lambda|Multiplicative|Cyclic)[A-Z]\w*"
)
# Options in which jsonargparse imports a plain string as a class path.
CLASS_OPTIONS = ("logger", "callbacks", "plugins", "profiler", "strategy", "accelerator")


def get_stored_config(checkpoint: dict[str, Any], path: Path) -> Config:
    """Return the options of the fit that wrote `checkpoint`, which was read from `path`.

    A checkpoint from Python, or of format 1, has only its model and data options. The others then
    come from its run's `config.yaml`, if there is one.
    """
    config = checkpoint[HEADER_KEY].get("config")
    if config is None and (run_directory := find_run_of_checkpoint(path)):
        config = read_config(run_directory / CONFIG_FILE_NAME)
    config = {key: value for key, value in (config or {}).items() if key != "ckpt_path"}
    datamodule_class: type = DetectorDataModule
    if state := checkpoint.get(DetectorDataModule.__qualname__):
        data_config = DataConfig.from_dict(upgrade_detector_data(state)["config"])
        names = ["corpus"]  # the other options may be defaults of an old format
    else:
        datamodule_class, data_config = EmotionDataModule, read_pipeline(checkpoint).config
        names = [field.name for field in fields(DataConfig) if field.name != "seed"]
        config["seed_everything"] = data_config.seed
    accepted = signature(datamodule_class).parameters
    data = {name: getattr(data_config, name) for name in names if name in accepted}
    return config | {"model": get_model_spec(checkpoint), "data": (config.get("data") or {}) | data}


def verify_trusted_classes(stored: Config, user_text: str) -> None:
    """Raise `InputError` if `stored` names a class that is neither trusted nor in `user_text`.

    The learners are exempt: a checkpoint has their ONNX graphs, so they are never imported.
    """
    channels = (stored.get("data") or {}).get("channels") or {}
    sections = {key: value for key, value in stored.items() if key != "data"}
    class_paths = {
        *find_class_paths([sections, [channel["features"] for channel in channels.values()]]),
        *_find_dotted_strings([(stored.get("trainer") or {}).get(key) for key in CLASS_OPTIONS]),
        *_find_dotted_strings([stored.get(key) for key in ("optimizer", "lr_scheduler")]),
    }
    allowed = BUILT_IN_FEATURE_SETS | set(re.findall(r"[\w.]+", user_text))
    if untrusted := [p for p in class_paths - allowed if not TRUSTED_CLASS.fullmatch(p)]:
        raise InputError(
            f"it needs {format_names(untrusted)}; to allow that, give the config that names it"
        )


def _find_dotted_strings(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _find_dotted_strings(item)
    elif isinstance(value, str) and "." in value:
        yield value
