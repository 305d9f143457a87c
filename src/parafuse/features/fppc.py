"""Functional paralanguage proportion coefficients (the paper's eqs. 1-4 and Table 1)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parafuse.data.recording import Recording
from parafuse.features.silence import check_trim, get_trim_settings, trim_silence
from parafuse.samples import KINDS, Event

ALGORITHM_VERSION = 1  # increment when the features change; the golden-value tests detect that
DECIMALS = 10  # removes rounding error, on which trees would split and which would break ties
PARTS = ("statistics", "proportions", "counts")


class FPPC:
    """The paper's features of a recording's events, or the values from which they are computed.

    Args:
        parts: The groups of features to concatenate. `statistics` are 13 statistics of the kinds'
            duration proportions, then 13 of their count proportions. `proportions` are those
            proportions. `counts` are the numbers of events by kind.
        trim: Exclude leading and trailing silence from the recording's duration.
    """

    abstention_reason = "events or their kinds are not annotated"
    trim = True  # for a subclass that does not call `__init__`

    def __init__(self, parts: Sequence[str] = ("statistics",), trim: bool = True) -> None:
        if not (parts and all(part in PARTS for part in parts)):
            raise ValueError(f"parts must be a list of {', '.join(PARTS)}, got {parts!r}")
        check_trim(trim)
        self.parts, self.trim = parts, trim

    @property
    def preprocessing(self) -> dict[str, Any]:
        trim_settings = get_trim_settings(self.trim)
        return {"version": ALGORITHM_VERSION, "decimals": DECIMALS, "trim": trim_settings}

    def __call__(self, recording: Recording) -> np.ndarray | None:
        events, kinds = recording.events, recording.kinds
        if events is None or any(event.kind not in kinds for event in events):
            return None
        duration = (trim_silence(recording) if self.trim else recording).duration
        features_by_part = {
            "statistics": compute_fppc(events, duration, kinds),
            "proportions": _compute_proportions(events, duration, kinds).ravel(),
            "counts": _count_events(events, kinds),
        }
        return np.concatenate([features_by_part[part] for part in self.parts])


def compute_fppc(
    events: Sequence[Event], duration: float, kinds: Sequence[str] = KINDS
) -> np.ndarray:
    """Return the 26 features of `events` in a recording of `duration` seconds."""
    proportions = _compute_proportions(events, duration, kinds)
    return np.concatenate([compute_statistics(row) for row in proportions])


def compute_duration_proportions(
    events: Sequence[Event], duration: float, kinds: Sequence[str] = KINDS
) -> np.ndarray:
    """Return the seconds that each of `kinds` covers, divided by `duration` (eqs. 1 and 2)."""
    events_by_kind = ([event for event in events if event.kind == kind] for kind in kinds)
    return np.array([_compute_union_duration(group) / duration for group in events_by_kind])


def compute_count_proportions(events: Sequence[Event], kinds: Sequence[str] = KINDS) -> np.ndarray:
    """Return the fraction of `events` of each of `kinds` (eqs. 3 and 4); zeros without events."""
    return np.array([count / max(len(events), 1) for count in _count_events(events, kinds)])


def compute_statistics(values: np.ndarray) -> np.ndarray:
    """Return the 13 statistics of Table 1 for the vector `values`, with population moments.

    The skewness and the excess kurtosis of a constant vector are 0.
    """
    values = values.round(DECIMALS)
    deviations = values - values.mean()
    std = values.std()
    skewness = kurtosis = 0.0
    if values.max() > values.min():
        skewness = float(np.mean((deviations / std) ** 3))
        kurtosis = float(np.mean((deviations / std) ** 4)) - 3
    extremes = values.max(), values.min(), values.argmax(), values.argmin()
    quartiles = np.quantile(values, (0.25, 0.5, 0.75))
    moments = values.mean(), np.abs(deviations).mean(), std, skewness, kurtosis, std**2
    return np.array([*extremes, *quartiles, *moments]).round(DECIMALS - 2)


def _compute_proportions(
    events: Sequence[Event], duration: float, kinds: Sequence[str]
) -> np.ndarray:
    """Return (2, kind): the duration proportions, then the count proportions."""
    duration_proportions = compute_duration_proportions(events, duration, kinds)
    return np.stack([duration_proportions, compute_count_proportions(events, kinds)])


def _count_events(events: Sequence[Event], kinds: Sequence[str]) -> np.ndarray:
    return np.array([sum(event.kind == kind for event in events) for kind in kinds])


def _compute_union_duration(events: list[Event]) -> float:
    """Return the seconds that are inside at least one of `events`."""
    total = latest_end = 0.0
    for event in sorted(events, key=lambda event: event.start):
        total += max(event.end - max(event.start, latest_end), 0.0)
        latest_end = max(latest_end, event.end)
    return total
