"""Matching a table's headings to the columns that a reader expects."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

from parafuse.errors import InputError, format_names
from parafuse.samples import normalize_name

TIME_COLUMNS = ("start", "end", "duration")
MAX_HEADING_LENGTH = 100


class TimeUnit(IntEnum):
    """The unit that a heading names, in order of preference."""

    SECONDS = 0
    MILLISECONDS = 1
    OTHER = 2


UNIT_SUFFIXES = {
    TimeUnit.SECONDS: re.compile(r" (in )?(s|secs?|seconds?|ss msec|(hh )?mm ss( ms)?|秒)$"),
    TimeUnit.MILLISECONDS: re.compile(r" (in )?(ms|msecs?|millis|milliseconds?|毫秒)$"),
    TimeUnit.OTHER: re.compile(r" (in )?(mins?|minutes?|samples?|frames?|pal|ntsc)$"),
}


@dataclass(frozen=True)
class Columns:
    """The columns that a reader expects.

    Attributes:
        required: Column names. `end|duration` requires either of the two.
        synonyms: For each column, its other headings, separated by commas.
    """

    required: Sequence[str]
    synonyms: Mapping[str, str] = field(default_factory=dict)

    def find_missing(self, headings: Sequence[str]) -> list[str]:
        """Return the required columns that none of `headings` names."""
        present = self.find_candidates(headings).keys()
        alternatives = (names.split("|") for names in self.required)
        return [names[0] for names in alternatives if present.isdisjoint(names)]

    def find_candidates(self, headings: Sequence[str]) -> dict[str, list[int]]:
        """Return, for each column that is present, the indexes of its best-matching `headings`.

        Seconds take precedence over other units, and a column's own name over its synonyms. Of
        one time in several notations, as ELAN exports it, the first is returned.
        """
        matches = defaultdict(list)
        for index, heading in enumerate(headings):
            words, unit = split_heading(heading)
            column = self._columns_by_spelling.get(spelling := words.replace(" ", ""))
            if column and (unit == TimeUnit.SECONDS or column in TIME_COLUMNS):
                matches[column].append(((unit, spelling != column), spelling, index))
        candidates = {}
        for column, ranked in matches.items():
            best_rank = min(rank for rank, _, _ in ranked)
            best = {index: spelling for rank, spelling, index in ranked if rank == best_rank}
            is_one_time = column in TIME_COLUMNS and len(set(best.values())) == 1
            are_distinct = len({normalize_name(headings[index]) for index in best}) == len(best)
            candidates[column] = list(best)[: 1 if is_one_time and are_distinct else None]
        return candidates

    def resolve(self, headings: Sequence[str]) -> list[str]:
        """Return the column of each heading. A heading that names none is returned in lower case.

        Raises:
            InputError: A required column is missing, a column has several headings, or times
                are not in seconds.
        """
        candidates = self.find_candidates(headings)
        names = [heading.lower() for heading in headings]
        for column, (index, *other_indexes) in candidates.items():
            if other_indexes:
                duplicates = ", ".join(headings[index] for index in candidates[column])
                raise InputError(f"more than one column may be the {column}: {duplicates}")
            if split_heading(headings[index])[1] == TimeUnit.SECONDS:
                names[index] = column
            elif column != "duration" or "end" not in candidates:
                raise make_unit_error(headings[index])
        if missing := self.find_missing(headings):
            required = ", ".join(names.split("|")[0] for names in self.required)
            raise InputError(
                f"no {' or '.join(missing)} column; the header must name {required}, "
                f"and it has {format_headings(headings)}"
            )
        return names

    @cached_property
    def _columns_by_spelling(self) -> dict[str, str]:
        names = [*self.synonyms, *"|".join(self.required).split("|")]
        return {
            spelling.replace(" ", ""): name
            for name in names
            for spelling in [name, *self.synonyms.get(name, name).split(",")]
            if spelling
        }


def split_heading(heading: str) -> tuple[str, TimeUnit]:
    """Return the lower-case words of `heading` without a trailing time unit, and that unit.

    `StartTime (ms)` gives `start time` and milliseconds. The default unit is seconds.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:MAX_HEADING_LENGTH])
    words = re.sub(r"[\W_]+", " ", normalize_name(spaced)).strip()
    for unit, suffix in UNIT_SUFFIXES.items():
        if match := suffix.search(words):
            return words[: match.start()], unit
    return words, TimeUnit.SECONDS


def format_headings(headings: Sequence[str]) -> str:
    """Quote and join `headings` for an error message."""
    return format_names((repr(heading[:30]) for heading in headings), max_count=20)


def make_unit_error(heading: str) -> InputError:
    """Return the error for a time column whose `heading` names an unsupported unit."""
    return InputError(f"the column {heading!r} is in other units; times must be seconds")
