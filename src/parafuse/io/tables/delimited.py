"""Parsing CSV and other delimited text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress

from parafuse.errors import InputError

SEPARATORS = ",;\t|"


def parse_records(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    """Yield the cells of each record in `text`. With `strict`, unbalanced quotes are an error."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
    row_number = 1
    try:
        for cells in reader:
            yield cells
            row_number += 1
    except csv.Error as error:
        raise InputError(f"row {row_number}: the quotes do not match ({error})") from None


def parse_table(text: str, separator: str) -> Iterator[list[str]]:
    """Return the records of `text`, with strict quoting unless it is TSV without any quoting.

    Many programs write TSV in which a quote is an ordinary character, as in a transcript. That is
    the case if all lines have the same number of tabs, and some line's quotes do not match.
    """
    if separator == "\t" and '"' in text:
        lines = [line.rstrip("\r\n") for line in io.StringIO(text, newline="")]
        if len({line.count("\t") for line in lines if line}) == 1:
            with suppress(InputError):
                if len(records := list(parse_records(text, "\t", strict=True))) == len(lines):
                    return iter(records)
            return (line.split("\t") for line in lines)
    return parse_records(text, separator, strict=True)
