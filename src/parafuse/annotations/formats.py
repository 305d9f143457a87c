"""Reading an annotation file of any format as events, and writing events."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from parafuse.annotations.audacity import format_audacity
from parafuse.annotations.audition import is_audition, read_audition
from parafuse.annotations.elan import read_eaf
from parafuse.annotations.elan_text import is_elan_text, read_elan_text
from parafuse.annotations.file_keys import FileKeyIndex, split_audio_path, split_file_key
from parafuse.annotations.headerless import find_separator, read_headerless
from parafuse.annotations.label_studio import UPLOAD_PREFIX, is_label_studio, read_label_studio
from parafuse.annotations.labels import Annotations, Label, Tier
from parafuse.annotations.nist import is_rttm, read_ctm, read_rttm
from parafuse.annotations.sonic_visualiser import read_svl
from parafuse.annotations.table import (
    convert_table,
    format_event_table,
    is_table_header,
    read_event_table,
)
from parafuse.annotations.textgrid import format_textgrid, is_textgrid, read_textgrid
from parafuse.annotations.tiers import IgnoredLabels, select_event_labels
from parafuse.annotations.vocabulary import DEFAULT_VOCABULARY, Vocabulary
from parafuse.annotations.xml_files import parse_xml
from parafuse.errors import ErrorCollector, InputError, format_names, prefix_errors
from parafuse.io.tables.reading import MAX_HEADER_OFFSET, MAX_HEADER_ROW, check_row_count
from parafuse.io.tables.records import JSON_SUFFIXES, load_json_table
from parafuse.io.tables.workbook import WORKBOOK_SUFFIXES
from parafuse.io.text import read_bytes, read_text
from parafuse.samples import Event

XML_SUFFIXES = (".eaf", ".xml", ".svl")
SPREADSHEET_SUFFIXES = (".xls", ".ods", *WORKBOOK_SUFFIXES)
CHANNEL_BY_NAME = {"a": 0, "l": 0, "left": 0, "b": 1, "r": 1, "right": 1}
WRITERS: dict[str, Callable[[Sequence[Event], float], str]] = {
    ".textgrid": format_textgrid,
    ".txt": lambda events, _: format_audacity(events),
    ".csv": lambda events, _: format_event_table(events),
}


def read_events(
    path: str | Path,
    audio: str | Path | None = None,
    tiers: Sequence[str] = (),
    vocabulary: Vocabulary | None = None,
    encoding: str = "utf-8",
    ignored: IgnoredLabels | None = None,
) -> tuple[Event, ...]:
    """Return the events of one audio file, sorted by time.

    Args:
        path: An annotation file in any supported format.
        audio: The audio file. It is required if the annotation file names several.
        tiers: Patterns for the tiers that hold events. By default they are detected.
        vocabulary: Maps labels to kinds. By default, the paper's four kinds.
        encoding: The encoding of a text file without a byte-order mark.
        ignored: Receives the counts of the labels that are not events.

    Raises:
        InputError: The file is unreadable or ambiguous, or names only other audio files. The
            message has one line for each error.
    """
    audio = Path(audio) if audio else None
    with prefix_errors(str(path)):
        file = AnnotationFile(
            Path(path),
            audio,
            tiers,
            vocabulary or DEFAULT_VOCABULARY,
            encoding,
            ignored or IgnoredLabels(),
        )
        if (key := file.find_key(audio)) is None:
            cause = f"none is {audio.name}" if audio else "the audio file is not given"
            count = "several files" if len(file.keys) > 1 else "another file"
            raise InputError(f"it has the events of {count} ({format_keys(file.keys)}); {cause}")
        return file.get_events(key)


def write_events(path: str | Path, events: Sequence[Event], duration: float) -> None:
    """Write `events` as a .TextGrid, Audacity labels (.txt) or a .csv, by the suffix of `path`.

    `duration` is the audio's length in seconds.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise InputError(f"{path}: events are written as one of {format_names(WRITERS)}")
    Path(path).write_text(WRITERS[suffix](events, duration), encoding="utf-8", newline="")


