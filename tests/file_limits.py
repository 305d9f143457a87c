"""A full disk, simulated with a resource limit."""

from contextlib import contextmanager

import pytest


@contextmanager
def limit_file_size(max_bytes):
    """Make a write beyond `max_bytes` of any file raise `OSError` within the block."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
