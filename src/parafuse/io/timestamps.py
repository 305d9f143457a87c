"""Parsing times as people, annotation programs and pandas write them."""

import re
import unicodedata

from parafuse.errors import InputError

NUMBER = r"(?:[0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
SECONDS = re.compile(rf"([-+]?{NUMBER}) ?(?:s|secs?|seconds?)?")
# 1:30 does not match, since it may be minutes or hours; 0:01:30 and 1:30.0 are unambiguous.
CLOCK = re.compile(
    r"(?:(?:([0-9]{1,3}) days?\.? \+?)?([0-9]{1,3}):|(?=.*\.))"
    r"([0-9]{1,3}):([0-5][0-9](?:\.[0-9]+)?)"
)
ISO_DURATION = re.compile(
    rf"P(?:([0-9]{{1,3}})D)?T(?=.)(?:([0-9]{{1,3}})H)?(?:([0-9]{{1,5}})M)?(?:({NUMBER})S)?"
)
SECONDS_PER_UNIT = (86_400, 3600, 60, 1)
ROUNDING_ERROR = 1e-6  # seconds; Praat and aligners write 0 as -0 or -2.2e-16


def parse_seconds(text: str, name: str) -> float:
    """Return the non-negative time in `text`, in seconds.

    Accepted forms are `1.5`, `1,5`, `1.5 s`, `0:01.5`, `0:00:01`, `0 days 00:00:01.500000` and
    `PT1.5S`.

    Raises:
        InputError: `text` has another form. The message refers to the value as `name`.
    """
    if (seconds := try_parse_seconds(text)) is None:
        raise InputError(f"{name} is {text[:40]!r}, which is not a time in seconds")
    return seconds


def try_parse_seconds(text: str) -> float | None:
    """Return what `parse_seconds` returns for `text`, or None if it is not a time."""
    normalized = unicodedata.normalize("NFKC", text).replace(",", ".")  # full-width digits
    if number := SECONDS.fullmatch(normalized):
        return max(0.0, seconds) if (seconds := float(number[1])) > -ROUNDING_ERROR else None
    if clock := CLOCK.fullmatch(normalized) or ISO_DURATION.fullmatch(normalized):
        parts = zip(clock.groups(), SECONDS_PER_UNIT, strict=True)
        return round(sum(float(part or 0) * factor for part, factor in parts), 9)
    return None
