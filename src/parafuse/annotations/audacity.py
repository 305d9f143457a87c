"""Audacity's label tracks: start, end and text on each line. `headerless` reads them."""

import re
from collections.abc import Sequence

from parafuse.samples import Event

FIRST_LINE = re.compile(r"\s*+(\Z|[-+.,]?\d\S*+[ \t]++[-+.,]?\d)")


def is_audacity(text: str) -> bool:
    """Return whether `text` starts with two numbers, or is empty like an exported empty track."""
    return bool(FIRST_LINE.match(text))


def format_audacity(events: Sequence[Event]) -> str:
    """Return `events` as a label track."""
    return "".join(f"{e.start:.6f}\t{e.end:.6f}\t{e.kind}\n" for e in sorted(events))
