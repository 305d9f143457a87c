"""Versions of the libraries that affect results."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

LIBRARIES = (
    "parafuse", "torch", "lightning", "numpy", "scipy", "scikit-learn", "xgboost", "lightgbm",
    "opensmile", "av", "timm", "torchaudio", "transformers", "onnxruntime",
)  # fmt: skip

_read_version = cache(version)


def get_library_versions(libraries: tuple[str, ...] = LIBRARIES) -> dict[str, str]:
    """Return the version of Python and of each installed distribution in `libraries`, by name."""
    versions = {"python": platform.python_version()}
    for library in libraries:
        with suppress(PackageNotFoundError):
            versions[library] = _read_version(library)
    return versions
