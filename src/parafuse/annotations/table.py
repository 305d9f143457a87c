"""Event tables: a row for each label, with its start, its end or duration, and its text."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from parafuse.annotations.file_keys import has_file_suffix, split_audio_path, split_file_key
from parafuse.annotations.labels import Annotations, Label, Tier
from parafuse.annotations.tiers import TRANSCRIPT_NAMES
from parafuse.annotations.vocabulary import DEFAULT_VOCABULARY
from parafuse.errors import InputError, format_names, prefix_errors
from parafuse.io.tables import Columns, Row, Table, format_csv, load_table
from parafuse.io.timestamps import try_parse_seconds
from parafuse.samples import Event

START = "start time, begin, begin time, onset, tmin, xmin, from, 开始, 开始时间, 開始, 開始時間"
END = "end time, stop, stop time, tmax, xmax, to, 结束, 结束时间, 結束, 結束時間"
DURATION = "dur, length, 时长, 時長"
SYNONYMS = {
    "start": f"{START}, onset time, event onset, event start",
    "end": f"{END}, offset, offset time, event offset, event end",
    "duration": DURATION,
    "label": "kind, type, event, event label, event type, text, annotation, class, 标签, 標籤",
    "tier": "tier name, track",
    "channel": "channel id, channel index, channel number, chan, ch, side",
}
COLUMNS = Columns(("start", "end|duration", "label"), SYNONYMS)
# Headings that mean something else beside those of COLUMNS, such as Sonic Visualiser's TIME.
FALLBACK_SYNONYMS = {
    "start": "time",
    "label": "name, labels, label name, class name, display name, event name, category, sound",
}
FILE_HEADING = re.compile(
    r"(file|path|fname|(audio|wav|media|sound|video|begin)(file|path)|audio|wav|video|clip|"
    r"recording|rec|ytid|文件名?)(name|path|id)?|(segment|utterance|utt)id"
)
TIME_HEADING = re.compile(r"\b(start|begin|onset|offset|end|stop|shift|origin|delay)(time)?\b")
CHANNEL_HEADING = re.compile(r"\b(channel|chan|mic|microphone)\b")
# The same times in another unit, or frequencies.
REDUNDANT_HEADING = re.compile(r"\b(ms|msec|milliseconds?|samples?|frames?|clock|extent|freq|hz)\b")
MAX_UNUSED_COLUMNS = 200
MISSING_VALUES = ("", "nan", "NaN", "NA", "<NA>")


def read_event_table(path: Path, encoding: str, audio: Path | None) -> Annotations:
    """Read the delimited file or workbook at `path`. See `convert_rows` for `audio`."""
    return convert_table(load_table(path, COLUMNS, encoding), audio)


def convert_table(table: Table, audio: Path | None) -> Annotations:
    """Convert `table` to annotations by its headings. See `convert_rows` for `audio`."""
    with prefix_errors(f"row {table.header_number or 1}"):
        names = _select_columns(table.headings).resolve(table.headings)
    records = table.records.items()
    return convert_rows(
        [Row(n, dict(zip(names, cells, strict=False))) for n, cells in records], audio
    )


def is_table_header(cells: Sequence[str]) -> bool:
    """Return whether `cells` name all the columns that an event table requires."""
    return not _select_columns(cells).find_missing(cells)


def convert_rows(rows: Sequence[Row], audio: Path | None, unit: str = "row") -> Annotations:
    """Convert table rows to annotations.

    Args:
        rows: Rows with the columns of `COLUMNS`, and any others.
        audio: One of the annotated files. A column that contains its name is the file key.
        unit: What messages call a row.

    Raises:
        InputError: An unused column seems to change the meaning of the rows.
    """
    names = dict.fromkeys(name for row in rows for name in row.cells if name not in SYNONYMS)
    if len(names) > MAX_UNUSED_COLUMNS:
        raise InputError(f"too many columns: the limit is {MAX_UNUSED_COLUMNS} unused ones")
    unused = {name: {row[name] for row in rows} - {""} for name in names}
    key_column = _find_key_column(unused, audio)
    file_keys = unused.pop(key_column) if key_column is not None else set()
    _validate_unused_columns(rows, unused)
    labels_by_tier = defaultdict(list)
    for row in rows:
        location, key = f"{unit} {row.number}", row[key_column] if key_column is not None else ""
        if all(row[name] in MISSING_VALUES for name in ("start", "end", "duration", "label")):
            continue  # DCASE lists a file without events by its name alone
        if "label" not in row.cells and any(char.isdigit() for char in row["start"]):
            raise InputError(f"{location}: fewer cells than the header has")
        label = Label(row["label"], location, partial(_parse_span, row), key, row["channel"])
        labels_by_tier[row["tier"] or None].append(label)
    tiers = [Tier(name, labels) for name, labels in labels_by_tier.items()] or [Tier(None, [])]
    varying_columns = [name for name in unused if len(unused[name]) > 1]
    if names_audio_files({row["tier"] for row in rows}, audio):
        varying_columns.append("tier")
    return Annotations(tiers, file_keys, varying_columns)


def format_event_table(events: Sequence[Event]) -> str:
    """Return `events` as CSV with the columns start, end and label."""
    rows = ((event.start, event.end, event.kind) for event in sorted(events))
    return format_csv([("start", "end", "label"), *rows])


def names_audio_files(values: set[str], audio: Path | None) -> bool:
    """Return whether `values` are all file names, or include the stem of `audio`.

    A numeric stem is no evidence, since it may equal a row number.
    """
    if values and all(map(has_file_suffix, values)):
        return True
    stem = split_audio_path(audio)[-1] if audio else "0"
    return not stem.isdigit() and any(split_file_key(value)[-1] == stem for value in values)


def _select_columns(headings: Sequence[str]) -> Columns:
    """Return `COLUMNS`, with the fallback synonyms of the columns that `headings` lack."""
    return _add_fallback_synonyms(tuple(COLUMNS.find_missing(headings)))


@cache
def _add_fallback_synonyms(names: tuple[str, ...]) -> Columns:
    extended = {name: f"{SYNONYMS[name]}, {FALLBACK_SYNONYMS.get(name, '')}" for name in names}
    return Columns(COLUMNS.required, SYNONYMS | extended)


def _find_key_column(columns: Mapping[str, set[str]], audio: Path | None) -> str | None:
    """Return the column that names each row's audio file, by its values or else its heading."""
    names = [
        name
        for name, values in columns.items()
        # A speaker column also has the stem of a file that is named after its speaker.
        if not re.search("speaker|participant|tier", name) and names_audio_files(values, audio)
    ]
    by_heading = [
        name for name in columns if columns[name] and FILE_HEADING.fullmatch(_split_words(name, ""))
    ]
    return max(
        [name for name in names if name in by_heading] or names or by_heading,
        key=lambda name: len(columns[name]),  # a path distinguishes more files than a name
        default=None,
    )


