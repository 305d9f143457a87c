"""Fitted learners as ONNX models, which load without running stored code."""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parafuse.runtime.onnx_model import OnnxModel

INPUT_NAME = "features"
METADATA_KEY = "parafuse"
BATCH_SIZE = 1024  # a format-1 KNN graph holds each row's distance to every training row


@dataclass(frozen=True)
class OnnxClassifier:
    """A fitted classifier. It can be pickled at any time.

    Attributes:
        compressed_graph: A zlib-compressed ONNX model. Its second output is the scores, and its
            metadata has the other arguments of `convert_to_probabilities` as JSON.
    """

    compressed_graph: bytes

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Map `features` (sample, feature), or sequences, to probabilities (sample, label)."""
        metadata = self._model.session.get_modelmeta().custom_metadata_map
        arguments = json.loads(metadata[METADATA_KEY])
        if not len(features):
            return np.zeros((0, arguments["n_labels"]), dtype=np.float32)
        if features.dtype == object:
            batches = [sequence[None] for sequence in features]
        else:
            rows = np.asarray(features, dtype=np.float32)
            batches = np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE))
        scores = np.concatenate([self._model(batch)[1] for batch in batches])
        return convert_to_probabilities(scores, **arguments)

    def __getstate__(self) -> dict[str, bytes]:
        return {"compressed_graph": self.compressed_graph}  # without the decompressed model

    @cached_property
    def _model(self) -> OnnxModel:
        return OnnxModel(zlib.decompress(self.compressed_graph))


def flatten_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Reshape `probabilities` (sample, learner, label) to a meta learner's (sample, feature)."""
    sample_count, learner_count, label_count = probabilities.shape
    return probabilities.reshape(sample_count, learner_count * label_count)


def convert_to_probabilities(
    scores: np.ndarray, logits: bool, classes: list[int], n_labels: int
) -> np.ndarray:
    """Map a classifier's `scores` to float32 probabilities (sample, label).

    Stored models name the last three parameters in their metadata.

    Args:
        scores: (sample, class), or one margin per sample for two classes.
        logits: Whether `scores` are logits; otherwise they are probabilities.
        classes: Each class's label index. The other labels get probability 0.
        n_labels: The number of labels.

    Raises:
        ValueError: A score is not finite.
    """
    scores = scores.reshape(len(scores), -1)
    if not np.isfinite(scores).all():
        raise ValueError("its scores are not finite")
    if logits:
        if len(classes) == 2:  # the last column is the margin of the second class
            scores = np.column_stack([np.zeros(len(scores)), scores[:, -1]])
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    scores = scores.clip(min=0)  # in float32, a graph's 1 - p can round below 0
    probabilities = np.zeros((len(scores), n_labels), dtype=np.float32)
    probabilities[:, classes] = scores / scores.sum(axis=1, keepdims=True)
    return probabilities
