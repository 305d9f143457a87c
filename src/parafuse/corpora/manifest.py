"""Reading a manifest: a table with a row for each clip."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from parafuse.annotations.label_studio import is_region_list
from parafuse.corpora.audio_paths import AudioLocator, PathResolver, normalize_path
from parafuse.corpora.channel_column import detect_first_channel, parse_channel
from parafuse.corpora.datasets import get_embedded_directory, load_parquet_table
from parafuse.corpora.kaldi import RECORDINGS_FILE, load_kaldi_table
from parafuse.corpora.labels import normalize_fold_name, normalize_spellings, normalize_split_name
from parafuse.corpora.manifest_columns import ColumnAssignment, ManifestRow, get_header_columns
from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.path_patterns import LABEL_FIELDS, PathPattern, SpeakerPattern
from parafuse.errors import ErrorCollector, InputError, format_names, prefix_errors
from parafuse.io.filesystem import AUDIO_SUFFIXES
from parafuse.io.tables import Row, Table, load_table
from parafuse.io.tables.records import JSON_SUFFIXES, format_cell, load_json_table
from parafuse.samples import Clip, Corpus, Event, Sample, normalize_name

# What other programs write for a missing value. `None` is an emotion in some corpora.
MISSING_VALUES = ("nan", "nat", "n/a", "<na>", "null", "-", "?")
UNKNOWN_SPEAKERS = ("unknown", "unk", "none")  # MSP-Podcast has Unknown
OPEN_END_VALUES = ("", "nat", "nan", "-1", "-1.0")  # audformat, pandas and Kaldi
SERIALIZED_VALUE = re.compile(r"""\[\s*[\[{"'\]]|\[\s*[-\d.]+\s*,|\{\s*["']""")
QUOTED_SINGLETON = re.compile(r"""\[\s*["']([^"']*)["']\s*\]""")
CONVERSATION_HEADING = re.compile(r"(dialog(ue)?|conversation|session)[ _]?(id)?", re.IGNORECASE)


def read_manifest(
    path: Path, errors: ErrorCollector, options: CorpusOptions, labelled: bool = True
) -> Corpus:
    """Return the valid samples of the manifest at `path`, and add each invalid row to `errors`.

    Args:
        path: A delimited file, a workbook, JSON, JSON Lines, Parquet, or a Kaldi `wav.scp`.
        errors: Collects the errors of rows and annotation files.
        options: How to read the manifest.
        labelled: Whether each sample must have an emotion.

    Raises:
        InputError: The table as a whole is invalid.
    """
    if path.name == RECORDINGS_FILE:
        table, path = load_kaldi_table(path.parent, options.encoding, errors)
    else:
        with prefix_errors(str(path)):
            table = _add_audformat_speakers(load_manifest_table(path, options), path, options)
    if not table.records:
        raise InputError("\n".join([*errors.messages, f"{path}: no rows below the header"]))
    with prefix_errors(str(path)):
        reader = _RowReader(path, table, options, labelled)
    parts = []
    for manifest_row in reader.rows:
        with errors.collect(reader.format_origin(manifest_row.row)):
            parts.append(reader.build_sample(manifest_row))
    parts_by_id = defaultdict(list)
    for part in normalize_spellings(parts):
        parts_by_id[part.id].append(part)
    with prefix_errors(str(path)):
        notes = reader.get_notes() + _check_shared_ids(parts_by_id, reader.assignment)
    samples, row_counts = [], Counter(manifest_row.row["id"] for manifest_row in reader.rows)
    for sample_id, parts in parts_by_id.items():
        if len(parts) >= row_counts[sample_id]:  # one invalid row invalidates its whole sample
            with errors.collect(parts[-1].clips[0].origin):
                samples.append(_join_parts(parts))
    notes += _describe_unknown_speakers(samples)
    return Corpus(samples, notes, unlisted_audio=frozenset(reader.annotations.unlisted_audio))


def load_manifest_table(path: Path, options: CorpusOptions) -> Table:
    """Load the table at `path` in the format that its suffix indicates."""
    suffix = path.suffix.lower()
    if suffix in AUDIO_SUFFIXES:
        raise InputError("this is an audio file; expected a manifest or a directory")
    if suffix in JSON_SUFFIXES:
        table = load_json_table(path, options.encoding)
        if "annotations" in table.headings and any(h.startswith("data.") for h in table.headings):
            raise InputError("as a manifest, export from Label Studio as JSON-MIN or CSV, not JSON")
        return table
    if suffix == ".parquet":
        return load_parquet_table(path)
    return load_table(path, get_header_columns(options.columns), options.encoding)


class _RowReader:
    """Converts each row of `table` to a sample with one clip."""

    def __init__(self, path: Path, table: Table, options: CorpusOptions, labelled: bool) -> None:
        self._path, self._options, self._labelled = path, options, labelled
        self._directory = table.base_directory or path.parent.absolute()
        self.annotations, self._resolver = options.build_annotation_reader(), PathResolver()
        self._path_pattern = PathPattern(options.path_pattern)
        audio_root = Path(options.audio_root) if options.audio_root else self._directory
        self.assignment = self._assign_columns(table, audio_root)
        self.rows = [part for row in self.assignment.build_rows() for part in _split_regions(row)]
        columns = self.assignment.columns
        self._filled_columns = {name for name, cells in columns.items() if any(cells)}
        self._has_event_regions = any(map(is_region_list, columns.get("events", ())))
        required = {"path", *self._filled_columns & {"fold", "split", "group"}}
        if labelled:
            required |= columns.keys() & {"emotion", "speaker"}
        derived = {*self._path_pattern.fields, *["speaker"] * bool(options.speaker_pattern)}
        self._required = [name for name in ("path", *LABEL_FIELDS) if name in required - derived]
        self._ids_with_kind = {r.row["id"] for r in self.rows if r.row["id"] and r.row["kind"]}
        paths = dict.fromkeys(normalize_path(cell) for cell in columns["path"] if cell)
        self._locator = AudioLocator(paths, audio_root, bool(options.audio_root))
        self._embedded_prefix = f"{get_embedded_directory().as_posix()}/"
        self._speaker_pattern = SpeakerPattern(options.speaker_pattern if labelled else "", paths)
        self._first_channel = self._detect_first_channel()

    def format_origin(self, row: Row) -> str:
        """Return the location of `row` for a message."""
        return f"{self._path}: row {row.number}"

    def build_sample(self, manifest_row: ManifestRow) -> Sample:
        """Return the sample of one row, or raise `InputError`."""
        row = manifest_row.row
        self._check_cells(row)
        path = normalize_path(row["path"])
        clip = self._build_clip(row, self._locator.locate(path))
        path = path.removeprefix(self._embedded_prefix)
        pattern = self._path_pattern
        fields = pattern.extract_fields(path) if self._labelled else pattern.match(path) or {}
        labels = {name: row[name] or fields.get(name, "") for name in LABEL_FIELDS}
        segment = f"@{clip.start}-{clip.end or ''}" if clip.start or clip.end else ""
        channel = f"#{clip.channel}" if clip.channel else ""
        emotion = _parse_emotion(labels["emotion"])
        return Sample(
            id=row["id"] or path + segment + channel,
            clips=(clip,),
            emotion=emotion,
            speaker=labels["speaker"] or self._speaker_pattern.find_speaker(path, emotion),
            group=labels["group"],
            fold=normalize_fold_name(labels["fold"]),
            split=labels["split"] and normalize_split_name(labels["split"]),
            metadata={k: v for k, v in fields.items() if k not in labels} | manifest_row.metadata,
        )

    def get_notes(self) -> list[str]:
        """Return the notes on columns, paths and annotations. Call it after the last row."""
        return self.assignment.get_notes() + self._locator.notes + self.annotations.get_notes()

    def _assign_columns(self, table: Table, audio_root: Path) -> ColumnAssignment:
        options, fields = self._options, self._path_pattern.fields
        assignment = ColumnAssignment(
            table, options.columns, () if self._labelled else LABEL_FIELDS
        )
        assignment.check_path(audio_root)
        assignment.join_directory_column(audio_root)
        if self._labelled and "emotion" not in fields:
            assignment.check_emotion()
        has_speaker_pattern = options.speaker_pattern or "speaker" in fields
        assignment.check_unused_columns(needs_speaker=self._labelled and not has_speaker_pattern)
        return assignment

    def _detect_first_channel(self) -> int:
        cells_by_file = defaultdict(set)
        for row in (manifest_row.row for manifest_row in self.rows):
            if row["channel"]:
                with suppress(InputError):  # build_sample reports the row
                    path = self._locator.locate(normalize_path(row["path"]))
                    cells_by_file[path].add(row["channel"])
        first_channel = detect_first_channel(cells_by_file, "channel" in self._options.columns)
        if first_channel is None:
            suggest = self.assignment.format_suggestion
            raise InputError(
                "the channel column may count from 0 or from 1, or be the number of channels. "
                f"Write left or right, or use {suggest(channel='channel')} for an index from 0, "
                f"or {suggest(channel=None)} to mix the channels"
            )
        return first_channel

    def _check_cells(self, row: Row) -> None:
        if empty := [name for name in self._required if not row[name]]:
            raise InputError(f"no {' or '.join(empty)} is given")
        row.check_formula_errors()
        for name in ("path", *LABEL_FIELDS) if self._labelled else self._required:
            if row[name].lower() in MISSING_VALUES:
                raise InputError(f"{name} is {row[name]!r}, which stands for a missing value")

    def _build_clip(self, row: Row, audio: Path) -> Clip:
        start, end = _parse_segment(row)
        vocabulary = self.annotations.vocabulary
        kind = vocabulary.get_kind(row["kind"]) if row["kind"] else None
        if kind is None and normalize_name(row["kind"]) not in ("", "speech"):
            known = format_names([*vocabulary.kinds, "speech"])
            raise InputError(
                f"kind is {row['kind']!r}, not one of {known}. If the column means something "
                f"else, use {self.assignment.format_suggestion(kind=None)}"
            )
        if kind and row["events"]:
            raise InputError("a clip has a kind or an events file, never both")
        channel = parse_channel(row["channel"], self._first_channel)
        clip = Clip(audio, start, end, kind=kind, origin=self.format_origin(row), channel=channel)
        return replace(clip, events=self._read_events(row, clip))

    def _read_events(self, row: Row, clip: Clip) -> tuple[Event, ...] | None:
        if (row["events"] or self._has_event_regions) and self._options.events == "annotations":
            # Only the whole export distinguishes a task without regions from an unannotated one.
            path = self._path if self._has_event_regions else self._locate_events(row["events"])
            return self.annotations.read_events(path, clip.path, clip.start, clip.end, clip.channel)
        has_only_kinds = self._filled_columns & {"kind", "events"} == {"kind"}
        return () if has_only_kinds or row["kind"] or row["id"] in self._ids_with_kind else None

    def _locate_events(self, cell: str) -> Path:
        if SERIALIZED_VALUE.match(cell):
            raise InputError(f"events must name an annotation file, got JSON: {cell[:60]}")
        path = normalize_path(cell)
        matches = self._resolver.find_files(self._directory, path)
        if len(matches) > 1:
            raise InputError(f"{path} may be any of {format_names(p.name for p in matches)}")
        return matches[0] if matches else self._resolver.join_path(self._directory, path)


def _parse_segment(row: Row) -> tuple[float, float | None]:
    """Return the start and end of `row` in seconds. An end of None is the end of the file."""
    start = row.parse_seconds("start") if row["start"] else 0.0
    end = None if row["end"].lower() in OPEN_END_VALUES else row.parse_seconds("end")
    if row["duration"].lower() not in OPEN_END_VALUES:
        duration = row.parse_seconds("duration")
        if end is None:
            end = round(start + duration, 9)
        elif "start" not in row.cells:
            start = max(0.0, round(end - duration, 9))
    if end is not None and end <= start:
        raise InputError(f"end ({end:g} s) is not after start ({start:g} s)")
    return start, end


def _parse_emotion(cell: str) -> str:
    """Return `cell`, or its only item if it is a list of one string."""
    if singleton := QUOTED_SINGLETON.fullmatch(cell):
        cell = singleton[1].strip()
        if not cell:
            raise InputError("no emotion is given")
    if SERIALIZED_VALUE.match(cell):
        raise InputError(f"the emotion is a JSON list or object, not one label: {cell[:60]}")
    return cell


def _split_regions(manifest_row: ManifestRow) -> Iterator[ManifestRow]:
    """Yield a row for each timed region in a Label Studio label cell, or else the row itself."""
    row = manifest_row.row
    if not row["emotion"].startswith("[") or row["start"] or row["end"]:
        yield manifest_row
        return
    try:
        regions = [
            {
                "start": format_cell(region["start"]),
                "end": format_cell(region["end"]),
                "emotion": format_cell(region["labels"]),
                "id": "",
            }
            for region in json.loads(row["emotion"])
        ]
    except ValueError, LookupError, TypeError, RecursionError:
        regions = []  # _parse_emotion reports the cell
    for cells in regions or [{}]:
        yield replace(manifest_row, row=Row(row.number, row.cells | cells))


def _add_audformat_speakers(table: Table, path: Path, options: CorpusOptions) -> Table:
    """Join the speakers to an audformat table, from its database's `db.files` table."""
    files_path = path.with_name(f"db.files{path.suffix}")
    lacks_speaker = "speaker" in get_header_columns({}).find_missing(table.headings)
    is_audformat = path.name.startswith("db.") and table.headings[:1] == ["file"]
    if not (is_audformat and lacks_speaker and files_path.is_file()):
        return table
    with prefix_errors(files_path.name):
        files = load_manifest_table(files_path, options)
    if "speaker" not in files.headings or "start" in files.headings:
        return table
    speaker_cells = files.get_cells(files.headings.index("speaker"))
    speakers = dict(zip(files.get_cells(0), speaker_cells, strict=True))
    records = {n: [speakers.get(cells[0], ""), *cells] for n, cells in table.records.items()}
    return replace(table, headings=["speaker", *table.headings], records=records)


def _describe_unknown_speakers(samples: Sequence[Sample]) -> list[str]:
    """Return a note for each speaker in `samples` whose name is in `UNKNOWN_SPEAKERS`."""
    return [
        f"The speaker {speaker!r} ({count} samples) counts as one person. If it includes speakers "
        "of other samples, the splits do not keep those apart."
        for speaker, count in Counter(sample.speaker for sample in samples).items()
        if normalize_name(speaker) in UNKNOWN_SPEAKERS
    ]


def _find_conflict(parts: Sequence[Sample]) -> str:
    """Describe a value in which `parts` differ although one sample has only one, or return ''."""
    values_by_name = {name: {getattr(part, name) for part in parts} for name in LABEL_FIELDS}
    for heading in filter(CONVERSATION_HEADING.fullmatch, parts[0].metadata):
        values_by_name[heading] = {part.metadata[heading] for part in parts}
    for name, values in values_by_name.items():
        if len(values) > 1:
            return f"the rows of {parts[0].id} differ in {name}: {format_names(values)}"
    return ""


def _check_shared_ids(
    parts_by_id: dict[str, list[Sample]], assignment: ColumnAssignment
) -> list[str]:
    """Return a note on joined rows. Raise `InputError` if the ids do not identify samples."""
    shared = [parts for parts in parts_by_id.values() if len(parts) > 1]
    if not shared or "id" not in assignment.columns:
        return []
    conflicts = list(filter(None, map(_find_conflict, shared)))
    if len(conflicts) > 1 and 2 * len(conflicts) >= len(shared):
        raise InputError(
            f"rows that share an id are joined into one sample, but {conflicts[0]}. If each row "
            f"is a sample, use {assignment.format_suggestion(id=None)}"
        )
    return [f"{sum(map(len, shared))} rows that share ids are joined into {len(shared)} samples."]


def _join_parts(parts: list[Sample]) -> Sample:
    """Return one sample with the clips of `parts`, and the metadata that they have in common."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if conflict := _find_conflict(parts):
        raise InputError(conflict)
    clips = tuple(part.clips[0] for part in parts)
    if len({(clip.path, clip.start, clip.end, clip.channel) for clip in clips}) < len(clips):
        raise InputError(f"{first.id} lists the same audio twice")
    if len({clip.annotated for clip in clips}) > 1:
        raise InputError(f"only some rows of {first.id} have events; annotate all or none")
    metadata = {
        heading: value if all(part.metadata.get(heading) == value for part in parts) else ""
        for heading, value in first.metadata.items()
    }
    return replace(first, clips=clips, metadata=metadata)
