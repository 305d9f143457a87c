"""Conversion of frame scores to timed events."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from parafuse.detection.sliding_window import FRAME_RATE
from parafuse.samples import Event

ACTIVITY, ONSET, OFFSET, FIRST_KIND = range(4)  # the columns of frame scores
PEAK_RADIUS = 8  # a boundary is the maximum of this many frames on each side
# The key of each field of `Thresholds` in detector files, checkpoints and model files.
STORED_KEYS = {
    "activity_threshold": "stay",
    "mean_activity_threshold": "keep",
    "boundary_threshold": "cut",
    "min_duration": "shortest",
}


@dataclass(frozen=True)
class Thresholds:
    """The parameters of `find_events`.

    Attributes:
        activity_threshold: An event lasts while its frames' activity is above this.
        mean_activity_threshold: An event with a lower mean activity is discarded.
        boundary_threshold: An event is split where the mean of onset and offset peaks above this.
        min_duration: A shorter event is discarded. In seconds.
    """

    activity_threshold: float = 0.4
    mean_activity_threshold: float = 0.6
    boundary_threshold: float = 0.3
    min_duration: float = 0.2

    @classmethod
    def from_dict(cls, stored: Mapping[str, float]) -> Thresholds:
        """Construct from the result of `to_dict`."""
        return cls(**{name: stored[key] for name, key in STORED_KEYS.items()})

    def to_dict(self) -> dict[str, float]:
        """Return the thresholds under their `STORED_KEYS`."""
        return {STORED_KEYS[name]: value for name, value in asdict(self).items()}


def find_events(
    scores: np.ndarray, duration: float, kinds: Sequence[str], thresholds: Thresholds
) -> tuple[Event, ...]:
    """Decode frame scores into events that are sorted and do not overlap.

    Args:
        scores: (frame, score) probabilities: activity, onset, offset, then one for each kind.
        duration: The audio's duration in seconds, at which the last event is clipped.
        kinds: The names of the columns from `FIRST_KIND` on.
        thresholds: The decoding thresholds.
    """
    events = []
    for start_frame, end_frame in _iterate_candidates(scores, thresholds):
        frames = scores[start_frame:end_frame]
        start, end = start_frame / FRAME_RATE, min(end_frame / FRAME_RATE, duration)
        is_long_enough = end - start >= thresholds.min_duration
        if is_long_enough and frames[:, ACTIVITY].mean() >= thresholds.mean_activity_threshold:
            kind_scores = frames[:, ACTIVITY] @ frames[:, FIRST_KIND:]
            events.append(Event(start, end, kinds[kind_scores.argmax()]))
    return tuple(events)


def find_runs(mask: np.ndarray) -> list[list[int]]:
    """Return the start index and the exclusive end index of each run of true values in `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def _iterate_candidates(scores: np.ndarray, thresholds: Thresholds) -> Iterator[tuple[int, int]]:
    """Yield the frame range of each run of activity, split at the boundary peaks inside it."""
    boundary = (scores[:, ONSET] + scores[:, OFFSET]) / 2
    neighborhoods = sliding_window_view(np.pad(boundary, PEAK_RADIUS), 2 * PEAK_RADIUS + 1)
    is_peak = (boundary >= neighborhoods.max(axis=1)) & (boundary > thresholds.boundary_threshold)
    for start, end in find_runs(scores[:, ACTIVITY] > thresholds.activity_threshold):
        # A peak within PEAK_RADIUS of the run's edge is the run's own onset or offset.
        peaks = np.flatnonzero(is_peak[start:end][PEAK_RADIUS:-PEAK_RADIUS]) + start + PEAK_RADIUS
        yield from pairwise([start, *peaks.tolist(), end])
