"""Reading a Kaldi data directory as a manifest table."""

import re
import shlex
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from parafuse.errors import ErrorCollector, InputError, format_names, prefix_errors
from parafuse.io.tables import Table
from parafuse.io.tables.reading import split_lines
from parafuse.io.tables.records import build_table
from parafuse.io.text import read_text

RECORDINGS_FILE = "wav.scp"
ARCHIVE_OFFSET = re.compile(r".*\.ark:\d+")
OUTPUT_ARGUMENTS = ("-", "pipe:", "pipe:1")
# For each decoder, the options that change only the format of its output, with and without a value.
FORMAT_OPTIONS = {
    "cat": ("", ""),
    "ffmpeg": ("-f -ar -ac -acodec -c:a -ab -loglevel -v", "-i -y -vn -nostdin -hide_banner"),
    "flac": ("", "-c -d -s -cd -dc -cds -dcs --stdout --decode --silent"),
    "sox": ("-t -r -b -e -c --type --rate --bits --encoding --channels rate", "-q -G -R -D"),
    "sph2pipe": ("-f", "-p"),
}
CHANNEL_OPTIONS = {"sph2pipe": "-c", "sox": "remix"}
CHANNEL_NAMES = {"1": "left", "2": "right", "A": "left", "B": "right"}


class _Entry(NamedTuple):
    line_number: int
    value: str


def load_kaldi_table(directory: Path, encoding: str, errors: ErrorCollector) -> tuple[Table, Path]:
    """Return a table with a row for each utterance, and the file whose lines number its rows.

    The columns come from `wav.scp`, `segments`, `text`, and each `utt2NAME` and `spk2NAME`. An
    utterance whose entries are invalid is added to `errors` and left out.

    Raises:
        InputError: A file is unreadable, has a key twice, or `utt2spk` has unknown utterances.
    """
    recordings = _read_entries(directory / RECORDINGS_FILE, encoding)
    has_segments = (directory / "segments").exists()
    origin = directory / ("segments" if has_segments else RECORDINGS_FILE)
    utterances = _read_entries(origin, encoding) if has_segments else recordings
    by_utterance = _read_attributes(directory, ("utt2*", "text"), encoding)
    by_speaker = _read_attributes(directory, ("spk2*",), encoding)
    speakers = by_utterance.get("spk", {})
    if unknown := speakers.keys() - utterances.keys():
        names = format_names(unknown, 3)
        raise InputError(f"{directory / 'utt2spk'}: {origin.name} has no line for {names}")
    if all(key == speaker for key, speaker in speakers.items()):  # Kaldi's unknown speakers
        by_utterance.pop("spk", None)
    sides = _read_sides(directory, recordings, encoding)
    records = []
    for key, (line_number, value) in utterances.items():
        with errors.collect(f"{origin}: row {line_number}"):
            recording, segment = _parse_segment(value) if has_segments else (key, {})
            if recording not in recordings:
                raise InputError(f"{RECORDINGS_FILE} has no recording {recording}")
            path, channel = _parse_recording(recordings[recording].value)
            record = {"id": key, "path": path, "channel": channel or sides.get(recording, "")}
            record |= {name: values.get(key, "") for name, values in by_utterance.items()}
            speaker = speakers.get(key, "")
            record |= {name: values.get(speaker, "") for name, values in by_speaker.items()}
            records.append((line_number, {k: v for k, v in (record | segment).items() if v}))
    with prefix_errors(str(origin)):
        return build_table(records), origin


def _read_entries(path: Path, encoding: str) -> dict[str, _Entry]:
    """Return the rest of each line in `path`, by the line's first field."""
    entries = {}
    with prefix_errors(str(path)):
        for line_number, line in enumerate(split_lines(read_text(path, encoding)), start=1):
            if fields := line.split(maxsplit=1):
                if fields[0] in entries:
                    raise InputError(f"line {line_number}: {fields[0]} is listed twice")
                entries[fields[0]] = _Entry(line_number, "".join(fields[1:]).strip())
    return entries


def _read_attributes(
    directory: Path, patterns: tuple[str, ...], encoding: str
) -> dict[str, dict[str, str]]:
    """Return the values of each file that matches `patterns`, by the NAME in `utt2NAME`."""
    return {
        path.name.split("2", 1)[-1]: {
            key: entry.value for key, entry in _read_entries(path, encoding).items()
        }
        for pattern in patterns
        for path in sorted(directory.glob(pattern))
        if path.name != "spk2utt" and not path.suffix and path.is_file()
    }


def _read_sides(directory: Path, recordings: dict[str, _Entry], encoding: str) -> dict[str, str]:
    """Return the channel of each recording that shares its `wav.scp` entry with another."""
    if not (path := directory / "reco2file_and_channel").exists():
        return {}
    counts = Counter(entry.value for entry in recordings.values())
    return {
        key: CHANNEL_NAMES.get(entry.value[-1:], "")
        for key, entry in _read_entries(path, encoding).items()
        if key in recordings and counts[recordings[key].value] > 1
    }


def _parse_segment(value: str) -> tuple[str, dict[str, str]]:
    recording, *fields = value.split() or [""]
    if len(fields) not in (2, 3):
        raise InputError("expected UTTERANCE RECORDING START END")
    segment = dict(zip(("start", "end", "channel"), fields, strict=False))
    if "channel" in segment:  # numbered from 0, unlike the decoders' options
        segment["channel"] = {"0": "left", "1": "right"}.get(fields[2], fields[2])
    return recording, segment


def _parse_recording(value: str) -> tuple[str, str]:
    """Return the audio file and the channel of a `wav.scp` entry. A command is never executed."""
    if ARCHIVE_OFFSET.fullmatch(value):
        raise InputError(f"{value} is an offset into a Kaldi archive; list audio files instead")
    if not value.endswith("|"):
        return value, ""
    try:
        program, *arguments = shlex.split(value[:10_000].removesuffix("|"))
    except ValueError:
        program, arguments = "", []
    program = PurePosixPath(program).name
    valued_options, flags = map(str.split, FORMAT_OPTIONS.get(program, ("", "")))
    operands, channel, tokens = [], "", iter(arguments)
    for token in tokens:
        if token == CHANNEL_OPTIONS.get(program):
            channel = CHANNEL_NAMES.get(next(tokens, ""), "")
            operands += [] if channel else [token]
        elif token in valued_options:
            next(tokens, None)
        elif token not in (*flags, *OUTPUT_ARGUMENTS):
            operands.append(token)
    if program not in FORMAT_OPTIONS or len(operands) != 1:
        raise InputError(
            f"commands in {RECORDINGS_FILE} are never executed, and this one does more than decode "
            f"a file: {value[:200]}. Save its output as a file, and list that instead"
        )
    return operands[0], channel
