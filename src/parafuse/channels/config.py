"""The `data` section of a config, and the validation that needs no corpus."""

import re
from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NotRequired, TypedDict, get_args

from parafuse.augmentation import Augmentation
from parafuse.augmentation.policy import AUGMENTATION_VERSION
from parafuse.config.instantiation import Spec, find_class_paths
from parafuse.data.options import DataOptions, SplitProtocol
from parafuse.detection.detector_file import DetectorFile
from parafuse.errors import ConfigError, ErrorCollector, InputError, format_option
from parafuse.features.base import PLAIN_FEATURE_SETS, load_extractor
from parafuse.learners.estimators import Learner

FUSED = "fused"
DEFAULT_MODEL = "parafuse.training.FusionModule"
DEFAULT_BATCH_SIZE = 64
NETWORK_SECTIONS = ("model", "trainer", "optimizer", "lr_scheduler", "search")
MAX_AUGMENTED_COPIES = 100
MAX_SEED = 2**32 - 1
NAME_PATTERN = re.compile(r"[\w-]+")
ENCODER_FEATURE_SET = "parafuse.networks.encoders.EncoderStatistics"
WAVEFORM_FEATURE_SET = "parafuse.features.Waveform"
BUILT_IN_FEATURE_SETS = {
    *PLAIN_FEATURE_SETS,
    ENCODER_FEATURE_SET,
    "parafuse.networks.resnet.ResNet18",
}
# These give features whether or not a sample is annotated.
SPEECH_FEATURE_SETS = {
    "parafuse.features.IS09",
    "parafuse.features.IS09Frames",
    WAVEFORM_FEATURE_SET,
    ENCODER_FEATURE_SET,
}


class ChannelConfig(TypedDict):
    """A channel's `features`, which are concatenated, and the `learners` that read them.

    A `meta` learner is fitted on the learners' out-of-fold probabilities, and its output replaces
    theirs. Without learners, a baseline's network reads the features.
    """

    features: list[Spec]
    learners: NotRequired[dict[str, Spec]]
    meta: NotRequired[Spec]


@dataclass(frozen=True)
class DataConfig(DataOptions):
    """All options that determine a network's inputs. `EmotionDataModule` documents each."""

    channels: dict[str, ChannelConfig] = field(default_factory=dict)
    inner_folds: int = 5
    detector: str = ""
    augmentation: dict[str, Any] = field(default_factory=dict)
    augmented_copies: int = 1

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> DataConfig:
        """Construct from `values` by field name. A missing or None value gets the default."""
        return cls(**{key: value for key, value in values.items() if value is not None})

    @property
    def feature_classes(self) -> set[str]:
        """The class paths of all feature sets."""
        return set(find_class_paths([channel["features"] for channel in self.channels.values()]))

    @property
    def trains_on_waveforms(self) -> bool:
        """Whether the network reads audio, which is augmented anew in each epoch."""
        has_learners = any(channel.get("learners") for channel in self.channels.values())
        return self.feature_classes == {WAVEFORM_FEATURE_SET} and not has_learners

    @property
    def uses_annotations(self) -> bool:
        """Whether a channel may abstain on samples that are not annotated."""
        return self.events == "annotations" and bool(self.feature_classes - SPEECH_FEATURE_SETS)

    @property
    def is_augmented(self) -> bool:
        """Whether `augmentation` gives any effect a probability above 0."""
        return bool(self.augmentation) and Augmentation.from_dict(self.augmentation).is_enabled

    @property
    def augmentation_key(self) -> list[object]:
        """The values that `augmentation` adds to a cache key; none unless `is_augmented`."""
        if not self.is_augmented:
            return []
        settings = asdict(Augmentation.from_dict(self.augmentation))
        return [AUGMENTATION_VERSION, settings, self.augmented_copies]

    def read_detector(self) -> DetectorFile | None:
        """Return the detector that finds the events, or None if they come from annotations."""
        if self.detector and self.events != "detected":
            option = format_option("data.events", "detected")
            raise InputError(f"a detector is named, so give {option} too")
        return DetectorFile.read(self.detector) if self.events == "detected" else None


def validate_data_config(config: DataConfig, batch_size: int) -> None:
    """Raise `ConfigError` if a value in `config`, or `batch_size`, is out of range."""
    if config.inner_folds < 2:
        raise ConfigError(f"data.inner_folds must be >= 2, got {config.inner_folds}")
    if not 1 <= config.augmented_copies <= MAX_AUGMENTED_COPIES:
        raise ConfigError(
            f"data.augmented_copies must be from 1 to {MAX_AUGMENTED_COPIES}, "
            f"got {config.augmented_copies}"
        )
    Augmentation.from_dict(config.augmentation)
    if batch_size < 1:
        raise ConfigError(f"data.batch_size must be >= 1, got {batch_size}")
    if config.protocol not in (protocols := get_args(SplitProtocol)):
        raise ConfigError(f"data.protocol must be one of {protocols}, got {config.protocol!r}")
    validate_seed(config.seed)
    config.validate()


def verify_augmentation(config: DataConfig, stored: DataConfig, unset: Container[str]) -> None:
    """Raise `ConfigError` if `config` augments differently from a checkpoint's `stored` config.

    The options that `unset` names are not compared, since they get the checkpoint's values.
    """
    given, trained = (Augmentation.from_dict(c.augmentation) for c in (config, stored))
    differences = {
        "augmentation": given != trained,
        "augmented_copies": config.augmented_copies != stored.augmented_copies,
    }
    for name, differs in differences.items():
        if differs and name not in unset:
            raise ConfigError(
                f"data.{name} is {getattr(config, name)}, but the checkpoint was trained with "
                f"{getattr(stored, name)}; fit anew to change it"
            )


def validate_seed(seed: int) -> None:
    """Raise `ConfigError` unless NumPy accepts `seed`."""
    if not 0 <= seed <= MAX_SEED:
        raise ConfigError(f"seed_everything must be from 0 to {MAX_SEED}, got {seed}")


def validate_channels(channels: Mapping[str, ChannelConfig]) -> None:
    """Instantiate each feature set and learner in `channels`, and raise one error for all."""
    if not channels:
        raise InputError(f"no data.channels: give them, as {format_option('config', 'paper')} does")
    errors = ErrorCollector()
    for name, channel in channels.items():
        location, learners = f"data.channels.{name}", channel.get("learners", {})
        with errors.collect(location):
            if name == FUSED or not all(NAME_PATTERN.fullmatch(str(n)) for n in [name, *learners]):
                raise InputError(f"names have letters, digits, - and _; {FUSED!r} is reserved")
            if not channel["features"] or ("meta" in channel and not learners):
                raise InputError("a channel needs a feature set, and its meta needs learners")
        for spec in channel["features"]:
            with errors.collect(f"{location}.features"):
                load_extractor(spec)
        specs = {f"learners.{learner}": spec for learner, spec in learners.items()}
        for key, spec in (specs | ({"meta": channel["meta"]} if "meta" in channel else {})).items():
            with errors.collect(f"{location}.{key}"):
                Learner.from_spec(key, spec).validate()
    errors.raise_if_any(ConfigError)
