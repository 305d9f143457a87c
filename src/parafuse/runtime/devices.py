"""The device on which pretrained networks extract features. This module does not import torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_DEVICE: ContextVar[str | None] = ContextVar("device", default=None)


@contextmanager
def using_device(name: str | None) -> Iterator[None]:
    """Extract features on the torch device `name`, such as "cpu", "cuda:1" or "mps", in the block.

    None keeps the current device.
    The setting applies to the calling thread; other threads and processes select their own device.
    """
    with _DEVICE.set(name or get_device()):
        yield


def get_device() -> str | None:
    """Return the `name` of the innermost `using_device` block; None outside of one."""
    return _DEVICE.get()
