"""Mapping an annotator's label to a kind of vocalisation."""

import re
from collections.abc import Iterator, Mapping, Sequence

from parafuse.errors import InputError
from parafuse.samples import KINDS, UNKNOWN_KIND, normalize_name

SPELLINGS = {
    "laugh": "laughter chuckle chortle giggle snicker 笑 笑声 笑聲 大笑 发笑 發笑",
    "shout": "scream yell shriek 喊 喊声 喊聲 喊叫 叫喊 叫喊声 叫喊聲 尖叫 尖叫声 尖叫聲",
    "sigh": "叹息 叹息声 叹气 叹气声 嘆息 嘆息聲 嘆氣 嘆氣聲 歎息 歎息聲 歎氣 歎氣聲",
    "sob": "cry weep wept 哭 哭声 哭聲 哭泣 哭泣声 哭泣聲 抽泣 抽泣声 抽泣聲 啜泣 啜泣声 啜泣聲",
}
# The classes of the AudioSet ontology at or below Laughter, Shout, Screaming, Sigh and Crying.
AUDIOSET_CLASSES = {
    "laugh": {
        "/m/01j3sz": "Laughter", "/t/dd00001": "Baby laughter", "/m/07r660_": "Giggle",
        "/m/07s04w4": "Snicker", "/m/07sq110": "Belly laugh", "/m/07rgt08": "Chuckle, chortle",
    },
    "shout": {
        "/m/07p6fty": "Shout", "/m/07q4ntr": "Bellow", "/m/07rwj3x": "Whoop", "/m/07sr1lc": "Yell",
        "/m/04gy_2": "Battle cry", "/t/dd00135": "Children shouting", "/m/03qc9zr": "Screaming",
    },
    "sigh": {"/m/07plz5l": "Sigh"},
    "sob": {
        "/m/0463cq4": "Crying, sobbing", "/t/dd00002": "Baby cry, infant cry",
        "/m/07qz6j3": "Whimper",
    },
}  # fmt: skip
AUDIOSET_NAMES = {key: name for names in AUDIOSET_CLASSES.values() for key, name in names.items()}
# Characters that mark a sound, as in <laugh>, ++LAUGHTER++ and &=sighs.
MARKERS = "[]<>(){}*+#&=%@_/【】〔〕《》〈〉"
PUNCTUATION = " .,;:!?\"'“”‘’「」。"
KIND_NAME = re.compile(r"[^\W_][\w -]*")
SYNONYM_SEPARATOR = re.compile(r"[,;/]| and ")
LAUGHED_WORD_PREFIX = "laughter-"  # Switchboard's [laughter-yes]


class Vocabulary:
    """The paper's four kinds and the user's own, with the labels that name them.

    Args:
        own: Additional spellings by kind. A new key is a new kind, and a spelling of that kind.
    """

    def __init__(self, own: Mapping[str, Sequence[str] | None] | None = None) -> None:
        custom: dict[str, list[str]] = {}
        for name, spellings in (own or {}).items():
            kind = normalize_name(str(name))
            if not KIND_NAME.fullmatch(kind) or kind in ("speech", UNKNOWN_KIND):
                raise InputError(f"{name!r} cannot be the name of a kind")
            custom.setdefault(kind, [kind]).extend(map(str, spellings or ()))
        self.kinds = (*KINDS, *sorted(custom.keys() - KINDS))
        default = {kind: [kind, *words.split()] for kind, words in SPELLINGS.items()}
        audioset = {  # not inflected: "whoops" is no shout
            strip_markers(synonym): kind
            for kind, names in AUDIOSET_CLASSES.items()
            for synonym in ",".join(names.values()).split(",")
        }
        self._kind_by_word = audioset | _index_spellings(default) | _index_spellings(custom)

    def get_kind(self, label: str) -> str | None:
        """Return the kind that `label` names, or None.

        Case, brackets, inflection and a trailing number (`laugh 2`) are ignored. `label` may also
        be an AudioSet id, a list of synonyms (`Crying, sobbing`) or `[laughter-WORD]`.
        """
        word = strip_markers(label)
        if kind := self._kind_by_word.get(word):
            return kind
        if word.startswith(LAUGHED_WORD_PREFIX) and is_marked(label):
            return self._kind_by_word["laughter"]
        text = AUDIOSET_NAMES.get(label, word).replace("_", " ").rstrip("0123456789 #-")
        kinds = {self._kind_by_word.get(strip_markers(s)) for s in SYNONYM_SEPARATOR.split(text)}
        return kinds.pop() if len(kinds) == 1 else None


def strip_markers(label: str) -> str:
    """Return `label` without case, markers and punctuation, unless it has nothing else (`@`)."""
    normalized = normalize_name(label)
    return normalized.strip(MARKERS + PUNCTUATION) or normalized


def is_marked(label: str) -> bool:
    """Return whether `label` starts with a marker, which distinguishes it from a spoken word."""
    return normalize_name(label).strip(PUNCTUATION).startswith(tuple(MARKERS))


def generate_inflections(word: str) -> Iterator[str]:
    """Yield `word` with regular English endings. Nonexistent forms such as `crys` are harmless."""
    if len(word) > 2 and word.isascii() and word[-1].isalpha():
        stems = word, word.removesuffix("e"), word + word[-1], re.sub("y$", "i", word)
        yield from (stem + ending for stem in stems for ending in ("s", "es", "ed", "ing"))


def _index_spellings(spellings: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Return the kind of each word in `spellings`, and of its inflections."""
    exact: dict[str, str] = {}
    for kind, words in spellings.items():
        for word in filter(None, map(strip_markers, words)):
            if exact.setdefault(word, kind) != kind:
                raise InputError(f"{word!r} cannot be both a {exact[word]} and a {kind}")
    inflected = {form: kind for word, kind in exact.items() for form in generate_inflections(word)}
    return inflected | exact


DEFAULT_VOCABULARY = Vocabulary()
