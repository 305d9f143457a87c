"""Confidence intervals and significance tests over speakers, and calibration metrics.

`counts` are confusion counts with the axes (speaker, true class, predicted class). Their last class
stands for a sample without a prediction.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from parafuse.metrics import METRICS, compute_scores

RESAMPLE_COUNT = 10_000
RESAMPLE_BATCH_SIZE = 250
CONFIDENCE_LEVEL = 0.95
CALIBRATION_BIN_COUNT = 10


def compute_bootstrap_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return each metric on `RESAMPLE_COUNT` bootstrap samples of the speakers in `counts`.

    The seed is fixed, so the results of two systems on the same speakers are paired.
    """
    rng, speaker_count, batches = np.random.default_rng(0), len(counts), []
    probabilities = np.full(speaker_count, 1 / speaker_count)
    for _ in range(RESAMPLE_COUNT // RESAMPLE_BATCH_SIZE):
        weights = rng.multinomial(speaker_count, probabilities, RESAMPLE_BATCH_SIZE).astype(float)
        batches.append(compute_scores(np.tensordot(weights, counts, 1), has_abstention_class=True))
    return {metric: np.concatenate([batch[metric] for batch in batches]) for metric in METRICS}


def compute_interval(resampled: np.ndarray, speaker_count: int) -> list[float] | None:
    """Return the expanded percentile interval of the bootstrap scores `resampled`.

    The plain percentile interval is too narrow with few speakers. The result is None if
    `speaker_count` is under 2.
    """
    if speaker_count < 2:
        return None
    t_quantile = stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, speaker_count - 1)
    tail = stats.norm.cdf(-np.sqrt(speaker_count / (speaker_count - 1)) * t_quantile)
    return [float(bound) for bound in np.quantile(resampled, [tail, 1 - tail])]


def compute_paired_p_value(counts: np.ndarray, reference: np.ndarray) -> float | None:
    """Return the two-sided p-value of the UAR difference between `counts` and `reference`.

    The permutation test swaps the two systems' results speaker by speaker. The result is None
    with fewer than 2 speakers.
    """
    if len(counts) < 2:
        return None
    class_sizes = np.maximum(counts.sum(axis=(0, 2)), 1)
    gains = (np.diagonal(counts - reference, axis1=1, axis2=2) / class_sizes).sum(axis=1)
    result = stats.permutation_test(
        (gains,),
        np.sum,
        permutation_type="samples",
        vectorized=True,
        n_resamples=RESAMPLE_COUNT,
        batch=RESAMPLE_BATCH_SIZE,
        random_state=0,
    )
    return float(result.pvalue)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's correction to `p_values`, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    corrected = np.maximum.accumulate(scaled).clip(max=1)
    return [float(value) for value in corrected[np.argsort(order)]]


def compute_reliability_bins(
    confidence: np.ndarray, is_correct: np.ndarray
) -> list[dict[str, float]]:
    """Return the sample count, mean confidence and accuracy of each non-empty equal-width bin.

    Args:
        confidence: Each sample's highest class probability.
        is_correct: Whether each sample's prediction is correct.
    """
    edges = np.linspace(0, 1, CALIBRATION_BIN_COUNT + 1)[1:-1]
    bin_indices = np.digitize(confidence, edges, right=True)
    return [
        {
            "samples": int(mask.sum()),
            "confidence": float(confidence[mask].mean()),
            "accuracy": float(is_correct[mask].mean()),
        }
        for mask in (bin_indices == index for index in np.unique(bin_indices))
    ]


def compute_calibration_error(bins: Sequence[dict[str, float]]) -> float | None:
    """Return the expected calibration error of the reliability `bins`; None if there are none."""
    gaps = [abs(b["confidence"] - b["accuracy"]) for b in bins]
    return float(np.average(gaps, weights=[b["samples"] for b in bins])) if bins else None
