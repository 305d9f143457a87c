"""NIST's line formats, RTTM and CTM. Both give a file, a channel, an onset and a duration."""

import re
from collections.abc import Iterator
from functools import partial

from parafuse.annotations.labels import Annotations, Label, Tier
from parafuse.annotations.vocabulary import is_marked
from parafuse.errors import InputError
from parafuse.io.timestamps import parse_seconds

RTTM_TYPES = (
    "SPEAKER", "NON-LEX", "NON-SPEECH", "LEXEME", "SPKR-INFO", "SEGMENT", "NOSCORE",
    "NO_RT_METADATA", "FILLER", "EDIT", "IP", "SU", "CB", "A/P",
)  # fmt: skip
RTTM_LINE = re.compile(rf"^(?:{'|'.join(RTTM_TYPES)})[ \t]++[^\r\n]*<NA>", re.MULTILINE)
RTTM_FIELD_COUNT = 8  # the confidence and the lookahead time are optional
CTM_FIELD_COUNT = 5
PLACEHOLDERS = ("<NA>", "waveform")  # pyannote's file ids for audio in memory


def is_rttm(text: str) -> bool:
    """Return whether one of the first lines of `text` is an RTTM record."""
    return bool(RTTM_LINE.search(text[:1000]))


def read_rttm(text: str) -> Annotations:
    """Parse `text`. Labels are sound subtypes, speaker names, and marked words (`[laugh]`)."""
    labels, file_keys = [], set()
    for location, fields in _iterate_records(text, RTTM_FIELD_COUNT):
        record_type, *span_fields, word, subtype, speaker = fields[:RTTM_FIELD_COUNT]
        if record_type not in RTTM_TYPES:
            raise InputError(f"{location}: {record_type[:40]!r} is not a type of RTTM record")
        if record_type == "SPEAKER":
            label_text = speaker
        elif record_type in ("NON-LEX", "NON-SPEECH"):
            label_text = word if subtype in ("<NA>", "other") and word != "<NA>" else subtype
        else:
            label_text = word if record_type == "LEXEME" and is_marked(word) else ""
        label = _create_label(label_text, location, *span_fields)
        file_keys.add(label.file_key)
        if label_text:
            labels.append(label)
    return _create_annotations(Tier(None, labels), file_keys)


def read_ctm(text: str) -> Annotations:
    """Parse `text` as a transcript tier named `words`."""
    labels = [
        _create_label(fields[4], location, *fields[:4])
        for location, fields in _iterate_records(text, CTM_FIELD_COUNT)
    ]
    return _create_annotations(Tier("words", labels), {label.file_key for label in labels})


def _iterate_records(text: str, min_field_count: int) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(text.splitlines(), start=1):
        if (fields := line.split()) and not fields[0].startswith((";", "#")):
            if len(fields) < min_field_count:
                raise InputError(
                    f"line {number}: it has {len(fields)} fields, and needs {min_field_count}"
                )
            yield f"line {number}", fields


def _create_label(text: str, location: str, *span_fields: str) -> Label:
    file_key, channel, onset, duration = span_fields
    file_key, channel = ("" if value in PLACEHOLDERS else value for value in (file_key, channel))
    return Label(text, location, partial(_parse_span, onset, duration), file_key, channel)


def _create_annotations(tier: Tier, file_keys: set[str]) -> Annotations:
    # NIST numbers channels from 1, but Kaldi's diarization scripts write 0.
    first_channel = 0 if any(label.channel == "0" for label in tier.labels) else 1
    return Annotations([tier], file_keys - {""}, first_channel=first_channel)


def _parse_span(onset: str, duration: str) -> tuple[float, float]:
    start = parse_seconds(onset, "the onset")
    return start, round(start + parse_seconds(duration, "the duration"), 9)
