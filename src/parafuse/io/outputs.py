"""Writing result files without losing the ones that they replace."""

import itertools
import tempfile
from collections.abc import Mapping
from pathlib import Path

BACKUP_DIRECTORY = "earlier"


def write_outputs(directory: Path, contents: Mapping[str, str]) -> Path | None:
    """Write each text in `contents` to the file of that name in `directory`, as UTF-8.

    All files are written in full before any is replaced, so a full disk truncates none. If an
    existing file differs from its new content, the existing ones move to `directory/earlier/N`.

    Returns:
        The directory that the existing files moved to, or None if none moved.
    """
    directory.mkdir(parents=True, exist_ok=True)
    encoded = {name: text.encode(errors="backslashreplace") for name, text in contents.items()}
    with tempfile.TemporaryDirectory(prefix=".", dir=directory) as staging_directory:
        for name, content in encoded.items():
            Path(staging_directory, name).write_bytes(content)
        existing = [directory / name for name in encoded if (directory / name).exists()]
        backup_directory = None
        if any(path.read_bytes() != encoded[path.name] for path in existing):
            backup_directory = create_numbered_directory(directory / BACKUP_DIRECTORY, start=1)
            for path in existing:
                path.rename(backup_directory / path.name)
        for name in encoded:
            Path(staging_directory, name).replace(directory / name)
    return backup_directory


def create_numbered_directory(parent: Path, start: int, prefix: str = "") -> Path:
    """Create and return `parent/<prefix>N` for the first unused N >= `start`.

    Creation is atomic, so concurrent processes get different directories.
    """
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(start):
        try:
            (directory := parent / f"{prefix}{number}").mkdir()
            break
        except FileExistsError:
            continue
    return directory
