"""Interpreting a manifest's channel column, which tools number from 0 or from 1."""

import re
from collections.abc import Mapping
from pathlib import Path

import av

from parafuse.errors import InputError
from parafuse.io.audio_files import OPEN_OPTIONS

CHANNELS_BY_NAME = {
    "left": 0, "l": 0, "a": 0, "right": 1, "r": 1, "b": 1,
    "": None, "mono": None, "stereo": None, "mix": None, "both": None, "average": None,
}  # fmt: skip
CHANNEL_NUMBER = re.compile(r"([0-9]{1,2})(\.0)?")


def is_channel_value(cell: str) -> bool:
    """Return whether `cell` selects a channel by its number or name."""
    return _parse_number(cell) is not None or CHANNELS_BY_NAME.get(cell.lower()) is not None


def detect_first_channel(cells_by_file: Mapping[Path, set[str]], is_mapped: bool) -> int | None:
    """Return the number, 0 or 1, that a channel column gives the first channel.

    Args:
        cells_by_file: The column's cells for each audio file.
        is_mapped: Whether the column map names the column. It is then known to be no channel
            count, and is numbered from 0 unless that exceeds a file's channels.

    Returns:
        None if the files do not decide it, or if the column may be their channel count.
    """
    numbers_by_file = {
        path: numbers
        for path, cells in cells_by_file.items()
        if (numbers := {n for n in map(_parse_number, cells) if n is not None})
    }
    if not numbers_by_file or any(0 in numbers for numbers in numbers_by_file.values()):
        return 0
    files = [
        (numbers, count)
        for path, numbers in numbers_by_file.items()
        if (count := count_channels(path))
    ]
    if all(count == 1 for _, count in files):
        return 1
    if not is_mapped and all(numbers == {count} for numbers, count in files):
        return None
    if any(count in numbers for numbers, count in files):
        return 1
    return 0 if is_mapped else None


def parse_channel(cell: str, first_channel: int) -> int | None:
    """Return the 0-based channel that `cell` selects, or None for the mix of all channels."""
    if (number := _parse_number(cell)) is not None:
        return number - first_channel
    if cell.lower() not in CHANNELS_BY_NAME:
        raise InputError(f"channel is {cell[:40]!r}, not a number, left or right")
    return CHANNELS_BY_NAME[cell.lower()]


def count_channels(path: Path) -> int:
    """Return the channel count of the first audio stream in `path`, or 0 if there is none."""
    try:
        if not path.is_file():
            return 0
        with av.open(f"file:{path}", options=OPEN_OPTIONS) as container:
            stream = next(iter(container.streams.audio), None)
            return stream.codec_context.channels if stream and stream.codec_context else 0
    except av.FFmpegError, OSError, ValueError:
        return 0


def _parse_number(cell: str) -> int | None:
    return int(match[1]) if (match := CHANNEL_NUMBER.fullmatch(cell)) else None
