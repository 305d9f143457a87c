"""Event lists without a header, whose layout follows from the positions of the time columns.

start end label [score]                         Audacity, HTK-style .lab, DCASE
file [scene] start end label                    sed_eval
utterance start end word                        Switchboard
tier [participant] begin end [duration] label   ELAN, with each time in one or more formats
time value duration label                       Sonic Visualiser
label start end
"""

import csv
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from parafuse.annotations.audacity import is_audacity
from parafuse.annotations.labels import Annotations
from parafuse.annotations.table import convert_rows, names_audio_files
from parafuse.annotations.tiers import is_tier_name
from parafuse.errors import ErrorCollector, InputError
from parafuse.io.tables import Row
from parafuse.io.timestamps import try_parse_seconds

SEPARATORS = "\t; ,|"
# Empty rows, comments (but not Excel's #REF!), ELAN's media lines and Audacity's frequency ranges.
SKIPPED_LINE = re.compile(r'[\s,;|]*+\Z|\s*+("?#(?![A-Z/0]{3})|\\)')
TIME = re.compile(r"[-+]?[.,]?\d[\d.,:;]{0,40}(?<!,)([eE][-+]?\d{1,3})?( ?s| ?secs?)?")
SMPTE_TIME = re.compile(r"\d+:\d+:\d+[:;]\d+")
SONIC_VISUALISER_TIME = re.compile(r"\d+\.\d{9}")
SWITCHBOARD_UTTERANCE = re.compile(r"sw\d{4}([AB])-ms98-a-\d+")
LAYOUT_LINE_COUNT = 200
MAX_COLUMNS = 100
MAX_TIME_FORMATS = 4  # ELAN's hh:mm:ss.ms, ss.msec, msec and SMPTE
TIME_TOLERANCE = 0.011  # seconds; times may be rounded to two decimals
MIN_MILLISECOND_DURATION = 20


class _Line(NamedTuple):
    number: int
    cells: list[str]


def find_separator(text: str) -> str | None:
    """Return the separator that gives the first row of `text` two adjacent times, or None."""
    for _, line in itertools.islice(_iterate_lines(text), LAYOUT_LINE_COUNT):
        for separator in (s for s in SEPARATORS if s in line):
            cells = _split_line(line, separator)
            if any(_is_time(a) and _is_time(b) for a, b in itertools.pairwise(cells)):
                return separator
        if re.search(r"[\s,;|]", line.strip()):  # otherwise, the name of a file without events
            break
    return None


def read_headerless(text: str, separator: str, audio: Path | None) -> Annotations:
    """Parse `text`, given its `separator`. `audio` helps to tell file names from tier names."""
    lines = [_Line(number, _split_line(line, separator)) for number, line in _iterate_lines(text)]
    complete = [line.cells for line in lines if sum(map(bool, line.cells)) > 1]
    names, in_milliseconds = _infer_columns(complete, audio)
    rows, errors = [], ErrorCollector()
    for number, cells in lines:
        with errors.collect(f"line {number}"):
            if sum(map(bool, cells)) < 2 and names[0] != "file":
                raise InputError("a label needs a start, an end and its text, with tabs between")
            if separator == " " and names[-1] == "label":
                cells = [*cells[: len(names) - 1], _join_words(cells[len(names) - 1 :])]
            rows.append(Row(number, _name_cells(cells, names, in_milliseconds)))
    errors.raise_if_any()
    annotations = convert_rows(rows, audio, unit="line")
    is_elan_layout = names[1] == "" and (len(names) > 5 or not complete[0][1])
    if names[0] == "tier" and not is_elan_layout and len(annotations.tiers) > 1:
        # The supposed tier names may be file stems.
        return replace(annotations, unused_columns=["column 1"])
    return annotations


def _iterate_lines(text: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(text.splitlines(), start=1)
    return ((number, line) for number, line in lines if not SKIPPED_LINE.match(line))


def _split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    if separator == "\t":
        cells = [cell.strip().strip('"') for cell in line.strip(" ").split("\t")]
        is_regular = len(cells) > 1 and _is_time(cells[0]) and _is_time(cells[1])
        if not is_regular and is_audacity(line) and not cells[0].isdigit():  # mixed with spaces
            return line.strip().split(maxsplit=2)
        return cells
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    except csv.Error:
        return [line]


def _is_time(cell: str) -> bool:
    return bool(TIME.fullmatch(unicodedata.normalize("NFKC", cell)))


def _join_words(words: list[str]) -> str:
    """Return the label that `words` spell, without a trailing confidence score."""
    return " ".join(words[:-1] if len(words) > 1 and _is_time(words[-1]) else words)


def _name_cells(cells: list[str], names: list[str], in_milliseconds: bool) -> dict[str, str]:
    named = dict(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))
    named |= {f"column {n}": cell for n, cell in enumerate(cells, start=1) if n > len(names)}
    named.pop("", None)
    if in_milliseconds:
        named |= {name: f"{named[name]}e-3" for name in ("start", "end")}
    if utterance := SWITCHBOARD_UTTERANCE.fullmatch(named.get("file", "")):
        named |= {"file": "", "tier": "words", "channel": utterance[1]}
    return named


