"""Speech emotion recognition that also uses laughs, sighs, sobs and shouts."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parafuse.detection.detector import Detector
    from parafuse.errors import InputError
    from parafuse.inference.recognizer import Recognizer
    from parafuse.samples import Event

__all__ = ["Detector", "Event", "InputError", "Recognizer"]

# onnxruntime and huggingface_hub read these variables once, on import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_MODULE_BY_NAME = {
    "Detector": "detection.detector",
    "Event": "samples",
    "InputError": "errors",
    "Recognizer": "inference.recognizer",
}


def __getattr__(name: str) -> Any:
    """Import the public `name` on first access, so that `--help` loads no heavy library."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'parafuse' has no attribute {name!r}")
    return getattr(import_module(f"parafuse.{_MODULE_BY_NAME[name]}"), name)
