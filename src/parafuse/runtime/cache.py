"""The disk cache: arrays stored by section, under a digest of all their inputs."""

import json
import os
import re
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from parafuse.io.filesystem import open_atomically
from parafuse.runtime.logging import get_logger

logger = get_logger(__name__)

ARCHIVE_MEMBER = "value.npy"
CORPORA_SECTION = "corpora"
SECTIONS = {
    "samples": "validation results and audio fingerprints",
    "events": "detected events",
    "features": "feature vectors",
    "learners": "fitted learners and their scores",
    "networks": "predictions of the networks that compare trained",
    "detectors": "detectors as ONNX graphs",
    "recordings": "decoded audio for training a detector",
    CORPORA_SECTION: "downloaded and simulated corpora",
}
# Only matching paths are counted and deleted, because PARAFUSE_CACHE may name a directory that
# contains a user's own `features` or `corpora`.
ENTRY_PATTERN = re.compile(r"[0-9a-f]{2}/[0-9a-f]{32,}\.\w+")
CORPUS_PATTERN = re.compile(r"(emodb|ravdess|simulated|table|embedded)-[0-9a-f]{8}\b.*")


def get_cache_directory() -> Path:
    """Return `PARAFUSE_CACHE` if it is set, or else the platform's user cache directory."""
    return Path(os.environ.get("PARAFUSE_CACHE") or platformdirs.user_cache_dir("parafuse"))


def load_entry(section: str, key: str) -> np.ndarray | None:
    """Return the array stored as `key` in `section`, or None if it is missing or corrupt."""
    try:
        with (
            zipfile.ZipFile(get_entry_path(section, key)) as archive,
            archive.open(ARCHIVE_MEMBER) as file,
        ):
            value = np.lib.format.read_array(file)
            return None if file.read() else value  # reading to the end verifies the CRC
    except Exception:  # a corrupt file raises many exception types, and each is a cache miss
        return None


def store_entry(section: str, key: str, value: np.ndarray) -> None:
    """Atomically store `value` as `key` in `section`. A write error is logged and not raised."""
    try:
        with open_atomically(get_entry_path(section, key)) as file:
            np.savez(file, value=value)
    except OSError as error:
        _log_once(f"Results are not being cached in {get_cache_directory()}: {error.strerror}.")


@contextmanager
def acquire_lock(key: str) -> Iterator[None]:
    """Hold an inter-process file lock named `key`, so that one process computes the entry."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError):  # without the lock, each process computes the entry
            stack.enter_context(FileLock(get_cache_directory() / "locks" / key))
        yield


def get_entry_path(section: str, key: str, suffix: str = ".npz") -> Path:
    """Return the path of the entry `key` in `section`, which need not exist."""
    return Path(get_cache_directory(), section, key[:2], key + suffix)


def get_entry_sizes(section: str) -> list[int]:
    """Return the size in bytes of each file in `section`."""
    sizes = []
    for path in _list_files(section):
        with suppress(FileNotFoundError):  # a concurrent run renamed or deleted it
            sizes.append(path.stat().st_size)
    return sizes


def clear_section(section: str) -> None:
    """Delete the files that parafuse created in `section`."""
    if section == CORPORA_SECTION:  # renamed first, so that an interrupt leaves no partial corpus
        for path in _list_corpora():
            renamed = path.rename(path.with_name(f"{path.name}.{uuid.uuid4().hex}"))
            shutil.rmtree(renamed) if renamed.is_dir() else renamed.unlink()
    for path in _list_files(section):
        path.unlink(missing_ok=True)


def encode_json(value: object) -> np.ndarray:
    """Encode `value` as an array for `store_entry`. `json.loads(array.tobytes())` decodes it."""
    return np.frombuffer(json.dumps(value).encode(), dtype=np.uint8)


def _list_corpora() -> list[Path]:
    return [
        p
        for p in (get_cache_directory() / CORPORA_SECTION).glob("*")
        if CORPUS_PATTERN.fullmatch(p.name)
    ]


def _list_files(section: str) -> list[Path]:
    if section == CORPORA_SECTION:
        return [p for top in _list_corpora() for p in (top, *top.rglob("*")) if p.is_file()]
    paths = (get_cache_directory() / section).glob("*/*")
    return [path for path in paths if ENTRY_PATTERN.fullmatch(f"{path.parent.name}/{path.name}")]


@cache
def _log_once(message: str) -> None:
    logger.warning(message)
