"""Matching audio files to the names that a shared annotation file uses for them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from parafuse.errors import InputError, format_names
from parafuse.io.filesystem import AUDIO_SUFFIXES

FILE_SUFFIXES = (*AUDIO_SUFFIXES, ".eaf", ".textgrid")  # ELAN's exports name its own files
MAX_KEY_DEPTH = 12


def has_file_suffix(text: str) -> bool:
    """Return whether `text` ends like the name of an audio, video or annotation file."""
    return text.lower().endswith(FILE_SUFFIXES)


def split_file_key(key: str) -> tuple[str, ...]:
    """Return the last `MAX_KEY_DEPTH` directories and the stem of `key`, in NFC."""
    stem = key.rpartition(".")[0] if has_file_suffix(key) else key
    parts = re.split(r"[/\\]", unicodedata.normalize("NFC", stem))
    directories = [part for part in parts[:-1] if part not in ("", ".", "..")]
    return (*directories[-MAX_KEY_DEPTH:], parts[-1])


def split_audio_path(audio: Path) -> tuple[str, ...]:
    """Return the absolute directories and the stem of `audio`, as `split_file_key` does."""
    return split_file_key(os.path.normpath(audio.absolute().parent / f"{audio.stem}.wav"))


class FileKeyIndex:
    """Finds the key of an audio file among `keys`, in constant time for each.

    A key is a stem, a file name or a path. Its suffix is ignored, and its directories are needed
    only to distinguish equal stems, so paths from another computer match too.
    """

    def __init__(self, keys: Iterable[tuple[str, ...]]) -> None:
        self._keys_by_ending = defaultdict(list)
        self._keys_by_path: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
        for key in keys:
            normalized = _normalize_parts(key)
            self._keys_by_path[normalized].append(key)
            for start in range(len(key)):
                self._keys_by_ending[normalized[start:]].append(key)

    def find_key(self, audio: Path) -> tuple[str, ...] | None:
        """Return the key that shares the most trailing path components with `audio`, or None.

        Raises:
            InputError: Several keys match equally well.
        """
        parts = split_audio_path(audio)
        normalized, length = _normalize_parts(parts), 0
        while length < len(parts) and normalized[-length - 1 :] in self._keys_by_ending:
            length += 1
        if not length:
            return None
        if not (keys := self._keys_by_path.get(normalized[-length:], [])):
            # The remaining keys continue with other directories than those of `audio`.
            key, *others = self._keys_by_ending[normalized[-length:]][:2]
            return None if others or _names_other_file(key, audio, length) else key
        keys = [key for key in keys if key == parts[-length:]] or keys
        if len(keys) > 1:
            names = format_names(("/".join(key) for key in keys), max_count=3)
            raise InputError(f"several of its file names may mean {audio}: {names}")
        return keys[0]


def _normalize_parts(parts: Iterable[str]) -> tuple[str, ...]:
    """Remove case, and the characters that Label Studio removes from the names of uploads."""
    return tuple(re.sub(r"[^-\w.]", "", part.casefold().replace(" ", "_")) for part in parts)


def _names_other_file(key: tuple[str, ...], audio: Path, shared_length: int) -> bool:
    """Return whether `key` is a file of the same name in another branch of `audio`'s tree."""
    parents = Path(os.path.normpath(audio.absolute())).parents
    depths = range(shared_length, min(len(key), len(parents)))
    return any(os.path.isfile(parents[n].joinpath(*key[-n - 1 : -1], audio.name)) for n in depths)  # noqa: PTH113
