"""Assigning a manifest's headings to columns, and suggesting a column map where that fails."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, permutations
from pathlib import Path

from parafuse.annotations.label_studio import is_region_list
from parafuse.annotations.table import DURATION, END, START
from parafuse.corpora.audio_paths import (
    PROBED_PATH_COUNT,
    PathResolver,
    list_audio_files,
    normalize_path,
)
from parafuse.corpora.channel_column import is_channel_value
from parafuse.corpora.datasets import get_embedded_directory
from parafuse.corpora.labels import are_emotion_names
from parafuse.corpora.options import ColumnMap
from parafuse.corpora.path_patterns import infer_path_pattern
from parafuse.errors import InputError, format_names, format_option
from parafuse.io.filesystem import AUDIO_SUFFIXES
from parafuse.io.tables import Columns, Row, Table
from parafuse.io.tables.columns import (
    TIME_COLUMNS,
    TimeUnit,
    format_headings,
    make_unit_error,
    split_heading,
)
from parafuse.io.timestamps import try_parse_seconds

SYNONYMS = {
    "path": "file, file name, file path, audio, audio file, audio path, audio file path, "
    "audio file name, wav, wav file, wav path, recording, 文件, 文件名, 路径, 路徑, 檔案, 檔名",
    "emotion": "label, emotion label, emotions, emo, emo class, class, category, target, "
    "情感, 情绪, 情緒, 标签, 標籤",
    "speaker": "speaker id, speaker name, spk, spk id, spkr, spkr id, actor, actor id, subject, "
    "subject id, participant, participant id, talker, 说话人, 說話人, 語者",
    "id": "sample id, utterance id, utt id",
    "start": START,
    "end": END,
    "duration": DURATION,
    "offset": "",  # the start or the end, depending on the other columns
    "channel": "",
    "events": "event, event file, events file, event path, events path, annotation, annotations, "
    "annotation file, annotation path, textgrid, eaf",
    "kind": "event kind",
    "fold": "folds, fold id, cv fold",
    "split": "partition, subset, set, split set",
}
REQUIRED_COLUMNS = ("path", "emotion", "speaker")
TEMPLATE_FIELD = re.compile(r"\{([^{}]+)\}")
INSPECTED_ROW_COUNT = 1000  # rows whose values tell what an unknown column holds
MIN_EPOCH_SECONDS = 1e9  # a larger time is a date, and not a position in a file
MAX_TEMPLATE_FIELDS = 3
MAX_TEMPLATE_TRIALS = 1000
# These match a heading's words, as `split_heading` returns them.
SPEAKER_HEADING = re.compile(
    r"(\w+ )?(speakers?|spkr?|actors?|talker|participant|subject|client|user|person|voice)"
    r"( ?(id|name|no|nr|num|number|code|key|idx|index|label))?"
)
START_HEADING = re.compile(
    r".*(start|begin|\bonset|\bbeg\b).*|t0|(\w+ )?offset( \w+)?|time ?(from|stamps?)?|from time"
    r"|(time )?in( ?point)?"
)
RANGE_HEADING = re.compile(r"times?|time ?stamps?|segment|interval|(time )?(span|range)")
END_HEADING = re.compile(
    r".*(\b(t|seg)?end(s|ing|time|pos)?\b|stop|finish).*|t1|(\w+ )?offset( \w+)?|time to|to time"
    r"|(time )?out( ?point)?"
)
DURATION_HEADING = re.compile(r".*\b(duration|dur|length|len)\b.*")
CHANNEL_HEADING = re.compile(
    r"(\w+ )?(channel|chan|ch|side|track)( (id|idx|index|no|number|selector))?"
)
CHANNEL_COUNT_HEADING = re.compile(r"(n|nb|num|number|total) .*")
TIME_RANGE = re.compile(r"\W?\d[\d.:]*\s*(-+>?|,|;)\s*\d[\d.:]*\W?")
ANNOTATION_FILE = re.compile(r".+\.(textgrid|eaf|rttm)", re.IGNORECASE)


@dataclass(frozen=True)
class ManifestRow:
    """A row's cells by column name, and its `metadata`: the other cells, by heading."""

    row: Row
    metadata: dict[str, str]


