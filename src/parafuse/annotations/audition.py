"""Adobe Audition's marker export: Name, Start, Duration, Time Format, Type and Description."""

import re
from functools import partial
from pathlib import Path

from parafuse.annotations.labels import Annotations, Label, Tier
from parafuse.errors import InputError
from parafuse.io.tables import Columns, Row, read_table
from parafuse.io.timestamps import parse_seconds

COLUMNS = Columns(
    ("name", "start", "duration"),
    {"format": "time format", "name": "label", "description": "description"},
)
HEADER = re.compile(r"(^|[\t,;])\W?Time[ _]Format\W?([\t,;]|$)", re.IGNORECASE | re.MULTILINE)
DEFAULT_NAME = re.compile(r"(Marker \d+)?")
SAMPLES_FORMAT = re.compile(r"([1-9]\d{3,5}) Hz")
FRAMES_FORMAT = re.compile(r"([1-9]\d{0,2}) fps")  # fractional and drop-frame rates are rejected
FRAMES_TIME = re.compile(r"(\d+:\d\d:\d\d):(\d{1,3})")


def is_audition(text: str) -> bool:
    """Return whether `text` has Audition's Time Format heading."""
    return bool(HEADER.search(text[:1000]))


def read_audition(path: Path, encoding: str) -> Annotations:
    """Read the markers at `path`. The label is the name, or the description of a `Marker 01`."""
    labels = []
    for row in read_table(path, COLUMNS, encoding):
        is_unnamed = DEFAULT_NAME.fullmatch(row["name"])
        text = (is_unnamed and row["description"]) or row["name"]
        labels.append(Label(text, f"row {row.number}", partial(_parse_span, row)))
    return Annotations([Tier(None, labels)])


def _parse_span(row: Row) -> tuple[float, float]:
    start = _parse_time(row, "start")
    return start, round(start + _parse_time(row, "duration"), 9)


def _parse_time(row: Row, column: str) -> float:
    text, time_format = row[column], row["format"]
    if time_format.lower() == "decimal":
        return parse_seconds(text, column)
    if sample_rate := SAMPLES_FORMAT.fullmatch(time_format):
        return parse_seconds(text, column) / int(sample_rate[1])
    if (frame_rate := FRAMES_FORMAT.fullmatch(time_format)) and (
        time := FRAMES_TIME.fullmatch(text)
    ):
        return parse_seconds(time[1], column) + int(time[2]) / int(frame_rate[1])
    raise InputError(
        f"{column} is {text[:40]!r} in the time format {time_format[:40]!r}; set Audition's time "
        "display to Decimal, and export the markers again"
    )
