import itertools

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score
from torchmetrics.functional.classification import multiclass_calibration_error

from parafuse.evaluation import statistics


def make_counts(hits, class_size=20):
    """Return confusion counts with (speaker, emotion) `hits` of `class_size`, for two emotions."""
    hits = np.asarray(hits)
    counts = np.zeros((len(hits), 3, 3))
    for emotion in (0, 1):
        counts[:, emotion, emotion] = hits[:, emotion]
        counts[:, emotion, 1 - emotion] = class_size - hits[:, emotion]
    return counts


def compute_uar_interval(counts):
    return statistics.compute_interval(
        statistics.compute_bootstrap_scores(counts)["uar"], len(counts)
    )


def test_more_samples_of_the_same_speakers_do_not_narrow_an_interval():
    counts = make_counts([[4, 6], [18, 20], [10, 12], [15, 9], [7, 7], [19, 16]])
    assert compute_uar_interval(100 * counts) == pytest.approx(compute_uar_interval(counts))
    assert (
        np.ptp(compute_uar_interval(np.tile(counts, (16, 1, 1))))
        < np.ptp(compute_uar_interval(counts)) / 3
    )


def test_intervals_cover_the_true_value_with_eight_speakers(monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLE_COUNT", 1000)
    rng = np.random.default_rng(0)
    draws = [rng.binomial(20, rng.beta(7, 3, (8, 1)), (8, 2)) for _ in range(400)]
    covered = [
        low <= 0.7 <= high for low, high in map(compute_uar_interval, map(make_counts, draws))
    ]
    assert 0.91 < np.mean(covered) < 0.98


def test_one_speaker_gives_no_interval_and_no_test():
    counts = make_counts([[4, 6]])
    assert compute_uar_interval(counts) is statistics.compute_paired_p_value(counts, counts) is None


def test_p_value_equals_exhaustive_permutation_test():
    rng = np.random.default_rng(0)
    speakers, true = np.arange(90) % 6, rng.choice(3, 90, p=[0.6, 0.3, 0.1])
    pair = [np.where(rng.random(90) < accuracy, true, 0) for accuracy in (0.7, 0.45)]
    gaps = []
    for swaps in itertools.product([False, True], repeat=6):
        swapped = np.where(np.array(swaps)[speakers], pair[::-1], pair)
        gaps.append(abs(np.subtract(*(balanced_accuracy_score(true, p) for p in swapped))))
    counts = np.zeros((2, 6, 4, 4))
    np.add.at(counts, (np.arange(2)[:, None], speakers, true, np.array(pair)), 1)
    expected = np.mean(np.array(gaps) >= gaps[0] - 1e-12)
    assert statistics.compute_paired_p_value(*counts) == pytest.approx(expected)
    assert statistics.compute_paired_p_value(counts[0], counts[0]) == 1


def test_gain_of_a_single_speaker_is_not_significant():
    reference = make_counts([[0, 0]] + [[10, 10]] * 19)
    assert (
        statistics.compute_paired_p_value(make_counts([[20, 20]] + [[10, 10]] * 19), reference)
        > 0.9
    )
    assert (
        statistics.compute_paired_p_value(make_counts([[1, 1]] + [[11, 11]] * 19), reference)
        < 0.001
    )


def test_holm_matches_worked_example():
    corrected = statistics.apply_holm_correction([0.04, 0.01, 0.6, 0.035, 0.7])
    assert corrected == pytest.approx([0.14, 0.05, 1, 0.14, 1])


def test_calibration_error_matches_torchmetrics():
    rng = np.random.default_rng(0)
    probabilities, true = rng.dirichlet([0.5] * 4, 500), rng.integers(0, 4, 500)
    true[:300] = probabilities[:300].argmax(axis=1)
    bins = statistics.compute_reliability_bins(
        probabilities.max(axis=1), probabilities.argmax(axis=1) == true
    )
    expected = multiclass_calibration_error(torch.tensor(probabilities), torch.tensor(true), 4, 10)
    assert statistics.compute_calibration_error(bins) == pytest.approx(expected.item(), abs=1e-6)
