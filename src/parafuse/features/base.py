"""The `FeatureExtractor` protocol, and the one place where a feature set's spec is instantiated."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from parafuse.config.instantiation import Spec, find_specs, instantiate
from parafuse.data.recording import Recording
from parafuse.errors import InputError

# Built-in feature sets that a model file stores as a spec, and that need no torch.
PLAIN_FEATURE_SETS = {
    f"parafuse.features.{name}" for name in ("FPPC", "IS09", "IS09Frames", "Waveform")
}
DEFAULT_ABSTENTION_REASON = "it has no features"

# The `init_args` that reproduce the features of format 1, by class path and by the kind of a model
# file's entry. They override the stored arguments.
FORMAT_1_ARGUMENTS: dict[str, dict[str, Any]] = {
    "parafuse.features.FPPC": {"trim": False},
    "parafuse.features.IS09": {"trim": False},
    "parafuse.features.IS09Frames": {"trim": False},
    "parafuse.networks.encoders.EncoderStatistics": {"trim_version": 1},
    "parafuse.networks.resnet.ResNet18": {"trim": False},
    "layer_statistics": {"trim_version": 1},
    "segment_embeddings": {"trim": False},
}
FORMAT_KEY = "format"  # marks the spec of a user's class that was stored in format 1


class FeatureExtractor(Protocol):
    """A feature set as the rest of parafuse uses it. `load_extractor` returns one."""

    @property
    def version(self) -> object:
        """A JSON value for cache keys, which changes whenever the features of one spec would."""

    @property
    def weights(self) -> str | None:
        """The digest of the pretrained weights; None if there are none."""

    @property
    def config_digest(self) -> str | None:
        """The digest of a pretrained encoder's configuration, without paths or library versions."""

    @property
    def preprocessing(self) -> dict[str, Any]:
        """The constants and algorithm versions that determine the features, as JSON values."""

    @property
    def abstention_reason(self) -> str:
        """The clause that explains to the user why a recording has no features."""

    @property
    def is_batched(self) -> bool:
        """Whether `many` takes large batches in one process, as a network does."""

    def many(self, recordings: Sequence[Recording]) -> Sequence[np.ndarray | None]:
        """Return a (feature,) or (frame, feature) array for each recording; None to abstain."""

    def export(self) -> dict[str, Any]:
        """Return the entry that represents the feature set in a model file."""


class GraphFeatureSet:
    """Base class of the feature sets whose network a model file stores as an ONNX graph."""

    def export(self) -> dict[str, Any]:
        """Return the model file's entry, with the keys `kind`, `graph` and `settings`."""
        raise NotImplementedError


def load_extractor(spec: Spec) -> FeatureExtractor:
    """Instantiate the feature set that `spec` names. Pretrained weights are loaded on first use.

    Raises:
        InputError: `spec` cannot be instantiated, or its instance is not callable.
    """
    feature_set = instantiate({key: spec[key] for key in spec if key != FORMAT_KEY})
    if spec.get(FORMAT_KEY) == 1:
        _apply_format_1_arguments(feature_set)
    if not callable(feature_set):
        raise InputError(f"{spec['class_path']} is not a feature set: it has no __call__ method")
    return _FeatureSetAdapter(spec, feature_set)


def migrate_format_1_spec(spec: Spec) -> Spec:
    """Return a feature set's stored `spec`, changed so that it keeps the features of format 1.

    No class is imported. A user's subclass of a built-in feature set may not accept its arguments,
    so its spec is marked instead, and `load_extractor` sets them as attributes.
    """
    migrated: Spec = _merge_format_1_arguments(spec)
    return migrated if spec["class_path"] in FORMAT_1_ARGUMENTS else migrated | {FORMAT_KEY: 1}


