"""The records of a corpus: events, clips and samples."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

KINDS = ("laugh", "shout", "sigh", "sob")
UNKNOWN_KIND = "unknown"  # the kind of an event that is annotated without one
INVISIBLE = "\u200b\u200c\u200d\u200e\u200f\u202a\u202c\u2060\ufeff"  # found in pasted text


@dataclass(frozen=True, order=True)
class Event:
    """A vocalisation from `start` to `end` seconds. `origin` locates it in error messages."""

    start: float
    end: float
    kind: str
    origin: str = field(default="", compare=False, repr=False)

    def to_dict(self) -> dict[str, float | str]:
        return {"start": round(self.start, 6), "end": round(self.end, 6), "kind": self.kind}


@dataclass(frozen=True)
class Clip:
    """An audio file, or its part from `start` to `end` seconds.

    Attributes:
        events: Timed from the start of the file. None means unannotated, and () no events.
        kind: If set, the whole clip is one vocalisation of this kind.
        origin: The file and row that define the clip, for error messages.
        channel: The zero-based index of the audio channel to read; None mixes all.
    """

    path: Path
    start: float = 0.0
    end: float | None = None
    events: tuple[Event, ...] | None = None
    kind: str | None = None
    origin: str = field(default="", compare=False)
    channel: int | None = None

    @property
    def annotated(self) -> bool:
        return self.events is not None or self.kind is not None


@dataclass(frozen=True)
class Sample:
    """The unit of classification: an utterance, or a dialogue's clips. An unknown string is "".

    Attributes:
        kinds: The corpus's event kinds, in the order of FPPC's values.
        detected: If set, these events replace the annotations. They are timed on the joined clips.
        corpus: The corpus's name, which need not be unique.
        group: Shared by samples that no split may separate, such as a dialogue's two sides.
        metadata: The manifest's other cells, by heading.
    """

    id: str
    clips: tuple[Clip, ...]
    emotion: str = ""
    speaker: str = ""
    fold: str = ""
    split: str = ""
    kinds: tuple[str, ...] = KINDS
    detected: tuple[Event, ...] | None = None
    corpus: str = ""
    group: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict, compare=False)

    def get_group(self) -> str:
        """Return what no split may divide: `group`, or `speaker` if that is empty."""
        return self.group or self.speaker


@dataclass(frozen=True)
class Corpus:
    """`samples`, and the `notes` that are reported with results on them.

    Attributes:
        default_emotion_map: The conventional merging and dropping of the corpus's emotions.
        original_emotions: The emotions before any map is applied.
        unlisted_audio: The files that have no events only because a shared table omits them.
    """

    samples: list[Sample]
    notes: list[str] = field(default_factory=list)
    default_emotion_map: dict[str, str | None] = field(default_factory=dict)
    original_emotions: list[str] = field(default_factory=list)
    unlisted_audio: frozenset[Path] = frozenset()


@lru_cache(4096)
def normalize_name(name: str) -> str:
    """Return `name` without differences of case, spacing, character width or a final period."""
    plain = unicodedata.normalize("NFKC", name).translate(dict.fromkeys(map(ord, INVISIBLE)))
    return " ".join(plain.casefold().split()).removesuffix(".")