class AnnotationFile:
    """A parsed annotation file, with its events grouped by audio file.

    The arguments are those of `read_events`. `audio` may be any one of the annotated files.

    Attributes:
        annotations: The parser's result.
        keys: The audio files that it names, as `split_file_key` returns them.
        has_events: Whether any of its labels is an event.
    """

    def __init__(
        self,
        path: Path,
        audio: Path | None,
        tiers: Sequence[str],
        vocabulary: Vocabulary,
        encoding: str,
        ignored: IgnoredLabels,
    ) -> None:
        self._path = path
        self.annotations = read_annotations(path, audio, encoding)
        key_by_text = {text: split_file_key(text) for text in self.annotations.file_keys}
        self.keys = set(key_by_text.values())
        self._index = FileKeyIndex(self.keys)
        self._labels_by_key = defaultdict(list)
        for label, kind in select_event_labels(self.annotations.tiers, tiers, vocabulary, ignored):
            if self.keys and not label.file_key:
                raise InputError(f"{label.location}: it names no audio file, unlike other rows")
            self._labels_by_key[key_by_text.get(label.file_key, ())].append((label, kind))
        self.has_events = bool(self._labels_by_key)
        self._first_channel = self.annotations.first_channel
        if any(label.channel == "0" for tier in self.annotations.tiers for label in tier.labels):
            self._first_channel = 0

    def find_key(self, audio: Path | None) -> tuple[str, ...] | None:
        """Return the key of `audio`: () if no audio is named, None if only others are."""
        if not self.keys:
            return ()
        if audio and (key := self._index.find_key(audio)):
            return key
        # Label Studio's copy of an upload has a hash prefix, which its reader removes from keys.
        original = audio and audio.parent / UPLOAD_PREFIX.sub("", audio.name)
        if original and original != audio and (key := self._index.find_key(original)):
            return key
        if len(self.keys) > 1:
            return None
        [key] = self.keys
        return key if audio is None or self._is_derived_name(audio, key[-1]) else None

    def get_events(self, key: tuple[str, ...], channel: int | None = None) -> tuple[Event, ...]:
        """Return the sorted events for `key` on the 0-based `channel`, or on all for None."""
        labels = [
            (label, kind)
            for label, kind in self._labels_by_key.get(key, ())
            if channel is None or not label.channel or self._parse_channel(label) == channel
        ]
        return convert_labels_to_events(labels, self._path)

    def _is_derived_name(self, audio: Path, stem: str) -> bool:
        """Return whether `audio` is a version of `stem` (a_16k.wav), with a file of its own."""
        audio_stem = split_audio_path(audio)[-1]
        shorter, longer = sorted((stem, audio_stem), key=len)
        is_version = re.search(rf"(?<![^\W_]){re.escape(shorter)}(?![^\W_])", longer)
        return bool(is_version) and split_audio_path(self._path)[-1] in (stem, audio_stem)

    def _parse_channel(self, label: Label) -> int:
        if (channel := CHANNEL_BY_NAME.get(label.channel.lower())) is not None:
            return channel
        if self._first_channel is None or not re.fullmatch("[0-9]{1,3}", label.channel):
            raise InputError(
                f"{label.location}: channel is {label.channel[:40]!r}, which is ambiguous; use "
                "left and right, or numbers from 0 with at least one row on channel 0"
            )
        return int(label.channel) - self._first_channel


def format_keys(keys: set[tuple[str, ...]]) -> str:
    """Return the first few of `keys` as paths, for a message."""
    return format_names(("/".join(key)[-80:] for key in keys), max_count=3)


def read_tiers(path: Path, audio: Path | None, encoding: str) -> list[Tier]:
    """Return all tiers of the annotation file at `path`. See `read_events` for the arguments."""
    return read_annotations(path, audio, encoding).tiers


def read_annotations(path: Path, audio: Path | None, encoding: str) -> Annotations:
    """Parse the annotation file at `path`. See `read_events` for the arguments."""
    annotations = _parse_any_format(path, audio, encoding)
    texts = [label.text for tier in annotations.tiers for label in tier.labels]
    if texts and not any(texts):
        raise InputError("none of its spans has a label")
    return annotations


def find_table_header(text: str) -> list[str] | None:
    """Return the headings of the event table in `text`, or None if it has no header."""
    lines = text[:MAX_HEADER_OFFSET].splitlines()[:MAX_HEADER_ROW]
    return next(filter(is_table_header, (re.split(r"[,;\t|]", line) for line in lines)), None)


def convert_labels_to_events(
    labels: Sequence[tuple[Label, str]], path: str | Path
) -> tuple[Event, ...]:
    """Return the sorted, distinct events for (label, kind) pairs. `path` is for their origins."""
    events, errors = set(), ErrorCollector()
    for label, kind in labels:
        with errors.collect(label.location):
            events.add(_create_event(label, kind, path))
    errors.raise_if_any()
    return tuple(sorted(events))


def _create_event(label: Label, kind: str, path: str | Path) -> Event:
    start, end = label.get_span()
    if start < 0:
        raise InputError(f"the event starts ({start:g} s) before the audio does")
    if end < start:
        raise InputError(f"the event ends ({end:g} s) before it starts ({start:g} s)")
    if end == start:
        raise InputError(f"the event at {start:g} s has no duration")
    return Event(start, end, kind, origin=f"{path}: {label.location}")


def _parse_any_format(path: Path, audio: Path | None, encoding: str) -> Annotations:
    suffix = path.suffix.lower()
    if suffix in XML_SUFFIXES:
        root = parse_xml(read_bytes(path))
        return Annotations(read_svl(root) if root.tag == "sv" else read_eaf(root, audio))
    if suffix in SPREADSHEET_SUFFIXES:
        return read_event_table(path, encoding, audio)
    if suffix == ".textgrid" and read_bytes(path).startswith(b"ooBinaryFile"):
        raise InputError('a binary TextGrid; in Praat, use "Save as text file"')
    text = read_text(path, encoding)
    if suffix == ".textgrid" or is_textgrid(text):
        return Annotations(read_textgrid(text))
    if suffix in JSON_SUFFIXES:
        table = None if is_label_studio(text) else load_json_table(path, encoding)
        if table and (suffix != ".json" or is_table_header(table.headings)):
            return convert_table(table, audio)
        return read_label_studio(text)
    check_row_count(max(text.count("\n"), text.count("\r")))
    if is_label_studio(text):
        return read_label_studio(text)
    if suffix == ".rttm" or is_rttm(text):
        return read_rttm(text)
    if suffix == ".ctm":
        return read_ctm(text)
    if is_audition(text):
        return read_audition(path, encoding)
    header = find_table_header(text)
    has_label_column = {"label", "annotation", "tier"} & {
        h.strip('" ').lower() for h in header or ()
    }
    if is_elan_text(text) and not has_label_column:
        return read_elan_text(text, audio)
    if not header and (separator := find_separator(text)):
        return read_headerless(text, separator, audio)
    if suffix not in (".csv", ".tsv") and not text.strip():  # Audacity's export of an empty track
        return Annotations([Tier(None, [])])
    return read_event_table(path, encoding, audio)
