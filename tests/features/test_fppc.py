import numpy as np
import pytest
from scipy import stats

from parafuse.features import FPPC, Recording
from parafuse.features.fppc import (
    compute_count_proportions,
    compute_duration_proportions,
    compute_fppc,
    compute_statistics,
)
from parafuse.samples import Event

EVENTS = [Event(0, 1, "laugh"), Event(2, 4, "laugh"), Event(5, 5.5, "sigh"), Event(6, 7.5, "sob")]


def test_equations_1_and_2_manual_calculation():
    assert compute_duration_proportions(EVENTS, 10) == pytest.approx([0.3, 0, 0.05, 0.15])


def test_equations_3_and_4_manual_calculation():
    assert compute_count_proportions(EVENTS) == pytest.approx([0.5, 0, 0.25, 0.25])


def test_table_1_manual_calculation():
    # Deviations from the mean of 3 are -2, 5, -3 and 0.
    expected = [
        8,
        0,
        1,
        2,
        0.75,
        2,
        4.25,
        3,
        2.5,
        9.5**0.5,
        22.5 / 9.5**1.5,
        180.5 / 9.5**2 - 3,
        9.5,
    ]
    assert compute_statistics(np.array([1.0, 8, 0, 3])) == pytest.approx(expected)


def test_skewness_and_kurtosis_equal_scipy():
    values = np.random.default_rng(0).random(4)
    assert compute_statistics(values)[10:12] == pytest.approx(
        [stats.skew(values), stats.kurtosis(values)]
    )


def test_duration_statistics_precede_count_statistics():
    features = compute_fppc(EVENTS, 10)
    assert (len(features), features[0], features[13]) == (26, 0.3, 0.5)


def test_rounding_error_gives_no_skewness():
    features = compute_statistics(np.array([0.3, 0.1 + 0.2, 0.3, 0.3]))
    assert list(features[[2, 10, 11]]) == [0, 0, 0]


def test_overlapping_events_of_one_kind_count_their_time_once():
    events = [Event(0, 3, "sob"), Event(1, 2, "sob"), Event(2.5, 4, "sob")]
    assert compute_duration_proportions(events, 10)[3] == pytest.approx(0.4)


def test_no_events_give_zeros_and_unknown_events_abstain():
    signal = np.ones(16000, dtype=np.float32)
    assert list(FPPC()(Recording(signal, ()))) == [0] * 26
    assert FPPC()(Recording(signal, None)) is None


def test_raw_proportions_and_counts_of_custom_kinds():
    events = (Event(0, 1, "sob"), Event(1, 2, "cough"), Event(3, 4, "cough"), Event(5, 9, "sob"))
    recording = Recording(np.ones(160000, dtype=np.float32), events, ("laugh", "sob", "cough"))
    features = FPPC(["proportions", "counts"])(recording)
    assert list(features) == pytest.approx([0, 0.5, 0.2, 0, 0.5, 0.5, 0, 2, 2])
