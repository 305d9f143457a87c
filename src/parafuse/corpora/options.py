"""The options that determine how a corpus is read."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from parafuse.annotations import Vocabulary
from parafuse.annotations.reader import AnnotationReader
from parafuse.corpora.path_patterns import PathPattern
from parafuse.errors import ConfigError, format_names, prefix_errors
from parafuse.io.text import check_encoding

Kinds = dict[str, list[str | int] | None]
EmotionMap = dict[str, str | int | None]
ColumnMap = dict[str, str | None]
EventSource = Literal["annotations", "detected"]

COLUMN_NAMES = (
    "path", "emotion", "speaker", "group", "id", "start", "end", "duration", "channel", "events",
    "kind", "fold", "split",
)  # fmt: skip
# These describe the layout of one corpus, and do not apply to another.
LAYOUT_OPTIONS = ("columns", "audio_root", "path_pattern")


@dataclass(frozen=True)
class CorpusOptions:
    """How to read a corpus.

    Attributes:
        encoding: The encoding of text files without a byte-order mark.
        tiers: Patterns for the annotation tiers that hold events. By default they are detected.
        kinds: Additional event labels, by kind.
        emotions: The new name of each emotion or range of ratings; None drops its samples.
        speaker_pattern: A regular expression that finds the speaker in a file's name or path.
        skip_bad_files: Whether to leave out the samples that have errors.
        events: Whether events come from annotation files or from a detector.
        columns: For each of `COLUMN_NAMES`, the manifest's heading or a template of headings.
            None means that the manifest has no such column.
        audio_root: The directory that a manifest's audio paths are relative to; by default, the
            manifest's. It is stored as an absolute path.
        path_pattern: A `PathPattern` that reads labels from each file's name or path.
    """

    encoding: str = "utf-8"
    tiers: list[str | int] = field(default_factory=list)
    kinds: Kinds = field(default_factory=dict)
    emotions: EmotionMap = field(default_factory=dict)
    speaker_pattern: str = ""
    skip_bad_files: bool = False
    events: EventSource = "annotations"
    columns: ColumnMap = field(default_factory=dict)
    audio_root: str = ""
    path_pattern: str = ""

    def __post_init__(self) -> None:
        if self.audio_root:  # a checkpoint may be used from another working directory
            absolute_root = Path(self.audio_root).expanduser().absolute()
            object.__setattr__(self, "audio_root", str(absolute_root))

    def build_vocabulary(self) -> Vocabulary:
        """Return the vocabulary of event labels, extended by `kinds`."""
        with prefix_errors("kinds", ConfigError):
            return Vocabulary({k: [*map(str, labels or ())] for k, labels in self.kinds.items()})

    def build_annotation_reader(self) -> AnnotationReader:
        """Return a reader for the annotation files of one corpus."""
        return AnnotationReader(self.build_vocabulary(), self.tiers, self.encoding)

    def validate(self) -> None:
        """Raise `ConfigError` if an option is invalid for any corpus."""
        with prefix_errors("encoding", ConfigError):
            check_encoding(self.encoding)
        self.build_vocabulary()
        if self.events not in get_args(EventSource):
            raise ConfigError(f"events must be annotations or detected, got {self.events!r}")
        try:
            re.compile(self.speaker_pattern)
        except re.error as error:
            raise ConfigError(f"speaker_pattern is not a regular expression: {error}") from None
        with prefix_errors("path_pattern", ConfigError):
            PathPattern(self.path_pattern)
        if unknown := [str(name) for name in self.columns if name not in COLUMN_NAMES]:
            raise ConfigError(
                f"columns maps NAME to the manifest's heading, and NAME must be one of "
                f"{', '.join(COLUMN_NAMES)}; got {format_names(unknown)}"
            )
