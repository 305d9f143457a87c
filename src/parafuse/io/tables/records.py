"""Tables that are stored as one mapping a row: JSON, JSON Lines, and records in memory."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from parafuse.errors import InputError
from parafuse.io.tables.reading import Table, check_row_count, split_lines, strip_cell
from parafuse.io.tables.workbook import check_cell_count
from parafuse.io.text import MAX_TEXT_BYTES, check_size, read_text

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
BASE_DIRECTORY_KEY = "base_directory"
MAX_NESTING_DEPTH = 5  # deeper objects stay JSON text
MAX_LIST_LENGTH = 1000  # longer lists are signals or embeddings, and are not kept

NumberedRecords = Iterable[tuple[int, Mapping[Any, object]]]


def load_json_table(path: Path, encoding: str) -> Table:
    """Load JSON Lines, an array of objects, or an object with one object a row or a column.

    The keys of an object with one object a row become the `id` column. Row numbers are line
    numbers in JSON Lines, and otherwise count the records from 1.

    Raises:
        InputError: The file is not JSON of one of these shapes, or is larger than the limits.
    """
    text = read_text(path, encoding)
    if not text.strip():
        raise InputError("the file is empty")
    try:
        return _parse_json_table(text, path)
    except ValueError, RecursionError:
        raise InputError("the JSON is nested too deeply, or a number is too long") from None


def _parse_json_table(text: str, path: Path) -> Table:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise InputError(f"line {error.lineno}: not JSON ({error.msg})") from None
        return build_table(_parse_json_lines(text))
    is_one_line = path.suffix.lower() != ".json" and isinstance(document, dict)
    table = build_table(enumerate([document] if is_one_line else _list_records(document), start=1))
    if isinstance(document, dict) and isinstance(base := document.get(BASE_DIRECTORY_KEY), str):
        return replace(table, base_directory=path.parent.absolute() / base)
    return table


def build_table(records: NumberedRecords) -> Table:
    """Convert `records` to a table of text. A nested key gets a heading such as `audio.path`.

    Raises:
        InputError: A record is not a mapping, or the table is larger than the limits.
    """
    indexes: dict[str, int] = {}
    rows: dict[int, list[str]] = {}
    character_count = 0
    for number, record in records:
        if not isinstance(record, Mapping):
            raise InputError(f"row {number}: expected an object, got {str(record)[:40]!r}")
        cells = dict(_flatten_record(record))
        for heading in cells:
            if heading not in indexes:
                indexes[heading] = len(indexes)
                character_count += len(heading)
        check_row_count(len(rows) + 1)
        check_cell_count((len(rows) + 1) * len(indexes))
        character_count += sum(map(len, cells.values()))
        check_size(character_count, MAX_TEXT_BYTES)
        if any(cells.values()):
            rows[number] = [cells.get(heading, "") for heading in indexes]
    return Table(list(indexes), rows)


def format_cell(value: object) -> str:
    """Return `value` as a cell's text: empty if missing, in seconds if it is a timedelta."""
    match value:
        case str():
            return strip_cell(value)
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer():  # pandas stores integers with gaps as floats
            return str(int(value))
        case timedelta():
            return format_cell(value.total_seconds())
        case bytes():
            return f"[{len(value)} bytes]"
        case list() | tuple() if len(value) > MAX_LIST_LENGTH:
            return f"[{len(value)} values]"
        case list() | tuple() if len(value) == 1 and isinstance(value[0], str | int):
            return format_cell(value[0])
        case list() | tuple() | dict():
            return json.dumps(value, ensure_ascii=False, default=str) if value else ""
    return strip_cell(str(value))


def _flatten_record(
    record: Mapping[Any, object], prefix: str = "", depth: int = 1
) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        heading = prefix + strip_cell(str(key))
        if isinstance(value, Mapping) and depth < MAX_NESTING_DEPTH and len(heading) < 100:
            yield from _flatten_record(value, f"{heading}.", depth + 1)
        else:
            yield heading, format_cell(value)


def _parse_json_lines(text: str) -> NumberedRecords:
    for number, line in enumerate(split_lines(text), start=1):
        if line.strip():
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                raise InputError(f"line {number}: not JSON ({error.msg})") from None
            yield number, record


def _list_records(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise InputError(f"expected a JSON array or object, got {str(document)[:40]!r}")
    values = list(document.values())
    if values and all(isinstance(value, dict) for value in values):
        if all(key.isdecimal() for value in values for key in value):  # DataFrame.to_json()
            check_cell_count(len(values[0]) * len(values))
            return [{name: cells.get(key) for name, cells in document.items()} for key in values[0]]
        return [{"key" if "id" in row else "id": key} | row for key, row in document.items()]
    arrays = {key: value for key, value in document.items() if isinstance(value, list)}
    if {"columns", "data"} <= arrays.keys():  # DataFrame.to_json(orient="split")
        headings = list(map(str, arrays["columns"]))
        rows = arrays["data"]
        return [dict(zip(headings, r, strict=False)) if isinstance(r, list) else r for r in rows]
    tables = {key: rows for key, rows in arrays.items() if rows and isinstance(rows[0], dict)}
    if len(tables) == 1:  # {"version": 1, "data": [...]}
        return next(iter(tables.values()))
    if tables:  # {"train": [...], "test": [...]}
        return [
            {"split": key} | row if isinstance(row, dict) else row
            for key, rows in tables.items()
            for row in rows
        ]
    if len(arrays) == len(values) and len({len(cells) for cells in values}) == 1:
        return [dict(zip(arrays, cells, strict=True)) for cells in zip(*values, strict=True)]
    return [document]