def convert_to_feature_array(values: Any) -> np.ndarray:
    """Convert a feature set's result to float32. None (abstention) becomes an empty vector.

    Raises:
        InputError: `values` is not a (feature,) or (frame, feature) array of finite numbers.
    """
    message = "the features are not a vector, or frames, of finite numbers"
    try:
        features = np.asarray([] if values is None else values, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{message}: {error}") from None
    if features.ndim not in (1, 2):
        raise InputError(f"{message}: got the shape {features.shape}")
    if not np.isfinite(features).all():
        raise InputError(f"{message}: got {features[~np.isfinite(features)][0]}")
    return features


def get_abstention_reason(feature_sets: Iterable[object]) -> str:
    """Join the distinct abstention reasons of a channel's `feature_sets` into one clause."""
    return " or ".join(dict.fromkeys(map(_get_abstention_reason, feature_sets)))


def _merge_format_1_arguments(value: Any) -> Any:
    """Apply `FORMAT_1_ARGUMENTS` to every spec in the nested dicts and lists of `value`."""
    if isinstance(value, list):
        return [_merge_format_1_arguments(item) for item in value]
    if not isinstance(value, dict):
        return value
    merged = {key: _merge_format_1_arguments(item) for key, item in value.items()}
    if arguments := FORMAT_1_ARGUMENTS.get(value.get("class_path", "")):
        merged["init_args"] = (merged.get("init_args") or {}) | arguments
    return merged


def _apply_format_1_arguments(feature_set: object) -> None:
    for cls in type(feature_set).__mro__:
        # The class is defined in the module of its public path, or in a submodule of that.
        for module in (cls.__module__, cls.__module__.rpartition(".")[0]):
            for name, value in FORMAT_1_ARGUMENTS.get(f"{module}.{cls.__name__}", {}).items():
                setattr(feature_set, name, value)


def _get_abstention_reason(feature_set: object) -> str:
    return getattr(feature_set, "abstention_reason", DEFAULT_ABSTENTION_REASON)


class _FeatureSetAdapter:
    """Implements `FeatureExtractor` for a callable, with defaults for missing members."""

    def __init__(self, spec: Spec, feature_set: Any) -> None:
        self.spec, self.feature_set = spec, feature_set
        self.abstention_reason = _get_abstention_reason(feature_set)
        self.is_batched = hasattr(feature_set, "many")

    @property
    def version(self) -> object:
        own_version = getattr(self.feature_set, "version", None)
        nested_versions = [
            load_extractor(spec).version
            for spec in find_specs(list(self.spec.values()))
            if spec["class_path"] in FORMAT_1_ARGUMENTS  # a built-in feature set as an argument
        ]
        return [own_version, self.weights, self.config_digest, self.preprocessing, nested_versions]

    @property
    def weights(self) -> str | None:
        return getattr(self.feature_set, "weights", None)

    @property
    def config_digest(self) -> str | None:
        return getattr(self.feature_set, "config_digest", None)

    @property
    def preprocessing(self) -> dict[str, Any]:
        settings = getattr(self.feature_set, "preprocessing", None)
        return settings if isinstance(settings, dict) else {}  # a user's class may use the name

    def many(self, recordings: Sequence[Recording]) -> Sequence[np.ndarray | None]:
        if not hasattr(self.feature_set, "many"):
            return [self.feature_set(recording) for recording in recordings]
        results = list(self.feature_set.many(recordings))
        if len(results) != len(recordings):
            raise InputError(
                f"{self.spec['class_path']}.many returned {len(results)} results for "
                f"{len(recordings)} recordings"
            )
        return results

    def export(self) -> dict[str, Any]:
        if isinstance(self.feature_set, GraphFeatureSet) and not self._overrides_builtin_methods():
            return self.feature_set.export()
        return {"kind": "class", "spec": self.spec, "weights": self.weights}

    def _overrides_builtin_methods(self) -> bool:
        """Return whether a user's subclass changes the computation, which a graph would omit."""
        classes = type(self.feature_set).__mro__
        builtin = next(cls for cls in classes if cls.__module__.startswith("parafuse."))
        return any(
            callable(value) and name != "__init__" and name in dir(builtin)
            for cls in classes[: classes.index(builtin)]
            for name, value in vars(cls).items()
        )
