"""Event-level detection scores, and the grid search for the thresholds that maximize them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from parafuse.detection.postprocessing import Thresholds, find_events
from parafuse.samples import UNKNOWN_KIND, Event

# The candidate values of each field of `Thresholds`, in its order.
THRESHOLD_GRID = (0.3, 0.5), (0.5, 0.6, 0.7, 0.8), (0.15, 0.25, 0.35, 0.5), (0.1, 0.2, 0.3)
MIN_IOU = 0.5  # `match_events` requires at least 0.5, so that a match covers the midpoint
ANY_KIND = ""  # the key of the counts that ignore the kind

Events = Sequence[Event]
# A recording's (frame, score) probabilities, its duration in seconds and its reference events.
ScoredRecording = tuple[np.ndarray, float, Events]


def match_events(reference: Events, detected: Events) -> list[tuple[Event, Event]]:
    """Return the (reference, detected) pairs whose intersection over union reaches `MIN_IOU`.

    `detected` must be sorted and free of overlaps. Each detected event is matched at most once.
    """
    pairs: dict[int, tuple[Event, Event]] = {}
    ends = [event.end for event in detected]
    for event in reference:
        index = bisect_left(ends, (event.start + event.end) / 2)
        if index < len(detected) and _compute_iou(event, detected[index]) >= MIN_IOU:
            pairs.setdefault(index, (event, detected[index]))
    return list(pairs.values())


def compute_event_scores(recordings: Iterable[tuple[Events, Events]]) -> dict[str, float]:
    """Score detected events against reference events, pooled over `recordings`.

    Args:
        recordings: Each recording's reference events and detected events.

    Returns:
        `f1`, `precision` and `recall`, which ignore the kind; `f1_<kind>` for each kind in the
        references; and their mean, `macro_f1`.
    """
    match_counts, reference_counts, detected_counts = Counter[str](), Counter[str](), Counter[str]()
    for reference, detected in recordings:
        pairs = match_events(reference, detected)
        match_counts.update(
            [ANY_KIND] * len(pairs) + [a.kind for a, b in pairs if a.kind == b.kind]
        )
        reference_counts.update([ANY_KIND] * len(reference) + [event.kind for event in reference])
        detected_counts.update([ANY_KIND] * len(detected) + [event.kind for event in detected])
        detected_counts.subtract(b.kind for a, b in pairs if a.kind == UNKNOWN_KIND)
    f1 = {
        kind: 2 * match_counts[kind] / max(reference_counts[kind] + detected_counts[kind], 1)
        for kind in [ANY_KIND, *reference_counts]
    }
    by_kind = {f"f1_{kind}": f1[kind] for kind in sorted(f1.keys() - {ANY_KIND, UNKNOWN_KIND})}
    return {
        "f1": f1[ANY_KIND],
        "precision": match_counts[ANY_KIND] / max(detected_counts[ANY_KIND], 1),
        "recall": match_counts[ANY_KIND] / max(reference_counts[ANY_KIND], 1),
        **({"macro_f1": float(np.mean([*by_kind.values()]))} if by_kind else {}),
        **by_kind,
    }


def evaluate_thresholds(
    thresholds: Thresholds, recordings: Sequence[ScoredRecording], kinds: Sequence[str]
) -> dict[str, float]:
    """Decode `recordings` with `thresholds`, and return the scores of `compute_event_scores`."""
    return compute_event_scores(
        (reference, find_events(scores, duration, kinds, thresholds))
        for scores, duration, reference in recordings
    )


def select_thresholds(recordings: Sequence[ScoredRecording], kinds: Sequence[str]) -> Thresholds:
    """Return the point of `THRESHOLD_GRID` with the highest F1 plus macro F1 on `recordings`.

    The default thresholds are a candidate too, and win a tie.
    """

    def compute_objective(thresholds: Thresholds) -> float:
        scores = evaluate_thresholds(thresholds, recordings, kinds)
        return scores["f1"] + scores.get("macro_f1", 0)

    candidates = [Thresholds(), *(Thresholds(*point) for point in product(*THRESHOLD_GRID))]
    return max(candidates, key=compute_objective)


def _compute_iou(first: Event, second: Event) -> float:
    intersection = min(first.end, second.end) - max(first.start, second.start)
    return intersection / (max(first.end, second.end) - min(first.start, second.start))
