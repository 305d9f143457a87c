"""Segmentation of a long recording, at its pauses, into spans as long as the training samples."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from parafuse.detection.postprocessing import find_runs
from parafuse.inference.voice_activity import FRAME_SECONDS
from parafuse.io.audio import SAMPLE_RATE
from parafuse.samples import Event

# A run of speech stays above the activity threshold, and exceeds the peak threshold at least once.
ACTIVITY_THRESHOLD, PEAK_THRESHOLD = 0.3, 0.5
MIN_SPEECH_FRAMES = 4
EVENT_ACTIVITY = 2  # above any speech probability, so a split inside an event is the last choice
PAUSE_COST = 3.0  # of a pause inside a span that lasts as long as a typical sample
MIN_MARGIN_SECONDS, MAX_MARGIN_SECONDS = 0.15, 1.0  # of the pause at each end of a span
MAX_SPAN_SECONDS = 600  # bounds the memory for a model that was trained on very long samples

Span = tuple[float, float]  # start and end, in seconds


def choose_spans(
    speech_probabilities: np.ndarray,
    events: Sequence[Event],
    duration: float,
    typical_seconds: float,
    max_seconds: float,
) -> list[Span]:
    """Return sorted, disjoint spans that cover all speech and events.

    Args:
        speech_probabilities: The probability of speech in each frame of `FRAME_SECONDS`.
        events: The recording's events.
        duration: The recording's duration in seconds.
        typical_seconds: The target duration of a span.
        max_seconds: The duration beyond which speech is split even without a pause.
    """
    typical_seconds = min(typical_seconds, MAX_SPAN_SECONDS)
    max_seconds = min(max(max_seconds, 1.0), MAX_SPAN_SECONDS)
    activity = np.pad(speech_probabilities.astype(float), (0, 1))
    for event in events:
        frames = slice(int(event.start / FRAME_SECONDS), math.ceil(event.end / FRAME_SECONDS))
        activity[frames] = EVENT_ACTIVITY
    segments = [
        (start * FRAME_SECONDS, end * FRAME_SECONDS)
        for run_start, run_end in find_runs(activity > ACTIVITY_THRESHOLD)
        if _is_speech_or_event(activity[run_start:run_end])
        for start, end in _split_run(
            activity, run_start, run_end, round(max_seconds / FRAME_SECONDS)
        )
    ]
    spans = _group_segments(segments, typical_seconds, max_seconds)
    return _add_margins(spans, duration, typical_seconds)


def iterate_span_signals(
    spans: Sequence[Span], blocks: Iterator[np.ndarray]
) -> Iterable[tuple[float, np.ndarray]]:
    """Yield each span's start in seconds and its samples, buffering one span and one block."""
    buffer, buffer_start = np.zeros(0, dtype=np.float32), 0
    for start, end in ((round(a * SAMPLE_RATE), round(b * SAMPLE_RATE)) for a, b in spans):
        while buffer_start + len(buffer) < end:
            dropped_count = min(start - buffer_start, len(buffer))
            buffer = np.concatenate([buffer[dropped_count:], next(blocks)])
            buffer_start += dropped_count
        yield start / SAMPLE_RATE, buffer[start - buffer_start : end - buffer_start]


def _is_speech_or_event(run: np.ndarray) -> bool:
    is_speech = len(run) >= MIN_SPEECH_FRAMES and run.max() > PEAK_THRESHOLD
    return bool(is_speech or run.max() == EVENT_ACTIVITY)


def _split_run(
    activity: np.ndarray, start: int, end: int, max_frames: int
) -> Iterator[tuple[int, int]]:
    """Split the frames `start:end` at minima of `activity`, into `max_frames // 3` or more each."""
    while end - start > max_frames:
        earliest, latest = start + max_frames // 3, min(start + max_frames, end - max_frames // 3)
        yield start, (start := earliest + int(activity[earliest:latest].argmin()))
    yield start, end


def _group_segments(
    segments: Sequence[Span], typical_seconds: float, max_seconds: float
) -> list[Span]:
    """Merge consecutive `segments` by dynamic programming, at the lowest total cost.

    A group's cost grows with its pauses and with its duration's distance from `typical_seconds`.
    """
    costs, first_indices = [0.0], []
    for last, (_, end) in enumerate(segments):
        candidates, active_seconds = list[tuple[float, int]](), 0.0
        for first in range(last, -1, -1):
            seconds = end - segments[first][0]
            if candidates and seconds > max_seconds:
                break
            active_seconds += segments[first][1] - segments[first][0]
            duration_cost = math.log((seconds + 2 * MIN_MARGIN_SECONDS) / typical_seconds) ** 2
            pause_cost = PAUSE_COST * (seconds - active_seconds) / typical_seconds
            candidates.append((costs[first] + duration_cost + pause_cost, first))
        cost, first = min(candidates)
        costs.append(cost)
        first_indices.append(first)
    groups, last = [], len(segments) - 1
    while last >= 0:
        groups.append((segments[first_indices[last]][0], segments[last][1]))
        last = first_indices[last] - 1
    return groups[::-1]


def _add_margins(spans: list[Span], duration: float, typical_seconds: float) -> list[Span]:
    """Extend `spans` into the adjacent pauses, since training samples have silent edges too."""
    midpoints = [(a[1] + b[0]) / 2 for a, b in pairwise(spans)]
    limits, extended = [0.0, *midpoints, duration], []
    for (start, end), earliest, latest in zip(spans, limits, limits[1:], strict=False):
        margin = (typical_seconds - (end - start)) / 2
        margin = min(max(margin, MIN_MARGIN_SECONDS), MAX_MARGIN_SECONDS)
        extended.append(
            (max(round(start - margin, 3), earliest), min(round(end + margin, 3), latest))
        )
    return extended
