"""SHA-256 digests of values and files."""

import hashlib
import json
from pathlib import Path
from typing import Any


def compute_digest(*parts: object) -> str:
    """Return the hexadecimal SHA-256 of `parts`: JSON values, which may contain NumPy arrays.

    The output must never change, because it defines random splits and is stored in checkpoints.
    """
    text = json.dumps(parts, sort_keys=True, default=_describe_array)
    return hashlib.sha256(text.encode()).hexdigest()


def compute_file_digest(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the bytes of the file `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _describe_array(array: Any) -> list[object]:
    return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
