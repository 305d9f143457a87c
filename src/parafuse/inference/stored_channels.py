"""The channels of a model file, which map a recording to the network's input."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from parafuse.channels.channel import Channel, concatenate_features
from parafuse.config.instantiation import find_class_paths
from parafuse.data.recording import Recording
from parafuse.errors import InputError, format_names, format_option
from parafuse.features.base import (
    PLAIN_FEATURE_SETS,
    convert_to_feature_array,
    get_abstention_reason,
    load_extractor,
)
from parafuse.features.layer_statistics import StoredLayerStatistics
from parafuse.features.segment_embeddings import StoredSegmentEmbeddings
from parafuse.inference.model_file import verify_preprocessing
from parafuse.learners.onnx_classifier import OnnxClassifier
from parafuse.runtime.onnx_model import OnnxModel


@dataclass(frozen=True)
class StoredFeatureSet:
    """A feature set of a model file, whose preprocessing is verified to be that of training."""

    extract: Callable[[Recording], np.ndarray | None]
    abstention_reason: str
    has_graph: bool

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], allow: Collection[str]) -> StoredFeatureSet:
        """Load the entry `stored`, importing only built-in classes and the paths in `allow`."""
        if stored["kind"] == "class":
            return cls._from_spec(stored, allow)
        graph, settings = OnnxModel(stored["graph"], threaded=True), stored["settings"]
        feature_set: StoredLayerStatistics | StoredSegmentEmbeddings
        match stored["kind"]:
            case "layer_statistics":
                feature_set = StoredLayerStatistics(
                    graph,
                    settings["speech_only"],
                    settings["trim"],
                    settings["trim_version"],
                    settings.get("window_samples"),
                )
            case "segment_embeddings":
                feature_set = StoredSegmentEmbeddings(graph, settings["trim"])
            case kind:
                raise InputError(f"it has features of the unknown kind {kind!r}; upgrade parafuse")
        verify_preprocessing(stored["kind"], stored["preprocessing"], feature_set.preprocessing)
        return cls(feature_set, feature_set.abstention_reason, has_graph=True)

    @classmethod
    def _from_spec(cls, stored: Mapping[str, Any], allow: Collection[str]) -> StoredFeatureSet:
        if untrusted := set(find_class_paths(stored["spec"])) - {*PLAIN_FEATURE_SETS, *allow}:
            raise InputError(
                f"it needs the feature set {format_names(untrusted)}; to import it, give "
                f"{format_option('allow', sorted(untrusted))}"
            )
        extractor, class_path = load_extractor(stored["spec"]), stored["spec"]["class_path"]
        if extractor.weights != stored["weights"]:
            raise InputError(f"the weights of {class_path} have changed since training")
        if stored["config_digest"] not in (None, extractor.config_digest):
            raise InputError(f"the encoder config of {class_path} has changed since training")
        verify_preprocessing(class_path, stored["preprocessing"], extractor.preprocessing)
        return cls(lambda r: extractor.many([r])[0], extractor.abstention_reason, has_graph=False)


class StoredChannel:
    """The feature sets and fitted learners of one entry of a model file's `channels`."""

    def __init__(self, stored: Mapping[str, Any], label_count: int, allow: Collection[str]) -> None:
        self.feature_sets = [
            StoredFeatureSet.from_dict(entry, allow) for entry in stored["features"]
        ]
        self.has_encoder = any(feature_set.has_graph for feature_set in self.feature_sets)
        self.abstention_reason = get_abstention_reason(self.feature_sets)
        learners, meta = [*map(OnnxClassifier, stored["learners"])], stored["meta"]
        self.channel = Channel(learners, meta and OnnxClassifier(meta))
        self.inactive_input = np.zeros((1, 1 if meta else len(learners), label_count), np.float32)

    def compute_input(self, recording: Recording) -> np.ndarray | None:
        """Return the network's input for `recording` as a batch of one; None to abstain."""
        parts = [convert_to_feature_array(s.extract(recording)) for s in self.feature_sets]
        if not all(part.size for part in parts):
            return None
        return np.stack(self.channel.transform([concatenate_features(parts)]))
