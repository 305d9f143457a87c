"""Parsing of the events that a user passes with a recording."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parafuse.annotations import Vocabulary, read_events
from parafuse.annotations.formats import convert_labels_to_events
from parafuse.annotations.labels import Label
from parafuse.annotations.tiers import IgnoredLabels
from parafuse.errors import InputError, format_names
from parafuse.io.audio import AudioInput
from parafuse.io.timestamps import parse_seconds
from parafuse.runtime.logging import get_logger
from parafuse.samples import Event

logger = get_logger(__name__)

Events = str | os.PathLike[str] | Iterable[Event | Mapping[str, Any] | tuple[float, float, str]]


@dataclass(frozen=True)
class AnnotationOptions:
    """The `data.encoding`, `data.tiers` and `data.kinds` that a model was trained with."""

    encoding: str
    tiers: list[str]
    vocabulary: Vocabulary

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> AnnotationOptions:
        """Read the `reading` entry of a model file."""
        return cls(stored["encoding"], [*map(str, stored["tiers"])], Vocabulary(stored["kinds"]))


def parse_user_events(
    events: Events, audio: AudioInput, options: AnnotationOptions
) -> tuple[Event, ...]:
    """Convert `events` to validated `Event`s, as the training annotations were.

    Args:
        events: An annotation file, or events as `Event`s, mappings or (start, end, kind) tuples.
        audio: The recording. A path selects its rows in a file that annotates several.
        options: How to read the file and map its labels to kinds.

    Raises:
        InputError: The file cannot be read, or an event is invalid.
    """
    vocabulary = options.vocabulary
    if not isinstance(events, str | os.PathLike):
        labels = [_parse_event(e, f"event {n}", vocabulary) for n, e in enumerate(events, 1)]
        return convert_labels_to_events(labels, "events")
    audio_path = Path(audio) if isinstance(audio, str | os.PathLike) else None
    ignored = IgnoredLabels()
    parsed = read_events(
        Path(events), audio_path, options.tiers, vocabulary, options.encoding, ignored
    )
    for note in ignored.get_notes() if ignored.unmapped or ignored.on_other_tiers else ():
        logger.info(f"{events}: {note}")
    return parsed


def _parse_event(event: Any, location: str, vocabulary: Vocabulary) -> tuple[Label, str]:
    """Return the label and the kind of `event`. `location` prefixes error messages."""
    try:
        fields = vars(event) if isinstance(event, Event) else event
        start, end, text = (
            [fields[k] for k in ("start", "end", "kind")] if isinstance(fields, Mapping) else fields
        )
    except KeyError, TypeError, ValueError:
        raise InputError(f"{location} needs a start, an end and a kind, got {event!r}") from None
    if not (kind := vocabulary.get_kind(str(text))):
        raise InputError(f"{location}: {text!r} is not one of {format_names(vocabulary.kinds)}")
    times = (
        parse_seconds(str(start), f"{location}: start"),
        parse_seconds(str(end), f"{location}: end"),
    )
    return Label(text, location, lambda: times), kind
