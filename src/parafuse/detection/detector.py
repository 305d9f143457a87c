"""Detector inference: an ONNX graph of the encoder and its head, followed by thresholding."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from parafuse.detection import postprocessing, sliding_window
from parafuse.detection.detector_file import DetectorFile
from parafuse.detection.postprocessing import Thresholds, find_events
from parafuse.detection.sliding_window import compute_frame_scores
from parafuse.io.audio import AudioInput, iterate_audio_blocks
from parafuse.runtime import cache
from parafuse.runtime.hashing import compute_digest
from parafuse.runtime.logging import get_logger
from parafuse.runtime.onnx_model import OnnxModel
from parafuse.samples import Event

logger = get_logger(__name__)

# Parts of cache keys. tests/detection/test_cache_versions.py holds each version's golden values.
GRAPH_VERSION = 1  # increment when the exported network computes other frame scores
DECODING_VERSION = 1  # increment when the sliding window or the postprocessing changes


@dataclass(frozen=True)
class Detection:
    """The events of a recording in time order, and its `duration` in seconds."""

    events: tuple[Event, ...]
    duration: float


class Detector:
    """Detects vocalisations with their times and kinds: `Detector.load().detect("a.wav").events`.

    Args:
        graph: Maps one window's (1, sample) audio to (1, frame, score) probabilities.
        settings: The settings of a `DetectorFile`.
    """

    def __init__(self, graph: OnnxModel, settings: dict[str, Any]) -> None:
        self.graph, self.kinds = graph, tuple(settings["kinds"])
        self.thresholds = Thresholds.from_dict(settings["thresholds"])

    @classmethod
    def load(cls, path: str | Path | None = None) -> Detector:
        """Load the `detector.safetensors` at `path`; by default, the one in the package.

        Raises:
            InputError: The file or its encoder cannot be loaded.
        """
        return cls.from_file(DetectorFile.read(path))

    @classmethod
    def from_file(cls, file: DetectorFile) -> Detector:
        """Create the detector of `file`, exporting its graph unless that is cached."""
        return cls(OnnxModel(get_detector_graph(file), threaded=True), file.settings)

    def detect(self, audio: AudioInput, sample_rate: int | None = None) -> Detection:
        """Detect the events in `audio` of any length.

        Args:
            audio: An audio or video file, or an array of samples.
            sample_rate: The sample rate of an array, in Hz.

        Raises:
            InputError: The audio cannot be decoded.
        """
        return self.detect_blocks(iterate_audio_blocks(audio, sample_rate))

    def detect_blocks(self, blocks: Iterable[np.ndarray]) -> Detection:
        """Detect the events in consecutive `blocks` of 16 kHz mono samples."""
        scores, duration = compute_frame_scores(
            blocks, lambda window: self.graph(window[None])[0][0]
        )
        return Detection(find_events(scores, duration, self.kinds, self.thresholds), duration)


def get_detector_cache_key(file: DetectorFile) -> str:
    """Return a digest of all that the events of `file`'s detector depend on, except the audio."""
    graph_key = _get_graph_cache_key(file)
    return compute_digest(graph_key, get_detector_preprocessing(), version("onnxruntime"))


def get_detector_preprocessing() -> dict[str, int]:
    """Return the constants that determine the events, besides a detector's graph and thresholds."""
    return {
        "version": DECODING_VERSION,
        "frame_rate": sliding_window.FRAME_RATE,
        "window_samples": sliding_window.WINDOW_SAMPLES,
        "min_window_samples": sliding_window.MIN_WINDOW_SAMPLES,
        "context_frames": sliding_window.CONTEXT_FRAMES,
        "peak_radius": postprocessing.PEAK_RADIUS,
    }


def get_detector_graph(file: DetectorFile) -> bytes:
    """Return the ONNX graph of `file`. Only a cache miss needs torch and the encoder's weights."""
    if (cached := cache.load_entry("detectors", key := _get_graph_cache_key(file))) is not None:
        return cached.tobytes()
    logger.info("Preparing the detector, which is done once.")
    from parafuse.networks.frame_tagger import export_tagger

    graph = export_tagger(file)
    cache.store_entry("detectors", key, np.frombuffer(graph, dtype=np.uint8))
    return graph


def _get_graph_cache_key(file: DetectorFile) -> str:
    return compute_digest(file.digest, GRAPH_VERSION, version("torch"))