def get_header_columns(column_map: ColumnMap) -> Columns:
    """Return the columns by which `load_table` recognizes the header row of a manifest."""
    synonyms = {name: SYNONYMS[name] for name in REQUIRED_COLUMNS}
    for name in REQUIRED_COLUMNS:
        if source := str(column_map.get(name) or ""):
            headings = [source, *TEMPLATE_FIELD.findall(source)]
            synonyms[name] = ",".join(split_heading(heading)[0] for heading in headings)
    return Columns(REQUIRED_COLUMNS, synonyms)


class ColumnAssignment:
    """The source of each column in `table`: as `column_map` gives it, or else by its heading.

    Args:
        table: The manifest.
        column_map: The `columns` option.
        optional_columns: Columns whose mapped heading `table` need not have.

    Attributes:
        columns: The cells of each column that is present, with times in seconds.

    Raises:
        InputError: A mapped heading is absent, or several headings match one column.
    """

    def __init__(
        self, table: Table, column_map: ColumnMap, optional_columns: Iterable[str] = ()
    ) -> None:
        self.columns: dict[str, list[str]] = {}
        self._table, self._column_map = table, column_map
        self._used_indexes: set[int] = set()
        self._notes: list[str] = []
        for name, source in column_map.items():
            try:
                if source:
                    self._assign_source(name, str(source))
            except InputError:
                if name not in optional_columns:
                    raise
        self._assign_by_heading()

    def build_rows(self) -> list[ManifestRow]:
        """Return the rows of the table."""
        other_columns = {
            heading: self._table.get_cells(index) for index, heading in self._unused_headings
        }
        return [
            ManifestRow(
                Row(number, {name: cells[index] for name, cells in self.columns.items()}),
                {heading: cells[index] for heading, cells in other_columns.items()},
            )
            for index, number in enumerate(self._table.records)
        ]

    def get_notes(self) -> list[str]:
        """Return notes on completed paths, and on the non-empty columns that are only metadata."""
        headings = [heading for heading, cells in self._unused_cells.items() if cells]
        note = f"Manifest columns that are kept as metadata and not used: {format_names(headings)}."
        return [*self._notes, note] if headings else self._notes

    def format_suggestion(self, **changes: str | None) -> str:
        """Spell the `columns` option with `changes` added to its present value."""
        return format_option("data.columns", {**self._column_map, **changes})

    def check_path(self, audio_directory: Path) -> None:
        """Raise `InputError` if there is no path column. Its suggestion fits `audio_directory`."""
        if "path" in self.columns:
            return
        if any(map(_has_audio_suffix, self._table.headings)):
            raise self._make_missing_error("path", "Add a header row, such as path,emotion,speaker")
        suggestion = self.format_suggestion(**self._infer_path_source(audio_directory))
        raise self._make_missing_error("path", f"If it names each row's file, use {suggestion}")

    def join_directory_column(self, audio_directory: Path) -> None:
        """Complete the paths from the one other column with which they exist, if they do not.

        Tables often have a column for the directory and one for the file's name.
        """
        resolver, names = PathResolver(), self.columns["path"]

        def probe_paths(paths: Iterable[str]) -> Iterator[bool]:
            for path in islice(paths, PROBED_PATH_COUNT):
                yield bool(resolver.find_files(audio_directory, normalize_path(path)))

        if "path" in self._column_map or any(probe_paths(names)):
            return
        joined = {}
        for index, heading in enumerate(self._table.headings):
            cells = self._table.get_cells(index)
            for pair in ((cells, names), (names, cells)):
                if all(probe_paths(map("/".join, zip(*pair, strict=True)))):
                    joined[heading] = pair
        if len(joined) == 1:
            ((heading, pair),) = joined.items()
            parts = zip(*pair, strict=True)
            self.columns["path"] = ["/".join(cells) if all(cells) else "" for cells in parts]
            self._notes.append(f"The manifest's paths are completed from the column {heading!r}.")

    def check_emotion(self) -> None:
        """Raise `InputError` if there is no emotion column."""
        if "emotion" in self.columns:
            return
        heading = self._find_unused_heading(are_emotion_names) or self._find_unused_heading(
            bool, re.compile(r".*(emo|label|class|sentiment|mood|affect).*")
        )
        paths = [normalize_path(cell) for cell in self.columns["path"] if cell]
        if not heading and paths and (pattern := infer_path_pattern(paths)):
            option = format_option("data.path_pattern", pattern)
            raise self._make_missing_error("emotion", f"To read it from the paths, use {option}")
        suggestion = self.format_suggestion(emotion=heading or "HEADING")
        raise self._make_missing_error("emotion", f"Use {suggestion}")

    def check_unused_columns(self, needs_speaker: bool) -> None:
        """Raise `InputError` for an unused column that probably changes what a row means.

        Such a column looks like a time, a channel, an annotation file or, with `needs_speaker`, a
        speaker, while the manifest has no such column and the column map does not mention it.
        """
        is_range = _build_majority_test(TIME_RANGE.fullmatch)
        has_start = "start" in self.columns or "start" in self._column_map
        if not has_start and (heading := self._find_unused_heading(is_range, RANGE_HEADING)):
            raise InputError(
                f"the column {heading!r} looks like the start and the end. Split it into start "
                f"and end columns, or use {self.format_suggestion(start=None)} to ignore it"
            )
        is_time = _build_majority_test(_is_time)
        has_segment_end = "start" in self.columns and "duration" in self.columns
        rules: list[tuple[str, re.Pattern[str] | None, Callable[[list[str]], object]]] = [
            ("start", START_HEADING, is_time),
            *([] if has_segment_end else [("end", END_HEADING, is_time)]),
            ("channel", CHANNEL_HEADING, _build_majority_test(is_channel_value)),
            ("events", None, _build_majority_test(_is_annotation)),
            *([("speaker", SPEAKER_HEADING, bool)] if needs_speaker else []),
        ]
        found: ColumnMap = {}
        for name, heading_pattern, accepts in rules:
            if name not in self.columns and name not in self._column_map:
                heading = self._find_unused_heading(accepts, heading_pattern, found.values())
                found |= {name: heading} if heading else {}
        specified = {*self.columns, *self._column_map, *found}
        if "start" in self.columns | found and specified.isdisjoint(("end", "duration")):
            heading = self._find_unused_heading(is_time, DURATION_HEADING, found.values())
            if heading:
                found["duration"] = heading
            elif heading := self._find_end_heading(found.get("start")):
                found["end"] = heading
        if needs_speaker and "speaker" not in specified:
            suggestion = self.format_suggestion(speaker="HEADING")
            self._notes.append(f"The manifest has no speaker column. Name one with {suggestion}.")
        if found:
            guesses = ", and ".join(f"{h!r} looks like the {name}" for name, h in found.items())
            raise InputError(
                f"the column {guesses}. Use {self.format_suggestion(**found)} to read it, or "
                f"{self.format_suggestion(**dict.fromkeys(found))} to ignore it"
            )

    def _assign_source(self, name: str, source: str) -> None:
        """Assign a heading, or a template in which `{heading}` stands for that column's cell."""
        if source in self._table.headings or not TEMPLATE_FIELD.search(source):
            self._assign_index(name, self._find_heading(name, source))
            return
        parts = [
            self._table.get_cells(self._find_heading(name, part))
            if position % 2
            else [part] * len(self._table.records)
            for position, part in enumerate(TEMPLATE_FIELD.split(source))
        ]
        self.columns[name] = [
            "".join(cells) if all(cells[1::2]) else "" for cells in zip(*parts, strict=True)
        ]

    def _find_heading(self, name: str, heading: str) -> int:
        headings = self._table.headings
        indexes = [index for index, other in enumerate(headings) if other == heading] or [
            index
            for index, other in enumerate(headings)
            if split_heading(other) == split_heading(heading)
        ]
        if len(indexes) != 1:
            raise InputError(
                f"{format_option('data.columns', {name: self._column_map[name]})}: "
                f"{'more than one column' if indexes else 'no column'} is headed {heading!r}; "
                f"the header has {format_headings(headings)}"
            )
        return indexes[0]

    def _assign_index(self, name: str, index: int) -> None:
        heading, cells = self._table.headings[index], self._table.get_cells(index)
        unit = split_heading(heading)[1] if name in TIME_COLUMNS else TimeUnit.SECONDS
        if unit == TimeUnit.OTHER:
            raise make_unit_error(heading)
        if unit == TimeUnit.MILLISECONDS:
            cells = [_convert_milliseconds(cell) for cell in cells]
        self.columns[name] = cells
        self._used_indexes.add(index)

    def _assign_by_heading(self) -> None:
        headings = [
            "" if index in self._used_indexes else heading
            for index, heading in enumerate(self._table.headings)
        ]
        candidates = Columns((), SYNONYMS).find_candidates(headings)
        embedded_prefix = str(get_embedded_directory())
        for index, cell in enumerate(next(iter(self._table.records.values()))):
            if cell.startswith(embedded_prefix):  # another column may name the original file
                candidates["path"] = [index]
        offset = candidates.pop("offset", None)
        present = {*self.columns, *(name for name in candidates if name not in self._column_map)}
        if offset and "start" in present:
            candidates.setdefault("end", offset)
        elif offset and not present.isdisjoint(("end", "duration")):
            candidates.setdefault("start", offset)
        present |= candidates.keys() - self._column_map.keys()
        if ("start" in present) == ("end" in present):  # it is redundant, or describes the file
            candidates.pop("duration", None)
        for name, (index, *other_indexes) in candidates.items():
            if name in self._column_map:
                continue
            if other_indexes:
                raise InputError(
                    f"more than one column may be the {name}: "
                    f"{', '.join(headings[i] for i in candidates[name])}. "
                    f"Select one, as in {self.format_suggestion(**{name: headings[index]})}"
                )
            if self._is_column(name, index):
                self._assign_index(name, index)

    def _is_column(self, name: str, index: int) -> bool:
        """Return False where the cells show that the heading at `index` means something else."""
        cells = [cell for cell in self._table.get_cells(index) if cell]
        if name == "channel":  # also the name of a broadcaster or of a recording condition
            return any(map(is_channel_value, cells))
        if name == "id" and split_heading(self._table.headings[index])[0].startswith("utt"):
            return len(set(cells)) == len(cells)  # it may restart in each dialogue, as in MELD
        return True

    @cached_property
    def _unused_headings(self) -> list[tuple[int, str]]:
        headings = enumerate(self._table.headings)
        return [(i, heading) for i, heading in headings if heading and i not in self._used_indexes]

    @cached_property
    def _unused_cells(self) -> dict[str, list[str]]:
        """The first non-empty cells of each unused column, by heading."""
        return {
            heading: list(islice(filter(None, self._table.get_cells(index)), INSPECTED_ROW_COUNT))
            for index, heading in self._unused_headings
        }

    def _find_unused_heading(
        self,
        accepts: Callable[[list[str]], object],
        heading_pattern: re.Pattern[str] | None = None,
        excluded: Iterable[str | None] = (),
    ) -> str | None:
        """Return the first unused heading that matches, and whose cells pass `accepts`."""
        for heading, cells in self._unused_cells.items():
            words = split_heading(heading)[0]
            if heading in excluded or CHANNEL_COUNT_HEADING.fullmatch(words):
                continue
            if (not heading_pattern or heading_pattern.fullmatch(words)) and accepts(cells):
                return heading
        return None

    def _find_end_heading(self, start_heading: str | None) -> str | None:
        """Return the first unused heading whose cells are all times after the row's start.

        The starts are under `start_heading`, or in the start column if it is None.
        """
        columns = {h: self._table.get_cells(index) for index, h in self._unused_headings}
        start_cells = columns[start_heading] if start_heading else self.columns["start"]
        starts = [try_parse_seconds(cell) or 0 for cell in start_cells[:INSPECTED_ROW_COUNT]]
        for heading, cells in columns.items():
            pairs = zip(starts, map(try_parse_seconds, cells), strict=False)
            if all(end and start < end < MIN_EPOCH_SECONDS for start, end in pairs):
                return heading
        return None

    def _infer_path_source(self, audio_directory: Path) -> ColumnMap:
        """Return a column map whose path names the files below `audio_directory`."""
        columns = {
            heading: self._table.get_cells(index)[:INSPECTED_ROW_COUNT]
            for index, heading in enumerate(self._table.headings)
        }
        for heading, cells in columns.items():
            if _build_majority_test(_has_audio_suffix)(cells):
                return {"path": heading}
        stems = {path.stem for path in list_audio_files(audio_directory)}
        for heading, cells in columns.items():
            if _build_majority_test(lambda cell: cell.rpartition("/")[2] in stems)(cells):
                return {"path": heading}
        if not (template := _infer_template(columns, stems)):
            return {"path": "HEADING"}
        # One file a row: times then refer to the recording that the files were cut from.
        times = [name for name in ("start", "end") if name in self.columns]
        return {"path": template, **dict.fromkeys(times)}

    def _make_missing_error(self, name: str, advice: str) -> InputError:
        headings = format_headings(self._table.headings)
        return InputError(f"no {name} column; the header has {headings}. {advice}")


