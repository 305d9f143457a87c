"""A channel's forward pass from features to network input, for evaluation and for inference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parafuse.errors import InputError
from parafuse.learners.onnx_classifier import OnnxClassifier, flatten_probabilities


@dataclass(frozen=True)
class Channel:
    """The fitted `learners` of a channel, of which there may be none, and its `meta` learner."""

    learners: Sequence[OnnxClassifier] = ()
    meta: OnnxClassifier | None = None

    def transform(self, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the network's input for each sample's `features`.

        That is (learner, class) probabilities, with one row if there is a meta learner. Without
        learners, it is the features as (step, feature), where a vector is one step.
        """
        if not (self.learners and len(features)):
            return [np.atleast_2d(values) for values in features]
        matrix = stack_features(features)
        outputs = np.stack([learner.predict_proba(matrix) for learner in self.learners], axis=1)
        if self.meta:
            outputs = self.meta.predict_proba(flatten_probabilities(outputs))[:, None]
        return list(outputs)


def stack_features(features: Sequence[np.ndarray]) -> np.ndarray:
    """Stack vectors as (sample, feature), or (step, feature) sequences as an array of objects."""
    if features[0].ndim == 1:
        return np.stack(features)
    return np.fromiter(features, dtype=object, count=len(features))


def concatenate_features(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate one sample's `parts`, one from each feature set, along the feature axis."""
    if len({part.shape[:-1] for part in parts}) > 1:
        raise InputError("only vectors, or equally many frames, can be joined")
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
