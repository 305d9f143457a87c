"""Reading labels from the names and paths of audio files."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import PurePosixPath

from parafuse.corpora.labels import are_emotion_names, find_emotion_words, find_split_name
from parafuse.errors import InputError, format_option
from parafuse.samples import normalize_name

LABEL_FIELDS = ("emotion", "speaker", "group", "fold", "split")
TOKEN = re.compile(
    r"\{(?P<field>[A-Za-z_]\w*)(?::(?P<width>[1-9]\d?))?\}|\[(?P<set>(?:\w-\w|\w)+)\]|\*\*/|\*+|.",
    re.DOTALL,
)
WILDCARDS = {"**/": "(?:[^/]+/)*?", "**": ".*?", "*": "[^/]*?", "?": "[^/]"}
NAME_SEPARATOR = re.compile("[-_ ]")
GENDER_NAMES = {"f", "m", "w", "female", "male"}


class PathPattern:
    """A glob with named fields, such as `{speaker}/{emotion}_*.wav`.

    `{name}` matches the shortest non-empty text within one path component, and `{name:2}` exactly
    two characters. `*`, `?`, `[0-9]` and `**` are as in a glob. A pattern without `/` is matched
    to the file's name, and any other to the whole relative path. The suffix may be omitted, and
    letter case is ignored.

    Attributes:
        fields: The names of the fields; none for an empty `pattern`.

    Raises:
        InputError: `pattern` is malformed or has no field.
    """

    def __init__(self, pattern: str) -> None:
        self._pattern = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./")
        self.fields: list[str] = []
        try:
            expression = "".join(map(self._translate_token, TOKEN.finditer(self._pattern)))
            self._expression = re.compile(expression, re.IGNORECASE | re.DOTALL)
        except re.error as error:
            raise InputError(f"{pattern!r} is malformed: {error.msg}") from None
        if pattern and not self.fields:
            raise InputError(f"{pattern!r} has no field such as {{emotion}} or {{speaker}}")

    def match(self, path: str) -> dict[str, str] | None:
        """Return the value of each field in the relative POSIX `path`, or None for no match."""
        if not self.fields:
            return {}
        text = unicodedata.normalize("NFC", path)
        text = text if "/" in self._pattern else text.rpartition("/")[2]
        stem = text.removesuffix(PurePosixPath(text).suffix)
        match = self._expression.fullmatch(stem) or self._expression.fullmatch(text)
        return {name: value.strip() for name, value in match.groupdict().items()} if match else None

    def extract_fields(self, path: str) -> dict[str, str]:
        """Return `match(path)`, or raise `InputError` if `path` does not match."""
        if (fields := self.match(path)) is None or not all(fields.values()):
            option = format_option("data.path_pattern", self._pattern)
            raise InputError(f"{option} does not match {path}")
        return fields

    def _translate_token(self, token: re.Match[str]) -> str:
        if name := (token["field"] or "").lower():
            if name in self.fields:
                return f"(?P={name})"
            self.fields.append(name)
            repetition = f"{{{token['width']}}}" if token["width"] else "+?"
            return f"(?P<{name}>[^/]{repetition})"
        if token[0] in "{}":
            raise InputError(f"{self._pattern!r} has a brace that is not part of a {{field}}")
        return token[0] if token["set"] else WILDCARDS.get(token[0], re.escape(token[0]))


class SpeakerPattern:
    """A regular expression whose first group, or else whole match, is a file's speaker.

    One target applies to the whole corpus, so that a file with an irregular name is an error and
    does not get a speaker from its directory. The target is the relative path if `pattern`
    contains `/` outside a character class, the file name if `pattern` matches the name of any of
    `paths`, and otherwise the name of a directory.
    """

    def __init__(self, pattern: str, paths: Iterable[str]) -> None:
        self._expression = re.compile(pattern)
        self._targets_path = "/" in re.sub(r"\[[^]]*\]", "", pattern)
        self._targets_name = any(self._expression.search(p.rpartition("/")[2]) for p in paths)

    def find_speaker(self, path: str, emotion: str) -> str:
        """Return the speaker in `path`, a relative POSIX path of a sample labelled `emotion`.

        Raises:
            InputError: The pattern is not empty, and does not match.
        """
        if not self._expression.pattern:
            return ""
        *directories, name = path.split("/")
        if self._targets_name:
            match, target = self._expression.search(name), "the file name of "
        elif self._targets_path:
            match, target = self._expression.search(path), ""
        else:
            matches = (self._match_directory(directory, emotion) for directory in directories)
            match, target = next(filter(None, matches), None), ""
        if not (speaker := match and match[1 if self._expression.groups else 0]):
            raise InputError(
                f"the speaker_pattern finds no speaker in {target}{path}. "
                "To match a directory, include a / in the pattern"
            )
        return speaker

    def _match_directory(self, directory: str, emotion: str) -> re.Match[str] | None:
        """Exclude partial matches that a pattern meant for file names makes by accident."""
        if normalize_name(directory) == normalize_name(emotion):
            return None
        if self._expression.pattern.startswith(("^", r"\A")) or find_emotion_words(directory):
            return self._expression.fullmatch(directory)
        return self._expression.search(directory)


def infer_path_pattern(paths: Sequence[str]) -> str | None:
    """Return a `PathPattern` that plausibly gives the emotion of all `paths`, or None.

    The result is a suggestion for an error message, and is never applied by itself.
    """
    components = [path.removesuffix(PurePosixPath(path).suffix).split("/") for path in paths]
    depths = {len(parts) for parts in components}
    levels = [[parts[index] for parts in components] for index in range(min(depths) - 1)]
    levels.append([parts[-1] for parts in components])
    separators, columns_by_level = zip(*map(_split_names, levels), strict=True)
    columns = {
        (level, position): values
        for level, level_columns in enumerate(columns_by_level)
        for position, values in enumerate(level_columns)
        if len(set(values)) > 1
    }
    fields = {}
    for key, values in columns.items():
        if are_emotion_names(values) and len(set(values)) <= max(2, len(values) // 2):
            fields[key], emotions = "{emotion}", values
            break
    else:  # a letter code before a number, as in SAVEE's a01.wav and sa01.wav
        codes = [re.fullmatch(r"([A-Za-z]{1,3})\d+", name) for name in levels[-1]]
        emotions = [code[1] for code in codes if code]
        if len(emotions) < len(paths) or not 1 < len(set(emotions)) < len(paths):
            return None
        fields[len(levels) - 1, 0] = "{emotion}[0-9]*"
    genders = [v for v in columns.values() if set(map(normalize_name, v)) <= GENDER_NAMES]
    for key, values in columns.items():
        if key in fields or values in genders or _determines_values(values, emotions):
            continue
        if all(map(find_split_name, set(values))):
            name = "{split}"
        elif all(_determines_values(values, gender) for gender in genders):
            name = "{speaker}"
        else:  # a number that both genders have
            continue
        if name not in fields.values():
            fields[key] = name
    parts = [
        "".join(
            fields.get((level, position), "*") + separator
            for position, separator in enumerate([*level_separators, ""])
        )
        for level, level_separators in enumerate(separators)
    ]
    parts = [re.sub(r"\*(?:[-_ ]\*)+$", "*", part) for part in parts]
    if not any("{" in part for part in parts[:-1]):
        return parts[-1]
    return "/".join([*parts[:-1], *(["**"] if len(depths) > 1 else []), parts[-1]])


def _determines_values(keys: Sequence[str], values: Sequence[str]) -> bool:
    """Return whether equal `keys` always have equal `values`."""
    return len(set(zip(keys, values, strict=True))) == len(set(keys))


def _split_names(names: Sequence[str]) -> tuple[str, list[Sequence[str]]]:
    """Return the leading separators that all `names` share, and their parts by position."""
    by_position = map(set, zip(*map(NAME_SEPARATOR.findall, names), strict=False))
    separators = "".join(map(min, takewhile(lambda distinct: len(distinct) == 1, by_position)))
    parts = (NAME_SEPARATOR.split(n, len(separators)) if separators else [n] for n in names)
    return separators, list(zip(*parts, strict=True))
