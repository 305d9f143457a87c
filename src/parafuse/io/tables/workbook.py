"""Reading the cells of an Excel workbook as text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parafuse.errors import InputError
from parafuse.io.text import MAX_TEXT_BYTES, check_size, read_bytes

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_CELLS = 20_000_000
MIN_CELLS_PER_ROW = 10  # what an empty row counts toward MAX_CELLS
ZERO_PADDED_FORMAT = re.compile(r"0{2,20}")
# openpyxl's streaming mode does not report merged ranges, and its other mode expands them all.
MERGED_RANGE = re.compile(rb"""[<:]mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]+(\d{1,7})""")


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the records of each visible sheet, by title. A merged cell applies to all its rows.

    Raises:
        InputError: The file is not a workbook, or is larger than the limits.
    """
    # Slow to import. With defusedxml installed, openpyxl expands no XML entity.
    from openpyxl.reader.excel import ExcelReader

    content = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), MAX_TEXT_BYTES)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # unsupported styles
            reader = ExcelReader(content, read_only=True, data_only=True)
            reader.read()
            members = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            return {
                sheet.title: _fill_merged_cells(
                    list(_iterate_records(sheet)), reader.archive.read(members[sheet.title])
                )
                for sheet in reader.wb.worksheets
                if sheet.sheet_state == "visible"
            }
    except InputError:
        raise
    except Exception:  # the XML and zip parsers raise many exception types for a damaged file
        raise InputError("not an xlsx workbook, or a damaged one, or one with a password") from None


def check_cell_count(cell_count: int) -> None:
    """Raise `InputError` if `cell_count` exceeds `MAX_CELLS`."""
    if cell_count > MAX_CELLS:
        raise InputError(f"too large: the limit is {MAX_CELLS:,} cells a table")


def _iterate_records(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs declare too few rows
    cell_count = 0
    for row in sheet.iter_rows():
        check_cell_count(cell_count := cell_count + max(len(row), MIN_CELLS_PER_ROW))
        yield [_format_cell(cell) for cell in row]


def _fill_merged_cells(records: list[list[str]], sheet_xml: bytes) -> list[list[str]]:
    """Copy each merged range's value down its first column, into the non-empty `records`."""
    from openpyxl.utils import column_index_from_string

    has_cells, cell_count = [any(cells) for cells in records], 0
    for match in MERGED_RANGE.finditer(sheet_xml):
        column = column_index_from_string(match[1].decode()) - 1
        first, stop = int(match[2]) - 1, min(int(match[3]), len(records))
        if not 0 <= first < stop or column >= len(records[first]):
            continue
        for index in range(first + 1, stop):
            padding = [""] * (column + 1 - len(records[index]))
            check_cell_count(cell_count := cell_count + 1 + len(padding))
            if has_cells[index]:
                records[index] += padding
                records[index][column] = records[first][column]
    return records


def _format_cell(cell: Any) -> str:
    """Format an integer as the sheet displays it: 3 in the number format `00` is `03`."""
    value = cell.value
    if type(value) in (int, float) and value == int(value):
        width = len(cell.number_format) if ZERO_PADDED_FORMAT.fullmatch(cell.number_format) else 1
        return f"{int(value):0{width}d}"
    return "" if value is None else str(value)
