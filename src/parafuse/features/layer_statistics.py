"""The mean and standard deviation over time of an encoder's layers, for audio of any length."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from parafuse.data.recording import Recording, is_audible
from parafuse.features.silence import (
    TRIM_VERSION,
    check_trim,
    get_encoder_trim_settings,
    trim_for_encoder,
)
from parafuse.io.audio import SAMPLE_RATE
from parafuse.runtime.onnx_model import OnnxModel

ALGORITHM_VERSION = 1  # increment when the features change; the golden-value tests detect that
WINDOW_SECONDS = 30  # the default; model files store the window length only if it differs
MAX_PADDING_RATIO = 0.1  # relative to the shortest window of a batch
# Format 1 trims on a grid of frames, so its result depends on the length of the silence.
FORMAT_1_TRIM: dict[str, Any] = {"version": 1, "frame": 320, "power_ratio": 1e-4, "margin": 1600}

# Maps zero-padded (clip, sample) audio and (clip,) lengths to (clip, 2, unit) means and variances.
MomentFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


class LayerStatistics:
    """The preprocessing that the torch and ONNX backends share; see `EncoderStatistics`."""

    abstention_reason = "no speech is left once events are cut out"

    def __init__(self, speech_only: bool, trim: bool, trim_version: int) -> None:
        check_trim(trim)
        if not isinstance(speech_only, bool):
            raise ValueError(f"speech_only must be true or false, got {speech_only!r}")
        if trim_version not in (1, TRIM_VERSION):
            raise ValueError(f"trim_version must be 1 or {TRIM_VERSION}, got {trim_version!r}")
        self.speech_only, self.trim, self.trim_version = speech_only, trim, trim_version

    @property
    def window_samples(self) -> int:
        """The length of the encoder's longest input."""
        raise NotImplementedError

    @property
    def preprocessing(self) -> dict[str, Any]:
        is_format_1_trim = self.trim and self.trim_version == 1
        window_seconds = self.window_samples / SAMPLE_RATE
        return {
            "version": ALGORITHM_VERSION,
            "sample_rate": SAMPLE_RATE,
            "window_seconds": int(window_seconds)
            if window_seconds.is_integer()
            else window_seconds,
            "speech_only": self.speech_only,
            "trim": dict(FORMAT_1_TRIM)
            if is_format_1_trim
            else get_encoder_trim_settings(self.trim),
        }

    def __call__(self, recording: Recording) -> np.ndarray | None:
        return self.many([recording])[0]

    def many(self, recordings: Sequence[Recording]) -> list[np.ndarray | None]:
        """Return the feature vector of each of `recordings`, or None where no signal is left."""
        signals = [self._select_signal(recording) for recording in recordings]
        vectors = iter(self.pool_layers([signal for signal in signals if signal is not None]))
        return [None if signal is None else next(vectors) for signal in signals]

    def pool_layers(self, signals: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Run the encoder on each (sample,) signal, and return its feature vector."""
        raise NotImplementedError

    def _select_signal(self, recording: Recording) -> np.ndarray | None:
        if self.trim and self.trim_version == TRIM_VERSION:
            return trim_for_encoder(recording, self.speech_only)
        signal = recording.speech() if self.speech_only else recording.signal
        if not is_audible(signal):
            return None
        return _trim_as_format_1(signal) if self.trim else signal


class StoredLayerStatistics(LayerStatistics):
    """The ONNX backend. `graph` maps one (1, sample) window to (1, 2, unit) moments."""

    def __init__(
        self,
        graph: OnnxModel,
        speech_only: bool,
        trim: bool,
        trim_version: int = 1,
        window_samples: int | None = None,
    ) -> None:
        super().__init__(speech_only, trim, trim_version)
        if window_samples is None:
            window_samples = WINDOW_SECONDS * SAMPLE_RATE
        if type(window_samples) is not int or window_samples <= 0:
            raise ValueError(f"window_samples must be an integer > 0, got {window_samples!r}")
        self.graph, self._window_samples = graph, window_samples

    @property
    def window_samples(self) -> int:
        return self._window_samples

    def pool_layers(self, signals: Sequence[np.ndarray]) -> list[np.ndarray]:
        return compute_layer_statistics(
            signals,
            lambda window, _: self.graph(window)[0],
            batch_seconds=0,
            window_samples=self.window_samples,
        )


def compute_layer_statistics(
    signals: Sequence[np.ndarray],
    compute_moments: MomentFunction,
    batch_seconds: float,
    window_samples: int,
) -> list[np.ndarray]:
    """Return a (2 * unit,) vector for each signal: the means, then the standard deviations.

    Args:
        signals: (sample,) arrays.
        compute_moments: Runs the encoder on a batch of windows.
        batch_seconds: The maximum padded audio in a batch; 0 runs each window alone and unpadded.
        window_samples: A longer signal is split into windows of equal length.
    """
    windows_by_signal = [
        np.array_split(signal, -(-len(signal) // window_samples)) for signal in signals
    ]
    windows = [window for group in windows_by_signal for window in group]
    lengths = np.array([len(window) for window in windows])
    moments_by_index: dict[int, np.ndarray] = {}
    for batch in _group_by_length(lengths, batch_seconds * SAMPLE_RATE):
        padded = np.zeros((len(batch), lengths[batch].max()), dtype=np.float32)
        for row, index in zip(padded, batch, strict=True):
            row[: lengths[index]] = windows[index]
        moments_by_index.update(zip(batch, compute_moments(padded, lengths[batch]), strict=True))
    moments = (moments_by_index[index] for index in range(len(windows)))
    return [_pool_windows(np.stack([next(moments) for _ in group])) for group in windows_by_signal]


def _trim_as_format_1(signal: np.ndarray) -> np.ndarray:
    frame_length, margin = FORMAT_1_TRIM["frame"], FORMAT_1_TRIM["margin"]
    frames = signal[: len(signal) // frame_length * frame_length].reshape(-1, frame_length)
    power = np.einsum("ij,ij->i", frames, frames)
    starts = np.flatnonzero(power >= FORMAT_1_TRIM["power_ratio"] * power.max()) * frame_length
    return signal[max(starts[0] - margin, 0) : starts[-1] + frame_length + margin]


def _group_by_length(lengths: np.ndarray, max_batch_length: float) -> Iterator[list[int]]:
    """Yield batches of indices into `lengths`, of at most `max_batch_length` padded samples."""
    batch: list[int] = []
    for index in np.argsort(lengths, kind="stable").tolist():
        is_full = (len(batch) + 1) * lengths[index] > max_batch_length
        if batch and (is_full or lengths[index] > (1 + MAX_PADDING_RATIO) * lengths[batch[0]]):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def _pool_windows(moments: np.ndarray) -> np.ndarray:
    """Combine (window, 2, unit) `moments` by the law of total variance."""
    means, variances = moments[:, 0], moments[:, 1]
    return np.concatenate([means.mean(axis=0), np.sqrt(variances.mean(axis=0) + means.var(axis=0))])
