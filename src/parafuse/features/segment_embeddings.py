"""An embedding of the speech and one of the vocalisations, for each window of a recording."""

from typing import Any

import numpy as np

from parafuse.data.recording import MIN_SECONDS, Recording
from parafuse.features.silence import check_trim, get_trim_settings, trim_silence
from parafuse.io.audio import SAMPLE_RATE
from parafuse.runtime.onnx_model import OnnxModel

ALGORITHM_VERSION = 1  # increment when the features change; the golden-value tests detect that
EMBEDDING_SIZE = 512
WINDOW_SECONDS = 3


class SegmentEmbeddings:
    """(window, 2 * EMBEDDING_SIZE) features: the speech's embedding, then the vocalisations'.

    An embedding is zeros where the window has less than `MIN_SECONDS` of that audio.

    Args:
        trim: Remove leading and trailing silence first.
    """

    abstention_reason = "events are not annotated"

    def __init__(self, trim: bool) -> None:
        check_trim(trim)
        self.trim = trim

    @property
    def preprocessing(self) -> dict[str, Any]:
        return {
            "version": ALGORITHM_VERSION,
            "sample_rate": SAMPLE_RATE,
            "window_seconds": WINDOW_SECONDS,
            "min_seconds": MIN_SECONDS,
            "trim": get_trim_settings(self.trim),
        }

    def __call__(self, recording: Recording) -> np.ndarray | None:
        if recording.events is None:
            return None
        recording = trim_silence(recording) if self.trim else recording
        window_count = max(round(recording.duration / WINDOW_SECONDS), 1)
        windows = np.array_split(recording.signal, window_count)
        speech_masks = np.array_split(recording.get_speech_mask(), window_count)
        return np.stack(
            [
                np.concatenate([self._embed_part(window[mask]), self._embed_part(window[~mask])])
                for window, mask in zip(windows, speech_masks, strict=True)
            ]
        )

    def embed_signal(self, signal: np.ndarray) -> np.ndarray:
        """Map a (sample,) signal to an (EMBEDDING_SIZE,) vector."""
        raise NotImplementedError

    def _embed_part(self, signal: np.ndarray) -> np.ndarray:
        if len(signal) < MIN_SECONDS * SAMPLE_RATE:
            return np.zeros(EMBEDDING_SIZE, dtype=np.float32)
        return self.embed_signal(signal)


class StoredSegmentEmbeddings(SegmentEmbeddings):
    """The ONNX backend. `graph` maps a (sample,) signal to its embedding."""

    def __init__(self, graph: OnnxModel, trim: bool = False) -> None:
        super().__init__(trim)
        self.graph = graph

    def embed_signal(self, signal: np.ndarray) -> np.ndarray:
        return self.graph(signal)[0]
