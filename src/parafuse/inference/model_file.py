"""`model.parafuse`: a zip archive of `model.json` and the ONNX graphs that it references."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from parafuse.errors import InputError
from parafuse.io.filesystem import open_atomically
from parafuse.io.text import check_file
from parafuse.migrations import MODEL_FORMAT, upgrade_model, verify_format
from parafuse.runtime.cache import get_cache_directory
from parafuse.runtime.hashing import compute_digest

INDEX_NAME = "model.json"
ENTRY_KEY = "$entry"  # the only key of a JSON object that references an entry's bytes
LINK_KEY = "$link"  # likewise for a local file, by the name of a link to it
LINK_DIRECTORY = "links"  # in the cache directory
MAX_MODEL_BYTES = 8_000_000_000  # both on disk and decompressed
MAX_INDEX_BYTES = 5_000_000
# Decompressed, a model may have this allowance plus this multiple of its file's size.
DECOMPRESSION_ALLOWANCE_BYTES = 50_000_000
MAX_COMPRESSION_RATIO = 100  # a forest reaches about 20 with 30 classes, and 45 with 100
CHUNK_BYTES = 16_384  # deflate expands a chunk at most 1,032 times
DAMAGED_MESSAGE = "the file is damaged, or is not a parafuse model"


def write_model_file(path: Path, model: dict[str, Any]) -> None:
    """Write `model` to `path` atomically.

    Each `bytes` value becomes a zip entry. Each `Path` value is stored as the name of a link in
    the cache directory, so that the model file does not reveal its location.
    """
    with open_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:

        def create_reference(value: bytes | Path) -> dict[str, str]:
            if isinstance(value, Path):
                return {LINK_KEY: _create_link(value)}
            archive.writestr(name := f"graphs/{len(archive.filelist)}", value)
            return {ENTRY_KEY: name}

        index = json.dumps({"format": MODEL_FORMAT} | model, indent=1, default=create_reference)
        archive.writestr(INDEX_NAME, index)


def read_model_file(path: Path) -> dict[str, Any]:
    """Return the model that `write_model_file` stored at `path`, verifying each entry's checksum.

    Raises:
        InputError: The file is missing, damaged, of another type or from a newer release, or it
            decompresses beyond the limit.
    """
    check_file(path, MAX_MODEL_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("data.pkl") for name in archive.namelist()):
                raise InputError("this is a checkpoint; parafuse export makes a model file of it")
            return _ModelReader(archive, path).read_model()
    except (
        zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, TypeError, ValueError,
        AttributeError, RuntimeError,
    ):  # fmt: skip
        raise InputError(DAMAGED_MESSAGE) from None


def verify_preprocessing(name: str, stored: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """Raise `InputError` if a constant in `stored` has another value in `current`.

    Args:
        name: The part of the model that the constants belong to.
        stored: The constants that the model was trained with.
        current: Those that this process would use.
    """
    current = json.loads(json.dumps(current))  # as it would be stored: a tuple becomes a list
    for key, value in stored.items():
        if current.get(key) != value:
            raise InputError(
                f"it was trained with {name} preprocessing {key}={value!r}, but the installed code "
                f"has {key}={current.get(key)!r}; use the versions of training, or fit again"
            )


class _ModelReader:
    """Counts all that `archive` decompresses to against one limit, before it is held in memory."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self.archive, self.directory = archive, path.resolve().parent
        self.file_size, self.decompressed_size = path.stat().st_size, 0
        self.limit = min(
            DECOMPRESSION_ALLOWANCE_BYTES + MAX_COMPRESSION_RATIO * self.file_size, MAX_MODEL_BYTES
        )

    def read_model(self) -> dict[str, Any]:
        if (size := self.archive.getinfo(INDEX_NAME).file_size) > MAX_INDEX_BYTES:
            raise InputError(
                f"too large: {INDEX_NAME} has {size / 1e6:,.0f} MB; "
                f"the limit is {MAX_INDEX_BYTES / 1e6:,.0f} MB"
            )
        self._add_size(sum(entry.file_size for entry in self.archive.filelist))
        index = self._read_entry(INDEX_NAME)
        verify_format("model", json.loads(index)["format"], MODEL_FORMAT)
        unread_names = set(self.archive.namelist())

        def resolve_reference(value: dict[str, Any]) -> Any:
            if value.keys() == {LINK_KEY}:
                return self._resolve_link(value[LINK_KEY])
            if value.keys() != {ENTRY_KEY}:
                return value
            unread_names.remove(value[ENTRY_KEY])  # a second reference raises KeyError
            return self._read_entry(value[ENTRY_KEY])

        model = dict(json.loads(index, object_hook=resolve_reference))
        for channel in model["channels"].values():
            for graph in filter(None, [*channel["learners"], channel["meta"]]):
                for size in _iterate_decompressed_sizes(graph):
                    self._add_size(size)
        return upgrade_model(model)

    def _read_entry(self, name: str) -> bytes:
        """Read at most the declared size. zipfile does not bound the other compression methods."""
        entry = self.archive.getinfo(name)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{name} has an unsupported compression method; use deflate or none")
        with self.archive.open(entry) as file:
            content = file.read(entry.file_size)
            file.read(1)  # verifies the checksum, also if the declared size is 0
        return content

    def _resolve_link(self, name: str) -> str:
        for directory in (self.directory, get_cache_directory() / LINK_DIRECTORY):
            if (directory / name).exists():
                return str(directory / name)
        raise InputError(
            f"a feature set needs {name.partition('-')[2]}; copy or link it to {name} beside the "
            "model file"
        )

    def _add_size(self, size: int) -> None:
        self.decompressed_size += size
        if self.decompressed_size > self.limit:
            raise InputError(
                f"too large: the file has {self.file_size / 1e6:,.1f} MB, and decompresses to more "
                f"than its limit of {self.limit / 1e6:,.0f} MB"
            )


def _create_link(target: Path) -> str:
    """Link `target` from the cache directory, and return a name that omits its directories."""
    name = f"{compute_digest(str(target))[:16]}-{target.name}"
    link = get_cache_directory() / LINK_DIRECTORY / name
    with suppress(OSError):  # the link exists, or else loading asks for the file
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target, target.is_dir())
    return name


def _iterate_decompressed_sizes(compressed: bytes) -> Iterator[int]:
    """Yield the size of each decompressed chunk of the zlib stream `compressed`, and discard it."""
    decompressor = zlib.decompressobj()
    for start in range(0, len(compressed), CHUNK_BYTES):
        yield len(decompressor.decompress(compressed[start : start + CHUNK_BYTES]))
        if decompressor.eof:
            return
    raise zlib.error("truncated stream")
