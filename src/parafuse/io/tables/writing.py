"""Writing CSV in which a spreadsheet evaluates no text as a formula."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, rows: Iterable[Iterable[str | float]]) -> None:
    """Write `format_csv(rows)` to `path` as UTF-8."""
    path.write_text(format_csv(rows), encoding="utf-8", newline="")


def format_csv(rows: Iterable[Iterable[str | float]]) -> str:
    """Return `rows` as CSV, with an apostrophe before each text that starts like a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue()


def _escape_formula(cell: str | float) -> str | float:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else cell
