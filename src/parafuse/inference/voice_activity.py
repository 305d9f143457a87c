"""Voice activity detection with the Silero model."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from parafuse.io.audio import SAMPLE_RATE
from parafuse.runtime.onnx_model import OnnxModel

MODEL_PATH = "silero_vad/data/silero_vad_16k_sequence.onnx"
FRAME_SAMPLES, CONTEXT_SAMPLES = 512, 64
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
TARGET_PEAK = 0.5  # each block is normalized to it, since the model misses quiet speech
MAX_GAIN = 30


class VoiceActivityDetector:
    """Accumulates the speech probabilities of one recording, a block at a time."""

    def __init__(self) -> None:
        self._sample_count, self._probabilities = 0, [np.zeros(0, dtype=np.float32)]
        self._buffer = np.zeros(CONTEXT_SAMPLES, dtype=np.float32)
        self._state = [np.zeros((1, 1, 128), dtype=np.float32)] * 2

    @property
    def duration(self) -> float:
        """The seconds of audio processed so far."""
        return self._sample_count / SAMPLE_RATE

    @property
    def probabilities(self) -> np.ndarray:
        """The probability of speech in each complete frame so far."""
        return np.concatenate(self._probabilities)

    def process_blocks(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Score and yield each of `blocks`, so that the event detector shares their decoding."""
        window_samples = CONTEXT_SAMPLES + FRAME_SAMPLES
        for block in blocks:
            self._sample_count += len(block)
            gain = TARGET_PEAK / max(np.abs(block).max(), TARGET_PEAK / MAX_GAIN)
            self._buffer = np.concatenate([self._buffer, block * np.float32(gain)])
            if len(self._buffer) >= window_samples:
                frames = sliding_window_view(self._buffer, window_samples)[::FRAME_SAMPLES]
                probabilities, *self._state = _load_model()(frames.copy(), *self._state)
                self._probabilities.append(probabilities.ravel())
                self._buffer = self._buffer[len(frames) * FRAME_SAMPLES :]
            yield block


@cache
def _load_model() -> OnnxModel:
    """Load the graph without importing the package `silero_vad`, which imports torch."""
    return OnnxModel(Path(str(distribution("silero-vad").locate_file(MODEL_PATH))).read_bytes())
