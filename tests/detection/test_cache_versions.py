"""Golden values for the versions in the detector's cache keys.

If a test here fails after an intended change, increment the version and add its values.
"""

import numpy as np
import pytest

from parafuse import Detector
from parafuse.detection import detector
from parafuse.detection.detector_file import DetectorFile
from parafuse.detection.postprocessing import Thresholds, find_events
from parafuse.detection.sliding_window import FRAME_SAMPLES, compute_frame_scores
from parafuse.runtime.hashing import compute_digest
from parafuse.samples import KINDS

from helpers import create_tone

MEAN_SCORES_BY_GRAPH_VERSION = {1: [0.97, 0.027877, 0.018955, 0.044995, 0.22478, 0.063597, 0.66663]}
EVENT_DIGEST_BY_DECODING_VERSION = {1: "01e780a41ae6f71b"}


def test_frame_scores_match_the_graph_version():
    """Downloads whisper-base."""
    signal = sum(create_tone(2, hertz) for hertz in (130, 410, 2200)) * np.abs(create_tone(2, 2.5))
    (scores,) = Detector.load().graph(np.float32([signal]))[0]
    expected = MEAN_SCORES_BY_GRAPH_VERSION[detector.GRAPH_VERSION]
    assert scores.mean(axis=0) == pytest.approx(expected, rel=2e-3)


def test_events_match_the_decoding_version():
    def score_window(window):
        """Depend on the position in the window too, so that the windowing affects the events."""
        times = window[::FRAME_SAMPLES, None]
        times = times + 0.0003 * np.arange(len(times))[:, None]
        return 0.5 + 0.5 * np.sin(times * [2.1, 7.3, 5.9, 1.0, 1.3, 1.7, 2.3])

    scores, duration = compute_frame_scores([np.arange(40 * 16000) / 16000], score_window)
    events = [event.to_dict() for event in find_events(scores, duration, KINDS, Thresholds())]
    assert len(events) > 10
    assert (
        compute_digest(events)[:16] == EVENT_DIGEST_BY_DECODING_VERSION[detector.DECODING_VERSION]
    )


@pytest.mark.parametrize("name", ["GRAPH_VERSION", "DECODING_VERSION"])
def test_cache_key_changes_with_each_version(monkeypatch, name):
    key = detector.get_detector_cache_key(file := DetectorFile.read())
    monkeypatch.setattr(detector, name, 0)
    assert detector.get_detector_cache_key(file) != key
