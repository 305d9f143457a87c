"""Formatting of a recording's results as JSON Lines, CSV or a TextGrid."""

import json
from collections.abc import Sequence
from pathlib import Path

from parafuse.annotations.textgrid import TIER_NAME, format_tiers
from parafuse.inference.results import Result, Timeline
from parafuse.io.tables import format_csv
from parafuse.samples import Event


def format_json_lines(path: Path, timeline: Timeline) -> str:
    """Format one JSON object for each span of the recording at `path`."""
    return "".join(json.dumps({"path": str(path)} | s.to_dict()) + "\n" for s in timeline.spans)


def format_csv_header(labels: Sequence[str], channels: Sequence[str]) -> str:
    """Format the header for a model with the emotions `labels` and the channel names `channels`."""
    columns = ["path", "start", "end", "emotion", *(f"p_{label}" for label in labels)]
    for name in channels:
        columns += [f"{name}_weight", *(f"{name}_p_{label}" for label in labels)]
    return format_csv([[*columns, "events"]])


def format_csv_rows(path: Path, timeline: Timeline, labels: Sequence[str]) -> str:
    """Format one row for each span of the recording at `path`."""
    return format_csv([str(path), *_get_cells(span, labels)] for span in timeline.spans)


def format_textgrid(timeline: Timeline) -> str:
    """Format a tier of emotions and, if the events are known, a tier of events."""
    tiers = {"emotion": [Event(s.start, s.end, s.emotion or "") for s in timeline.spans]}
    event_tiers = {} if timeline.events is None else {TIER_NAME: timeline.events}
    return format_tiers({**tiers, **event_tiers}, timeline.duration)


def _get_cells(span: Result, labels: Sequence[str]) -> list[str | float]:
    def order_by_label(probabilities: dict[str, float] | None) -> list[str | float]:
        return [probabilities[label] if probabilities else "" for label in labels]

    cells = [span.start, span.end, span.emotion or "", *order_by_label(span.probabilities)]
    for channel in span.channels.values():
        cells += [channel.weight, *order_by_label(channel.probabilities)]
    events = "; ".join(f"{e.kind} {e.start:.2f}-{e.end:.2f}" for e in span.events or ())
    return [*cells, "unknown" if span.events is None else events]
