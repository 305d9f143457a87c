"""The base class of learners that train a network on sequences of different lengths."""

from abc import ABC, abstractmethod

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class SequenceEstimator(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A classifier whose rows are (step, feature) arrays, in an array of objects.

    It may use all cores or a GPU, so its fits run one at a time, in the calling process. Its
    parameter `augmentation` gets `data.augmentation`, unless the config gives it a value.
    """

    reads_sequences = True  # identifies these estimators without an import of scikit-learn

    @abstractmethod
    def get_cache_key(self) -> object:
        """Return what determines a fit, besides the parameters and the rows."""

    @abstractmethod
    def export_onnx(self, sequences: np.ndarray) -> bytes:
        """Return a verified graph from one (1, step, feature) row to a label and probabilities.

        `sequences` are the training rows.
        """
