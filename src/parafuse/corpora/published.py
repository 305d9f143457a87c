"""Downloading a published corpus, and finding its files by name."""

import filecmp
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from parafuse.errors import InputError
from parafuse.io.filesystem import AUDIO_SUFFIXES, create_directory_atomically, list_files
from parafuse.runtime.cache import CORPORA_SECTION, get_cache_directory
from parafuse.runtime.logging import get_logger

logger = get_logger(__name__)

FileMatches = list[tuple[Path, re.Match[str]]]


@dataclass(frozen=True)
class Archive:
    """The zip file of the corpus `name`, and its checksum."""

    name: str
    url: str
    md5: str


def download_archive(archive: Archive) -> Path:
    """Return the directory of the unpacked `archive`, which is downloaded once into the cache."""
    directory = get_cache_directory() / CORPORA_SECTION / f"{archive.name}-{archive.md5[:8]}"
    logger.info(f"Reading {archive.name} from {archive.url}, cached in {directory}")
    if directory.is_dir():
        return directory
    import pooch  # slow to import, and rarely needed

    try:
        zip_path = pooch.retrieve(
            archive.url,
            f"md5:{archive.md5}",
            f"{directory.name}.zip",
            directory.parent,
            progressbar=True,
        )
        create_directory_atomically(directory, partial(shutil.unpack_archive, zip_path))
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot download {archive.url}: {error}\n"
            f"If you have the corpus, name its directory: {archive.name}:DIRECTORY"
        ) from None
    return directory


def find_files(directory: Path, name: re.Pattern[str], suffixes: Sequence[str]) -> FileMatches:
    """Return the files below `directory` whose stem matches `name`, each with its match.

    Identical copies count once. Of a stem in several formats, the first in `suffixes` is returned.

    Raises:
        InputError: Two files have the same name and different content.
    """
    paths_by_stem = defaultdict(list)
    for path in list_files(directory):
        if path.suffix.lower() in suffixes and name.fullmatch(path.stem):
            paths_by_stem[path.stem].append(path)
    matches = []
    for stem, paths in paths_by_stem.items():
        first = min(paths, key=lambda path: suffixes.index(path.suffix.lower()))
        for other in (path for path in paths if path.suffix.lower() == first.suffix.lower()):
            if other != first and not filecmp.cmp(first, other, shallow=False):
                raise InputError(f"{first} and {other} are two versions of one file; keep one")
        matches.append((first, cast(re.Match[str], name.fullmatch(stem))))
    return matches


def find_clips(directory: Path, name: re.Pattern[str], example: str) -> FileMatches:
    """Return `find_files` for audio, or raise `InputError` with `example` if there is none."""
    if not (clips := find_files(directory, name, AUDIO_SUFFIXES)):
        raise InputError(f"{directory}: no audio files with names like {example}")
    return clips


def get_size_notes(name: str, clip_count: int, expected_count: int) -> list[str]:
    """Return a note if `clip_count` differs from the `expected_count` of the published corpus."""
    if clip_count == expected_count:
        return []
    return [f"{name} has {expected_count} clips, and {clip_count} were found."]
