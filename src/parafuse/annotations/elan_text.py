"""ELAN's tab-delimited export with a separate column for each tier.

The export without that option has no header, and `headerless` reads it.
"""

import csv
import io
import re
from pathlib import Path

from parafuse.annotations.labels import Annotations
from parafuse.annotations.table import convert_rows
from parafuse.errors import InputError
from parafuse.io.tables import Row

HEADER = re.compile(r'(?:^|(?<=[\t,;\r]))"?Begin Time - [\w:.]+"?([\t,;])', re.MULTILINE)
TIME_HEADING = re.compile(r"(Begin Time|End Time|Duration) - (.+)")
TIME_COLUMNS = {"Begin Time": "start", "End Time": "end", "Duration": "duration"}
EXPONENT_BY_FORMAT = {"msec": "e-3", "hh:mm:ss.ms": "", "ss.msec": ""}  # the best is last
FILE_HEADINGS = ("File", "File Path")
MAX_HEADER_OFFSET = 10_000


def is_elan_text(text: str) -> bool:
    """Return whether `text` has ELAN's time headings."""
    return bool(HEADER.search(text[:MAX_HEADER_OFFSET]))


def read_elan_text(text: str, audio: Path | None) -> Annotations:
    """Parse `text`, for which `is_elan_text` is true. See `convert_rows` for `audio`."""
    separator = next(HEADER.finditer(text))[1]
    # ELAN does not escape quotation marks in tab-delimited text.
    quote = None if separator == "\t" else '"'
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, quotechar=quote)
    records = enumerate(([cell.strip().strip('"') for cell in row] for row in reader), start=1)
    try:
        headings = next((cells for _, cells in records if any(map(TIME_HEADING.match, cells))), [])
        time_columns = _find_time_columns(headings)
        rows = [
            row
            for number, cells in records
            if cells != headings
            for row in _split_row(number, dict(zip(headings, cells, strict=False)), time_columns)
        ]
    except csv.Error as error:
        raise InputError(f"row {reader.line_num}: {error}") from None
    return convert_rows(rows, audio)


def _find_time_columns(headings: list[str]) -> dict[str, tuple[str, str]]:
    """Return the heading of each time column, and the exponent that converts it to seconds."""
    columns = {
        name: (heading, exponent)
        for time_format, exponent in EXPONENT_BY_FORMAT.items()
        for prefix, name in TIME_COLUMNS.items()
        if (heading := f"{prefix} - {time_format}") in headings
    }
    if "start" not in columns or len(columns) < 2:
        raise InputError("export the begin and end times from ELAN in the ss.msec format")
    return columns


def _split_row(
    number: int, cells: dict[str, str], time_columns: dict[str, tuple[str, str]]
) -> list[Row]:
    """Return one row for each tier that has an annotation in `cells`."""
    shared = {name: cells.get(h, "") + exponent for name, (h, exponent) in time_columns.items()}
    shared["file"] = cells.get("File Path") or cells.get("File", "")
    return [
        Row(number, shared | {"tier": heading, "label": text})
        for heading, text in cells.items()
        if text and heading not in FILE_HEADINGS and not TIME_HEADING.match(heading)
    ]
