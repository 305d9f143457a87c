"""Accuracy, UAR, precision and F1 of a confusion matrix (eqs. 11-14)."""

import numpy as np

METRICS = ("accuracy", "uar", "precision", "f1")


def compute_confusion_matrix(true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count the pairs of class indices in `true` and `predicted`, as (`classes`, `classes`)."""
    return np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, classes)


def compute_class_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Map `confusion` (..., true, predicted) to each class's precision, recall and F1 (..., class).

    A score whose denominator is 0 is 0.
    """
    true_positives = np.diagonal(confusion, axis1=-2, axis2=-1)
    true_counts, predicted_counts = confusion.sum(axis=-1), confusion.sum(axis=-2)
    return {
        "precision": true_positives / np.maximum(predicted_counts, 1),
        "recall": true_positives / np.maximum(true_counts, 1),
        "f1": 2 * true_positives / np.maximum(true_counts + predicted_counts, 1),
    }


def compute_scores(
    confusion: np.ndarray, has_abstention_class: bool = False
) -> dict[str, np.ndarray]:
    """Map `confusion` (..., true, predicted) to each of `METRICS`, from 0 to 1.

    As in scikit-learn, UAR is the mean over the classes that have samples, and precision and F1
    over those that have samples or predictions. With `has_abstention_class`, the last class
    means "no prediction": its samples count as errors, and it is excluded from the means.
    """
    by_class = compute_class_scores(confusion)
    true_counts, predicted_counts = confusion.sum(axis=-1), confusion.sum(axis=-2)
    has_samples, is_used = true_counts > 0, true_counts + predicted_counts > 0
    is_used[..., -1] &= not has_abstention_class
    return {
        "accuracy": np.trace(confusion, axis1=-2, axis2=-1) / true_counts.sum(axis=-1),
        "uar": by_class["recall"].mean(axis=-1, where=has_samples),
        "precision": by_class["precision"].mean(axis=-1, where=is_used),
        "f1": by_class["f1"].mean(axis=-1, where=is_used),
    }
