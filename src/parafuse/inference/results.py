"""The results of a `Recognizer`."""

from dataclasses import asdict, dataclass
from typing import Any

from parafuse.samples import Event


@dataclass(frozen=True)
class ChannelResult:
    """A channel's `probabilities` by emotion, None if it abstained, and its fusion `weight`."""

    probabilities: dict[str, float] | None
    weight: float


@dataclass(frozen=True)
class Result:
    """The emotion of the audio from `start` to `end`, in seconds.

    Attributes:
        emotion: The most probable emotion. None only for a span of a timeline on which all
            channels abstain.
        probabilities: The fused probability of each emotion.
        channels: Each channel's own result, by name.
        events: The given or detected events, timed from the recording's start; None if unknown.
        notes: Messages that qualify the result, such as why a channel abstained.
    """

    emotion: str | None
    probabilities: dict[str, float]
    channels: dict[str, ChannelResult]
    events: tuple[Event, ...] | None
    start: float
    end: float
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON-serializable data."""
        events = None if self.events is None else [event.to_dict() for event in self.events]
        return asdict(self) | {"events": events}


@dataclass(frozen=True)
class Timeline:
    """The results of a recording of `duration` seconds, in time order. Long pauses have no span."""

    spans: list[Result]
    events: tuple[Event, ...] | None
    duration: float

    @property
    def notes(self) -> list[str]:
        """The distinct notes of the spans."""
        notes = dict.fromkeys(note for span in self.spans for note in span.notes)
        return list(notes) if self.spans else ["No voice was found."]