def _infer_columns(rows: Sequence[list[str]], audio: Path | None) -> tuple[list[str], bool]:
    """Return the leading columns' names ("" if unused), and whether times are milliseconds."""
    sample = [cells[:MAX_COLUMNS] for cells in rows[:LAYOUT_LINE_COUNT]]
    columns = list(itertools.zip_longest(*sample, fillvalue=""))
    is_time = [2 * sum(map(_is_time, column)) >= len(column) for column in columns]
    first = next((i for i, pair in enumerate(itertools.pairwise(is_time)) if all(pair)), None)
    if first is None or first > 2:
        raise _create_layout_error()
    count = len(list(itertools.takewhile(bool, is_time[first:])))
    has_trailing_label = any(map(any, columns[first + count :]))
    if count == 3 and not (first or has_trailing_label) and len(columns) == 3:
        return ["start", "end", "label"], False  # numeric labels
    times = [cells[first : first + count] for cells in sample if len(cells) >= first + count]
    names = _name_time_columns(times, count, allow_sonic_visualiser=not first)
    if not first:
        return [*names, "label"], False
    first_values = {cells[0] for cells in rows}
    has_empty_participant = first == 2 and not any(columns[1])
    is_file = names_audio_files(first_values, None if has_empty_participant else audio)
    if first == 1 and not (has_trailing_label or is_file or count > 2):
        return ["label", *names], False
    # Only ELAN writes a participant or several time formats.
    is_elan = not is_file and (first == 2 or count > 3)
    is_tier = is_elan or (not is_file and _are_tier_names(first_values))
    in_milliseconds = is_elan and _are_milliseconds(times, names)
    return ["tier" if is_tier else "file", *[""] * (first - 1), *names, "label"], in_milliseconds


def _are_tier_names(values: set[str]) -> bool:
    """Return whether one of `values` is a usual tier name. Numbered names may be file stems."""
    return any(is_tier_name(value) and not re.search(r"\d", value) for value in values)


def _name_time_columns(
    times: list[list[str]], count: int, allow_sonic_visualiser: bool
) -> list[str]:
    """Return the names of `count` adjacent numeric columns, given their first rows."""
    if count == 2:
        if _is_sonic_visualiser(times) and all(row[1].isdigit() for row in times):
            raise InputError("its labels are points with no duration; export a region layer")
        return ["start", "end"]
    for format_count in range(1, MAX_TIME_FORMATS + 1):
        if count in (2 * format_count, 3 * format_count) and all(
            _is_consistent(row, format_count) for row in times
        ):
            padding = [""] * (format_count - 1)
            return ["start", *padding, "end", *[""] * (count - format_count - 1)]
    if allow_sonic_visualiser and count in (3, 4):  # a note layer also has a level
        has_integer_values = count == 3 and all(r[1].isdigit() and "." in r[0] for r in times)
        if has_integer_values or _is_sonic_visualiser(times):
            return ["start", "", "duration", *[""] * (count - 3)]
    raise _create_layout_error()


def _is_sonic_visualiser(times: list[list[str]]) -> bool:
    """Return whether the first column has Sonic Visualiser's nine decimals, and not the second."""
    matches = SONIC_VISUALISER_TIME.fullmatch
    return all(matches(row[0]) and not matches(row[1]) for row in times)


def _is_consistent(cells: list[str], format_count: int) -> bool:
    """Return whether `cells` are a begin, an end and maybe a duration, in equal formats."""
    values = []
    for first, *others in itertools.batched(cells, format_count, strict=True):
        if (value := try_parse_seconds(first)) is None:
            return False
        values.append(value)
        for other in itertools.filterfalse(SMPTE_TIME.fullmatch, others):
            seconds = try_parse_seconds(other) or 0
            if min(abs(seconds - value), abs(seconds / 1000 - value)) > TIME_TOLERANCE:
                return False
    return len(values) == 2 or abs(values[0] + values[2] - values[1]) <= TIME_TOLERANCE


def _are_milliseconds(times: list[list[str]], names: list[str]) -> bool:
    """Return whether the times are ELAN's msec format: integers, with no implausibly short span."""
    spans = [(row[0], row[names.index("end")]) for row in times]
    return all(
        start.isdecimal()
        and end.isdecimal()
        and float(end) - float(start) >= MIN_MILLISECOND_DURATION
        for start, end in spans
    )


def _create_layout_error() -> InputError:
    return InputError(
        "it has no header, and the meaning of its columns is ambiguous; add a header row that "
        "names start, end (or duration) and label"
    )