def _build_majority_test(accepts: Callable[[str], object]) -> Callable[[Sequence[str]], bool]:
    return lambda cells: 2 * sum(bool(accepts(cell)) for cell in cells) > len(cells)


def _has_audio_suffix(cell: str) -> bool:
    return cell.lower().endswith(AUDIO_SUFFIXES)


def _is_annotation(cell: str) -> bool:
    return is_region_list(cell) or bool(ANNOTATION_FILE.fullmatch(cell))


def _is_time(cell: str) -> bool:
    return (seconds := try_parse_seconds(cell)) is not None and seconds < MIN_EPOCH_SECONDS


def _convert_milliseconds(cell: str) -> str:
    """Return `cell` in seconds if it is a plain number, and otherwise unchanged."""
    is_number = re.fullmatch(r"\d{1,15}(\.\d*)?", cell)
    return str(float(cell) / 1000) if is_number else cell


def _infer_template(columns: Mapping[str, list[str]], stems: set[str]) -> str | None:
    """Return a template such as `dia{A}_utt{B}` that gives each row its own name in `stems`."""
    shapes = Counter(tuple(re.split(r"\d+", stem)) for stem in stems)
    literals = max(sorted(shapes), key=shapes.__getitem__, default=())
    if not 1 <= len(literals) - 1 <= MAX_TEMPLATE_FIELDS:
        return None

    def fill_shape(values: Iterable[str]) -> str:
        return "".join(map("".join, zip(literals, [*values, ""], strict=True)))

    numeric = {h: cells for h, cells in columns.items() if all(map(str.isdecimal, cells))}
    scores = {
        headings: len(
            stems & set(map(fill_shape, zip(*(numeric[h] for h in headings), strict=True)))
        )
        for headings in islice(permutations(numeric, len(literals) - 1), MAX_TEMPLATE_TRIALS)
    }
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or 2 * scores[best] <= len(numeric[best[0]]):
        return None
    return fill_shape(f"{{{heading}}}" for heading in best)
