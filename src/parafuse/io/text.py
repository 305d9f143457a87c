"""Reading input files, within a size limit."""

from pathlib import Path

import webencodings

from parafuse.errors import InputError, format_option

MAX_TEXT_BYTES = 200_000_000


def check_file(path: Path, max_bytes: int) -> None:
    """Raise `InputError` unless `path` is a regular file of at most `max_bytes`.

    Pipes and devices are rejected, because reading them might never end.
    """
    try:
        if not path.is_file():
            raise InputError("not a file" if path.exists() else "no such file")
        check_size(path.stat().st_size, max_bytes)
    except OSError as error:
        raise make_read_error(error) from None


def check_size(size: int, max_bytes: int) -> None:
    """Raise `InputError` if `size`, in bytes, exceeds `max_bytes`."""
    if size > max_bytes:
        raise InputError(f"too large: {size / 1e6:,.0f} MB; the limit is {max_bytes / 1e6:,.0f} MB")


def make_read_error(error: OSError) -> InputError:
    """Return the `InputError` that reports `error` from reading a file."""
    return InputError(f"cannot read the file ({error.strerror})")


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, which may have at most `MAX_TEXT_BYTES`."""
    check_file(path, MAX_TEXT_BYTES)
    try:
        return path.read_bytes()
    except OSError as error:
        raise make_read_error(error) from None


def read_text(path: Path, encoding: str) -> str:
    """Decode the file at `path`. A byte-order mark takes precedence over `encoding`."""
    try:
        text: str = webencodings.decode(read_bytes(path), encoding, errors="strict")[0]
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"the file is not {encoding} text; save it as UTF-8, or name its encoding, as in "
            f"{format_option('data.encoding', 'gbk')}"
        )
    return text


def check_encoding(encoding: str) -> None:
    """Raise `InputError` unless `read_text` supports `encoding`."""
    if not webencodings.lookup(encoding):
        raise InputError(f"{encoding!r} is not a known text encoding; try gbk, big5 or latin1")
