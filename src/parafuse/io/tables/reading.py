"""Locating a table's header, and reading the rows below it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from parafuse.errors import InputError, format_names, prefix_errors
from parafuse.io.tables.columns import Columns
from parafuse.io.tables.delimited import SEPARATORS, parse_records, parse_table
from parafuse.io.tables.workbook import WORKBOOK_SUFFIXES, read_sheets
from parafuse.io.text import read_text
from parafuse.io.timestamps import parse_seconds
from parafuse.samples import INVISIBLE

MAX_ROWS = 1_100_000  # slightly more than a spreadsheet holds
MAX_HEADER_ROW = 30
MAX_HEADER_OFFSET = 100_000  # characters
UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".pkl", ".arrow", ".feather", ".mat")
ARCHIVE_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz", ".7z")
FORMULA_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)")
TEXT_FORMULA = re.compile(r'="([^"]*)"')  # exports use it so that Excel keeps leading zeros

Records = Iterable[list[str]]


@dataclass(frozen=True)
class Row:
    """A table's row, as text by column name. `number` is 1-based, from the top of the file."""

    number: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def parse_seconds(self, column: str) -> float:
        """Parse the time in `column`, in seconds."""
        return parse_seconds(self[column], column)

    def parse_end(self, start: float) -> float:
        """Return the `end` column in seconds, or `start` plus `duration` if there is no `end`."""
        if "end" in self.cells or "duration" not in self.cells:
            return self.parse_seconds("end")
        return round(start + self.parse_seconds("duration"), 9)

    def check_formula_errors(self) -> None:
        """Raise `InputError` if a cell is a spreadsheet's error value, such as `#REF!`."""
        for column, cell in self.cells.items():
            if FORMULA_ERROR.fullmatch(cell):
                raise InputError(f"{column} is {cell}, which is a spreadsheet's error")


@dataclass(frozen=True)
class Table:
    """A table whose headings are not yet matched to columns.

    Attributes:
        headings: The header's cells.
        records: The cells of each non-empty row, by 1-based row number. A record may have fewer
            or more cells than there are headings.
        header_number: The header's row number; 0 if the format has no header row.
        base_directory: The directory that relative paths start from, if the table declares one.
    """

    headings: list[str]
    records: dict[int, list[str]]
    header_number: int = 0
    base_directory: Path | None = None

    def get_cells(self, index: int) -> list[str]:
        """Return the cell of each record under the heading at `index`."""
        return [cells[index] if index < len(cells) else "" for cells in self.records.values()]


class _Header(NamedTuple):
    missing_count: int
    row_number: int
    headings: list[str]


def read_table(path: Path, columns: Columns, encoding: str) -> list[Row]:
    """Return the rows below the header of a delimited file or a workbook. Cells stay text.

    Raises:
        InputError: The file is unreadable, or lacks one of the required `columns`.
    """
    table = load_table(path, columns, encoding)
    with prefix_errors(f"row {table.header_number}"):
        names = columns.resolve(table.headings)
    records = table.records.items()
    return [Row(number, dict(zip(names, cells, strict=False))) for number, cells in records]


def load_table(path: Path, columns: Columns, encoding: str) -> Table:
    """Load a delimited file or a workbook. Its header is the row with the most required `columns`.

    Raises:
        InputError: The file is unreadable, empty, or larger than the limits.
    """
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path.suffix} files cannot be read; save the table as xlsx or CSV")
    if path.suffix.lower() in ARCHIVE_SUFFIXES:
        raise InputError(f"{path.suffix} files cannot be read; unpack the file first")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _load_workbook(path, columns)
    return _parse_delimited(read_text(path, encoding), columns)


def check_row_count(row_count: int) -> None:
    """Raise `InputError` if `row_count` exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise InputError(f"too many rows: the limit is {MAX_ROWS:,}")


def split_lines(text: str) -> list[str]:
    """Split `text` at LF, CRLF and CR only, after checking the line count against `MAX_ROWS`."""
    check_row_count(_count_lines(text))
    return re.split(r"\r\n?|\n", text)


def strip_cell(cell: str) -> str:
    """Return `cell` without surrounding whitespace and zero-width characters."""
    return cell.strip().strip(INVISIBLE).strip()


def _count_lines(text: str) -> int:
    return max(text.count("\n"), text.count("\r"))


def _parse_delimited(text: str, columns: Columns) -> Table:
    check_row_count(_count_lines(text))
    prefix = text[:MAX_HEADER_OFFSET]
    separator, header = _select_header(
        {separator: parse_records(prefix, separator, strict=False) for separator in SEPARATORS},
        columns,
    )
    table = _collect_records(parse_table(text, separator), header)
    if len(columns.required) > header.missing_count:  # otherwise the header itself is the error
        for number, cells in table.records.items():
            if any(cells[len(table.headings) :]):
                advice = f"put quotes around a value that holds {separator!r}"
                if all(len(row) == len(table.headings) + 1 for row in table.records.values()):
                    advice += ", or add a heading for the row names (in R, col.names=NA)"
                raise InputError(f"row {number}: more cells than the header has; {advice}")
    return table


def _load_workbook(path: Path, columns: Columns) -> Table:
    sheets = read_sheets(path)
    title, header = _select_header(dict(sheets), columns)
    titles = [
        other_title
        for other_title, records in sheets.items()
        if any(h.missing_count == header.missing_count for h in _list_headers(records, columns))
    ]
    if len(titles) > 1 and header.missing_count < len(columns.required):
        raise InputError(f"more than one sheet has the columns: {format_names(titles)}; keep one")
    return _collect_records(sheets[title], header)


def _list_headers(records: Records, columns: Columns) -> list[_Header]:
    rows = enumerate(map(_clean_cells, islice(records, MAX_HEADER_ROW)), start=1)
    return [_Header(len(columns.find_missing(cells)), n, cells) for n, cells in rows if any(cells)]


def _select_header(records_by_key: dict[str, Records], columns: Columns) -> tuple[str, _Header]:
    """Return the first row with the most required `columns`, and its separator or sheet title."""
    headers = [
        (key, header)
        for key, records in records_by_key.items()
        for header in _list_headers(records, columns)
    ]
    if not headers:
        raise InputError("the file is empty")
    return min(headers, key=lambda pair: (*pair[1][:2], -len(pair[1].headings)))


def _collect_records(records: Records, header: _Header) -> Table:
    """Skip empty rows, and the repeated headers of concatenated files."""
    rows = enumerate(map(_clean_cells, records), start=1)
    body = {
        number: cells
        for number, cells in rows
        if number > header.row_number and any(cells) and cells != header.headings
    }
    return Table(header.headings, body, header.row_number)


def _clean_cells(cells: list[str]) -> list[str]:
    return [cell[2:-1] if TEXT_FORMULA.fullmatch(cell) else cell for cell in map(strip_cell, cells)]
