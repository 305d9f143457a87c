"""One system's scores, over the pooled predictions of all its folds and seeds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from parafuse.channels.config import FUSED
from parafuse.channels.predictions import Predictions
from parafuse.evaluation import statistics
from parafuse.metrics import compute_class_scores, compute_confusion_matrix, compute_scores


def summarize_folds(folds: Sequence[Predictions]) -> dict[str, Any]:
    """Return a system's entry in `results.json`, from the predictions of its `folds`."""
    pooled = Predictions.concatenate(folds)
    counts, confusion = count_by_speaker(pooled), pooled.compute_confusion()
    resampled, active = statistics.compute_bootstrap_scores(counts), pooled.active[FUSED]
    is_correct = pooled.get_predicted() == pooled.targets
    confidence = pooled.probabilities[FUSED].max(axis=1)
    bins = statistics.compute_reliability_bins(confidence[active], is_correct[active])
    is_fusion = len(pooled.weights) > 1
    return {
        "scores": _score_confusion(confusion),
        "intervals": {m: statistics.compute_interval(v, len(counts)) for m, v in resampled.items()},
        "calibration_error": statistics.compute_calibration_error(bins),
        "unanswered": int((~active).sum()),
        "by_seed": _score_by_attribute(folds, "seed"),
        "by_fold": _score_by_attribute(folds, "fold"),
        "by_emotion": _score_by_emotion(confusion, pooled.labels),
        "confusion": confusion[:-1, :-1].tolist(),
        "reliability": bins,
        "channels": _summarize_channels(pooled) if is_fusion else {},
        "perfect_chooser": _score_oracle(pooled) if is_fusion else None,
        "attention": _average_attention(folds),
        "searched": [
            {"seed": fold.seed, "fold": fold.fold, "chosen": fold.search_results}
            for fold in folds
            if fold.search_results
        ],
    }


def count_by_speaker(
    predictions: Predictions, name: str = FUSED, mask: np.ndarray | None = None
) -> np.ndarray:
    """Return (speaker, true, predicted) counts of the output `name`, over the rows in `mask`."""
    rows = slice(None) if mask is None else mask
    names = np.array([sample.speaker for sample in predictions.samples])[rows]
    speakers, size = np.unique(names, return_inverse=True)[1], len(predictions.classes) + 1
    counts = np.zeros((speakers.max() + 1, size, size))
    np.add.at(
        counts, (speakers, predictions.targets[rows], predictions.get_predicted(name)[rows]), 1
    )
    return counts


def compute_paired_difference(counts: np.ndarray, reference: np.ndarray) -> dict[str, Any]:
    """Return the UAR of `counts` minus that of `reference`, its interval and its uncorrected p."""
    uars = [_score_confusion(c.sum(axis=0))["uar"] for c in (counts, reference)]
    resampled = [statistics.compute_bootstrap_scores(c)["uar"] for c in (counts, reference)]
    return {
        "uar_difference": uars[0] - uars[1],
        "interval": statistics.compute_interval(resampled[0] - resampled[1], len(counts)),
        "p": statistics.compute_paired_p_value(counts, reference),
    }


def _score_confusion(confusion: np.ndarray) -> dict[str, float]:
    return {name: float(value) for name, value in compute_scores(confusion, True).items()}


def _score_by_attribute(folds: Sequence[Predictions], attribute: str) -> dict[str, Any]:
    confusions = defaultdict(list)
    for fold in folds:
        confusions[str(getattr(fold, attribute))].append(fold.compute_confusion())
    return {name: _score_confusion(np.sum(parts, axis=0)) for name, parts in confusions.items()}


def _score_by_emotion(confusion: np.ndarray, labels: list[str]) -> dict[str, Any]:
    by_class = compute_class_scores(confusion)
    return {
        label: {"samples": int(confusion[index].sum())}
        | {metric: float(values[index]) for metric, values in by_class.items()}
        for index, label in enumerate(labels)
    }


def _summarize_channels(pooled: Predictions) -> dict[str, Any]:
    """A channel is scored where it is active, and so is the fusion's gain over it."""
    return {
        name: {
            "samples": int(active.sum()),
            "scores": _score_confusion(pooled.compute_confusion(name)),
            "mean_weight": float(weights.mean()),
            "fusion_gain": compute_paired_difference(
                count_by_speaker(pooled, FUSED, active), count_by_speaker(pooled, name, active)
            ),
        }
        for name, weights in pooled.weights.items()
        if (active := pooled.active[name]).any()
    }


def _score_oracle(pooled: Predictions) -> dict[str, float]:
    """Return the scores of selecting a correct channel for each sample that has one."""
    targets, abstention = pooled.targets, len(pooled.classes)
    is_correct = np.any([pooled.get_predicted(name) == targets for name in pooled.weights], axis=0)
    predicted = np.where(is_correct, targets, abstention)
    scores = _score_confusion(compute_confusion_matrix(targets, predicted, abstention + 1))
    return {metric: scores[metric] for metric in ("accuracy", "uar")}


def _average_attention(folds: Sequence[Predictions]) -> dict[str, dict[str, float]]:
    weights: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for fold in folds:
        for channel, by_learner in fold.attention.items():
            for learner, weight in by_learner.items():
                weights[channel][learner].append(weight)
    return {c: {name: float(np.mean(w)) for name, w in by.items()} for c, by in weights.items()}
