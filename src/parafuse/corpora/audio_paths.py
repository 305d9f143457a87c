"""Resolving the paths in a manifest to files on disk."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from parafuse.annotations.label_studio import parse_task_url
from parafuse.errors import InputError, format_names, format_option
from parafuse.io.filesystem import AUDIO_SUFFIXES, list_files

MAX_PATH_LENGTH = 4096
MAX_ANCESTOR_LEVELS = 3  # EmoBox's data/CORPUS/fold_1/x.json has paths from the repository's root
MAX_NEARBY_DIRECTORIES = 100
AUDIO_DIRECTORY = re.compile(r"audio|clip|data|flac|media|mp3|record|sound|speech|video|wav", re.I)
PROBED_PATH_COUNT = 20


def normalize_path(cell: str) -> str:
    """Return the path in `cell` with `/` separators and without redundant components."""
    return posixpath.normpath(cell.replace("\\", "/"))


class PathResolver:
    """Finds files whose names differ from a path by Unicode form, case, or a missing audio suffix.

    Each directory is listed at most once.
    """

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find_files(self, root: Path, path: str) -> list[Path]:
        """Return the files that `path`, relative to `root`, may denote. An exact match wins."""
        if not _is_well_formed(path):
            return []
        if (exact := self.join_path(root, path)).is_file():
            return [exact]
        matches = [Path(exact.anchor)]
        for part in exact.parts[1:]:
            matches = [child for parent in matches for child in self._find_children(parent, part)]
        return [match for match in matches if match.is_file()]

    @staticmethod
    def join_path(root: Path, path: str) -> Path:
        """Return `path` relative to `root`, or to the home directory if it starts with `~/`."""
        if not _is_well_formed(path):
            raise InputError(f"{path[:80]!r} is not a path")
        return root / (Path(path).expanduser() if path.startswith("~/") else path)

    def _find_children(self, directory: Path, name: str) -> list[Path]:
        if name == ".." or (directory / name).is_file():
            return [directory / name]
        if directory not in self._listings:
            try:
                self._listings[directory] = index_by_name(directory.iterdir())
            except OSError:  # not a directory, or one that may be entered but not listed
                self._listings[directory] = {}
        children = self._listings[directory].get(_normalize_file_name(name), [])
        if (exact := directory / name).is_dir():
            return [exact, *(child for child in children if child.is_file())]
        return children


class AudioLocator:
    """Finds the audio files of one manifest.

    If none of `paths` exists relative to `root`, one fallback applies to them all. File names
    without a directory, and the original names of Label Studio's uploads, are searched for below
    `root`. Otherwise an explicit root replaces a directory prefix that all paths share, and a
    default root gives way to its nearest ancestor that has all the files. A fallback never applies
    to a single row, where it could replace a missing file with another one of the same name.

    Args:
        paths: The normalized paths of all rows.
        root: The directory that `paths` are relative to.
        is_explicit: Whether `root` is the `audio_root` option.

    Attributes:
        notes: Reports a root that differs from `root`.

    Raises:
        InputError: No file exists below `root`, and another `audio_root` would work.
    """

    def __init__(self, paths: Collection[str], root: Path, is_explicit: bool) -> None:
        self.notes: list[str] = []
        self._root, self._resolver, self._prefix = root, PathResolver(), ""
        self._paths = list(filter(_is_well_formed, paths))
        self._tree_names: dict[str, str] = {}  # by path, if the files are searched for by name
        if is_explicit and not root.is_dir():
            raise InputError(f"{format_option('data.audio_root', str(root))}: no such directory")
        if self._paths and not any(self._resolver.find_files(root, path) for path in self._paths):
            self._select_fallback(is_explicit)

    def locate(self, path: str) -> Path:
        """Return the file that `path` denotes. A missing file is left to audio validation.

        Raises:
            InputError: `path` denotes several files, or is malformed.
        """
        path = path.removeprefix(self._prefix)
        if path in self._tree_names:
            matches = self._tree.get(self._tree_names[path], [])
        else:
            matches = self._resolver.find_files(self._root, path)
        if len(matches) > 1:
            names = format_names((os.path.relpath(match, self._root) for match in matches), 4)
            raise InputError(f"{path} may be any of {names}; give its directory and suffix")
        return matches[0] if matches else self._resolver.join_path(self._root, path)

    @cached_property
    def _tree(self) -> dict[str, list[Path]]:
        return index_by_name(list_audio_files(self._root))

    def _select_fallback(self, is_explicit: bool) -> None:
        names = [_normalize_file_name(path) for path in self._paths if "/" not in path]
        if len(names) < len(self._paths):
            names = self._list_upload_names()
        if any(name in self._tree for name in names):
            self._tree_names = dict(zip(self._paths, names, strict=True))
            self._check_unambiguous(names)
            return
        if is_explicit:
            self._prefix = self._find_prefix(self._root) or ""
            return
        ancestors = list(self._root.resolve().parents)[:MAX_ANCESTOR_LEVELS]
        for ancestor in ancestors:
            if all("/" in p and self._resolver.find_files(ancestor, p) for p in self._paths):
                self._root = ancestor
                self.notes.append(f"The manifest's audio paths are relative to {ancestor}.")
                return
        for candidate in _iterate_nearby_directories(self._root, ancestors):
            if self._find_prefix(candidate) is not None:
                raise InputError(
                    f"no audio file, such as {self._paths[0]}, is in {self._root}. "
                    f"Use {format_option('data.audio_root', str(candidate))}"
                )

    def _list_upload_names(self) -> list[str]:
        """Return the original name of each path, if all are uploads and no two share a name."""
        names = [_normalize_file_name(parse_task_url(p)) for p in self._paths if "upload/" in p]
        is_complete = len({name for name in names if "/" not in name}) == len(self._paths)
        return names if is_complete and self._find_prefix(self._root) is None else []

    def _check_unambiguous(self, names: list[str]) -> None:
        """Suggest a root if the tree has copies of the names, and one directory has them all."""
        parents = [{match.parent for match in self._tree[n]} for n in names if n in self._tree]
        if max(map(len, parents)) > 1 and (roots := sorted(set.intersection(*parents))):
            options = " or ".join(format_option("data.audio_root", str(r)) for r in roots[:4])
            raise InputError(f"the file names occur in several directories. Use {options}")

    def _find_prefix(self, root: Path) -> str | None:
        """Return the shortest shared directory prefix without which files exist in `root`."""
        for prefix in self._shared_prefixes:
            paths = (path.removeprefix(prefix) for path in self._paths[:PROBED_PATH_COUNT])
            if any(self._resolver.find_files(root, path) for path in paths):
                return prefix
        return None

    @cached_property
    def _shared_prefixes(self) -> list[str]:
        first, last = min(self._paths), max(self._paths)  # all others sort between them
        prefixes = (first[: match.end()] for match in re.finditer("^|/", first))
        return [prefix for prefix in prefixes if last.startswith(prefix)]


def list_audio_files(directory: Path) -> list[Path]:
    """Return the audio files below `directory`; none if it cannot be listed."""
    with suppress(InputError):
        return [path for path in list_files(directory) if path.suffix.lower() in AUDIO_SUFFIXES]
    return []


def index_by_name(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """Group `paths` by normalized name. An audio file is also listed under its stem."""
    index = defaultdict(list)
    for path in paths:
        index[_normalize_file_name(path.name)].append(path)
        if path.suffix.lower() in AUDIO_SUFFIXES:
            index[_normalize_file_name(path.stem)].append(path)
    return dict(index)


def _is_well_formed(path: str) -> bool:
    return "\0" not in path and len(path) <= MAX_PATH_LENGTH


def _normalize_file_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _iterate_nearby_directories(root: Path, ancestors: list[Path]) -> Iterator[Path]:
    """Yield the directories in which to look for a better `audio_root` than `root`."""
    yield from (root, *ancestors, Path.cwd())
    with suppress(OSError):
        siblings = (p for p in root.resolve().parent.iterdir() if AUDIO_DIRECTORY.match(p.name))
        paths = [*sorted(root.iterdir()), *sorted(siblings)]
        yield from islice(filter(Path.is_dir, paths), MAX_NEARBY_DIRECTORIES)
