"""Converting an array of samples to the frames that a file's decoder yields."""

from collections.abc import Iterator
from numbers import Real

import av
import numpy as np

from parafuse.errors import InputError

MIN_SAMPLE_RATE = 1000
MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 8
MAX_FLOAT_PEAK = 100  # full scale is 1; larger values are integer samples cast to float
FRAME_SIZE = 2**16


def convert_array_to_frames(audio: object, sample_rate: float | None) -> Iterator[av.AudioFrame]:
    """Yield `audio` as float frames with a full scale of 1.

    Args:
        audio: Samples with shape (time,), (time, channel) or (channel, time).
        sample_rate: The sample rate of `audio`, in hertz.
    """
    if not (isinstance(sample_rate, Real) and MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE):
        raise InputError(
            f"an array needs its sample_rate in hertz, such as 16000; got {sample_rate!r}"
        )
    channels = _convert_to_channels_first(audio)
    zero_level, full_scale = _infer_scale(channels)
    for start in range(0, channels.shape[1], FRAME_SIZE):
        samples = channels[:, start : start + FRAME_SIZE].astype(np.float32, order="C")
        samples = (samples - zero_level) / full_scale
        frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=f"{len(samples)}c")
        frame.sample_rate = round(sample_rate)
        yield frame


def _convert_to_channels_first(audio: object) -> np.ndarray:
    """Return `audio` with shape (channel, time). The shorter axis is the channel axis."""
    array = np.asarray(audio)
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise InputError(
            "audio is a path, or an array of numbers with one or two axes; "
            f"got {array.dtype} with shape {array.shape}"
        )
    if not array.size:
        raise InputError("the audio has no samples")
    channels = np.atleast_2d(array)
    if min(channels.shape) > MAX_CHANNELS:
        raise InputError(f"an array of shape {array.shape} has more than {MAX_CHANNELS} channels")
    return channels if len(channels) <= channels.shape[1] else channels.T


def _infer_scale(samples: np.ndarray) -> tuple[float, float]:
    """Return the zero level and the full scale of `samples`, from their dtype.

    A peak that contradicts the dtype is an `InputError`: a wrong scale changes every level feature.
    """
    peak, bits = max(-float(samples.min()), float(samples.max())), 8 * samples.itemsize
    is_float = samples.dtype.kind == "f"
    is_ambiguous = (
        MAX_FLOAT_PEAK < peak < np.inf if is_float else bits > 16 and 0 < peak <= 2 ** (bits - 9)
    )
    if is_ambiguous:
        raise InputError(
            f"the array is {samples.dtype} and peaks at {peak:g}, so its full scale is unclear; "
            "pass floats from -1 to 1, or int16"
        )
    half_range = 2.0 ** (bits - 1)
    return (0, 1) if is_float else (half_range * (samples.dtype.kind == "u"), half_range)
