import numpy as np
import pytest

from parafuse.detection.metrics import compute_event_scores, select_thresholds
from parafuse.detection.postprocessing import ACTIVITY, FIRST_KIND, Thresholds, find_events
from parafuse.detection.sliding_window import FRAME_SAMPLES, WINDOW_SAMPLES, compute_frame_scores
from parafuse.samples import KINDS, Event
from parafuse.training.detector.datasets import compute_frame_targets

ADJACENT_EVENTS = (Event(1.0, 2.0, "laugh"), Event(2.0, 2.6, "laugh"), Event(2.6, 4.0, "sob"))


def test_training_targets_decode_to_their_events():
    scores = compute_frame_targets(ADJACENT_EVENTS, 0, 250, KINDS)
    assert find_events(scores, 5.0, KINDS, Thresholds()) == ADJACENT_EVENTS


def test_targets_follow_the_window_and_leave_an_unknown_kind_unmarked():
    targets = compute_frame_targets([Event(3.0, 4.0, "unknown")], 2.0, 200, KINDS)
    assert np.flatnonzero(targets[:, ACTIVITY]).tolist() == list(range(50, 100))
    assert not targets[:, FIRST_KIND:].any()


def test_hysteresis_and_min_duration():
    scores = np.zeros((300, 7))
    scores[:, FIRST_KIND + 2] = 1
    scores[10:60, ACTIVITY], scores[30:35, ACTIVITY] = (
        0.9,
        0.45,
    )  # stays above the activity threshold
    scores[100:150, ACTIVITY] = 0.5  # below the mean activity threshold
    scores[200:205, ACTIVITY] = scores[280:, ACTIVITY] = 1  # too short; up to the end
    detected = find_events(scores, 5.99, KINDS, Thresholds())
    assert detected == (Event(0.2, 1.2, "sigh"), Event(5.6, 5.99, "sigh"))


@pytest.mark.parametrize(
    "sample_count", [1, 5000, WINDOW_SAMPLES, WINDOW_SAMPLES + 1, 3 * WINDOW_SAMPLES + 777]
)
@pytest.mark.parametrize("block_count", [1, 7])
def test_each_frame_is_scored_once_from_a_bounded_window(sample_count, block_count):
    def score_window(window):
        assert len(window) <= WINDOW_SAMPLES
        return window[::FRAME_SAMPLES, None]

    signal = np.arange(sample_count, dtype=np.float32)
    scores, seconds = compute_frame_scores(np.array_split(signal, block_count), score_window)
    assert (scores[:, 0].tolist(), seconds) == (
        signal[::FRAME_SAMPLES].tolist(),
        sample_count / 16000,
    )


def test_event_scores_match_worked_example():
    reference = [
        Event(0, 2, "laugh"),
        Event(3, 4, "sob"),
        Event(5, 6, "sob"),
        Event(7, 8, "unknown"),
    ]
    detected = [
        Event(0, 1, "laugh"),
        Event(3, 4, "sigh"),
        Event(5.6, 6, "sob"),
        Event(7, 8, "laugh"),
    ]
    scores = compute_event_scores([(reference, detected), ([], [Event(0, 1, "sob")])])
    by_kind = {"macro_f1": 0.5, "f1_laugh": 1.0, "f1_sob": 0.0}
    assert scores == pytest.approx({"f1": 6 / 9, "precision": 3 / 5, "recall": 3 / 4} | by_kind)


def test_selected_thresholds_reject_a_low_confidence_false_positive():
    scores = compute_frame_targets(ADJACENT_EVENTS, 0, 400, KINDS)
    scores[300:350, ACTIVITY] = 0.65
    assert len(find_events(scores, 8, KINDS, Thresholds())) == 4
    assert (
        find_events(scores, 8, KINDS, select_thresholds([(scores, 8, ADJACENT_EVENTS)], KINDS))
        == ADJACENT_EVENTS
    )


def test_thresholds_keep_their_stored_keys():
    stored = {"stay": 0.1, "keep": 0.2, "cut": 0.3, "shortest": 0.4}
    thresholds = Thresholds(
        activity_threshold=0.1,
        mean_activity_threshold=0.2,
        boundary_threshold=0.3,
        min_duration=0.4,
    )
    assert (Thresholds.from_dict(stored), thresholds.to_dict()) == (thresholds, stored)
