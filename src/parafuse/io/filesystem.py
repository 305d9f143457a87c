"""Listing directory trees, and creating files and directories atomically."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from parafuse.errors import InputError

# In order of preference: lossless audio, lossy audio, video.
AUDIO_SUFFIXES = (
    ".wav", ".flac", ".aiff", ".aif", ".aifc", ".sph", ".au", ".caf", ".w64", ".wave", ".bwf",
    ".rf64", ".wv", ".ape", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".m4b", ".aac", ".wma",
    ".amr", ".awb", ".3ga", ".ac3", ".mp2", ".mpga", ".mka", ".spx", ".weba", ".webm", ".mp4",
    ".m4v", ".mov", ".mkv", ".avi", ".flv", ".3gp", ".3gpp", ".3g2", ".mpeg", ".mpg", ".mts",
    ".m2ts", ".ogv", ".wmv", ".asf",
)  # fmt: skip
SYSTEM_NAMES = ("__MACOSX", "Thumbs.db", "desktop.ini")


def list_files(directory: Path) -> list[Path]:
    """Return the sorted absolute paths of the files below `directory`, except hidden ones.

    Symbolic links to directories are followed, and each directory is listed once.

    Raises:
        InputError: `directory` does not exist, or a directory below it is unreadable.
    """
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    files, visited = [], set()
    walk = os.walk(directory.absolute(), onerror=_raise_listing_error, followlinks=True)
    for parent, subdirectories, names in walk:
        if (resolved := Path(parent).resolve()) in visited:
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories[:] = sorted(filter(_is_visible, subdirectories))
        files += [Path(parent, name) for name in filter(_is_visible, names)]
    return sorted(files)


def create_directory_atomically(directory: Path, populate: Callable[[Path], object]) -> None:
    """Call `populate` with a temporary path to create, and rename that to `directory`.

    A killed process therefore leaves no partial `directory`.
    """
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{directory.name}.", dir=directory.parent) as staging:
        populate(Path(staging, "new"))
        try:
            Path(staging, "new").replace(directory)
        except OSError:
            if not any(directory.glob("*")):  # otherwise a concurrent process has created it
                raise


@contextmanager
def open_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary binary file, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.draft")
    try:
        with temporary_path.open("wb") as file:
            yield file
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name not in SYSTEM_NAMES  # ~$: Office lock files


def _raise_listing_error(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot read the directory ({error.strerror})")