def _validate_unused_columns(rows: Sequence[Row], unused: Mapping[str, set[str]]) -> None:
    """Raise an `InputError` if a column in `unused` may hold times, channels or the labels."""
    for name, values in unused.items():
        words = _split_words(name, " ")
        if TIME_HEADING.search(words) and not REDUNDANT_HEADING.search(words):
            times = [try_parse_seconds(row[name].lstrip("-")) for row in rows]
            known = ([try_parse_seconds(row[side]) for row in rows] for side in ("start", "end"))
            if any(times) and times not in known:
                raise InputError(
                    f"the column {name!r} holds times that are not used; start and end must be "
                    "seconds from the start of the audio file, so apply that column or remove it"
                )
        if CHANNEL_HEADING.search(words) and len(values) > 1:
            raise InputError(f"the column {name!r} is not used; rename it to channel or remove it")
    candidates = [name for name in unused if not TRANSCRIPT_NAMES.search(name)]
    if candidates:
        get_kind = DEFAULT_VOCABULARY.get_kind
        names = [name for name in candidates if any(map(get_kind, unused[name]))]
        if names and not any(map(get_kind, {row["label"] for row in rows})):
            raise InputError(
                f"the events are named in the unused column {format_names(map(repr, names))}, and "
                "not in the label column; give the right one the heading label"
            )


def _split_words(heading: str, separator: str) -> str:
    return separator.join(re.findall(r"[^\W_]+", heading.lower()))


def _parse_span(row: Row) -> tuple[float, float]:
    start = row.parse_seconds("start")
    return start, row.parse_end(start)
