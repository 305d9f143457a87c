"""Decoding any audio file or array to 16 kHz mono, whole or in blocks."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np

from parafuse.errors import InputError
from parafuse.io.audio_arrays import convert_array_to_frames
from parafuse.io.audio_files import MAX_AUDIO_BYTES, MAX_HOURS, AudioFile, Gap
from parafuse.io.audio_tracks import compute_envelope, select_speech_track

__all__ = [
    "DECODER_VERSION", "MAX_AUDIO_BYTES", "MAX_HOURS", "SAMPLE_RATE", "AudioInput",
    "check_duration", "iterate_audio_blocks", "load_audio",
]  # fmt: skip

SAMPLE_RATE = 16_000
DECODER_VERSION = 2  # part of cache keys; increment it when any file decodes to other samples
BLOCK_SIZE = 30 * SAMPLE_RATE
MIN_RELATIVE_CHANNEL_POWER = 1e-4  # 40 dB below the loudest channel

AudioInput = str | os.PathLike[str] | np.ndarray
Blocks = Iterable[np.ndarray]  # each has shape (channel, time), and the channel count may change


def load_audio(
    audio: AudioInput, sample_rate: int | None = None, channel: int | None = None
) -> np.ndarray:
    """Decode `audio` to mono float32 samples at `SAMPLE_RATE`, with shape (time,).

    Sample 0 is the start of the container's time line; a late start and gaps become silence.

    Args:
        audio: A file's path, or an array of samples.
        sample_rate: The array's sample rate in hertz; None for a file.
        channel: The 0-based channel to return; None to mix the channels.

    Raises:
        InputError: `audio` is empty, not audio, damaged, truncated or longer than `MAX_HOURS`,
            has several tracks that may be speech, or has no such `channel`.
    """
    blocks = list(_create_decoder(audio, sample_rate, limit_duration=True)())
    if channel is None:
        return np.concatenate([*_mix_channels(blocks, lambda: blocks)])
    # A mono section of a multichannel file belongs to every channel, as it does in a player.
    count = min({len(block) for block in blocks} - {1}, default=1)
    if not 0 <= channel < count:
        raise InputError(
            f"channel is {channel}, but the audio has {count} channel{'s' * (count > 1)}, "
            "numbered from 0"
        )
    return np.concatenate([block[min(channel, len(block) - 1)] for block in blocks])


def iterate_audio_blocks(audio: AudioInput, sample_rate: int | None = None) -> Iterator[np.ndarray]:
    """Yield the samples that `load_audio` returns, in blocks of at most `BLOCK_SIZE`.

    Memory is bounded, so `audio` may have any duration. An `InputError` can follow some blocks.
    """
    decode = _create_decoder(audio, sample_rate, limit_duration=False)
    blocks = decode()
    first_blocks = list(itertools.islice(blocks, 2))
    if len(first_blocks) == 1:
        return _mix_channels(first_blocks, lambda: first_blocks)
    return _mix_channels(itertools.chain(first_blocks, blocks), decode)


def check_duration(seconds: float) -> None:
    """Raise an `InputError` if `seconds` exceeds `MAX_HOURS`."""
    if seconds > MAX_HOURS * 3600:
        raise InputError(f"too long: the limit is {MAX_HOURS} hours of audio")


def _create_decoder(
    audio: AudioInput, sample_rate: int | None, limit_duration: bool
) -> Callable[[], Iterator[np.ndarray]]:
    """Return a function that decodes `audio` from its start to (channel, time) blocks."""
    if not isinstance(audio, str | os.PathLike):
        return lambda: _resample(convert_array_to_frames(audio, sample_rate), limit_duration)
    if sample_rate is not None:
        raise InputError(f"sample_rate is for arrays, and a file has its own; got {sample_rate}")
    file = AudioFile(Path(audio))
    if limit_duration:
        check_duration(file.declared_duration)

    def decode(track: int, allow_empty: bool = False) -> Iterator[np.ndarray]:
        return _resample(file.decode_frames(track), limit_duration, allow_empty)

    if len(file.tracks) == 1:
        return partial(decode, file.tracks[0])
    envelopes = {
        track: compute_envelope(decode(track, allow_empty=True), SAMPLE_RATE)
        for track in file.tracks
    }
    return partial(decode, select_speech_track(envelopes))


def _resample(
    frames: Iterable[av.AudioFrame | Gap], limit_duration: bool, allow_empty: bool = False
) -> Iterator[np.ndarray]:
    """Yield (channel, time) blocks at `SAMPLE_RATE`, with mono silence for each gap."""
    sample_count = 0
    try:
        for key, section in itertools.groupby(frames, _get_section_key):
            if isinstance(key, Gap):
                blocks = _generate_silence(round(key.end * SAMPLE_RATE) - sample_count)
            else:
                blocks = _resample_section(f for f in section if not isinstance(f, Gap))
            for block in blocks:
                sample_count += block.shape[1]
                if limit_duration:  # the declared duration may be wrong
                    check_duration(sample_count / SAMPLE_RATE)
                yield block
    except (av.FFmpegError, ValueError) as error:
        raise InputError(f"the audio is damaged ({error})") from None
    if not (sample_count or allow_empty):
        raise InputError("the audio has no samples")


def _get_section_key(frame: av.AudioFrame | Gap) -> tuple[int, str, str] | Gap:
    """Return a key that is equal for frames that one resampler accepts."""
    if isinstance(frame, Gap):
        return frame
    return frame.sample_rate, frame.layout.name, frame.format.name


def _resample_section(frames: Iterable[av.AudioFrame]) -> Iterator[np.ndarray]:
    resampler = av.AudioResampler(format="fltp", rate=SAMPLE_RATE, frame_size=BLOCK_SIZE)
    for frame in itertools.chain(frames, [None]):
        for resampled in resampler.resample(frame):
            if not np.isfinite(block := resampled.to_ndarray()).all():
                raise InputError("the audio has samples that are not finite numbers")
            yield block


def _generate_silence(sample_count: int) -> Iterator[np.ndarray]:
    """Yield mono blocks of zeros. They are broadcast views, which occupy no memory."""
    for start in range(0, sample_count, BLOCK_SIZE):
        yield np.broadcast_to(np.float32(0), (1, min(BLOCK_SIZE, sample_count - start)))


def _mix_channels(blocks: Blocks, get_all_blocks: Callable[[], Blocks]) -> Iterator[np.ndarray]:
    """Yield each of `blocks` as mono.

    The weights depend on the whole signal, so the first multichannel block calls `get_all_blocks`
    for a second pass.
    """
    weights = {1: np.ones(1, np.float32)}
    for block in blocks:
        if len(block) not in weights:
            products = _sum_channel_products(get_all_blocks())
            weights |= {count: _compute_mix_weights(matrix) for count, matrix in products.items()}
        yield np.einsum("c,ct->t", weights[len(block)], block)


def _sum_channel_products(blocks: Blocks) -> dict[int, np.ndarray]:
    """Return, for each channel count, the (channel, channel) inner products of the channels."""
    products: dict[int, np.ndarray] = {}
    for block in blocks:
        matrix = np.einsum("it,jt->ij", block, block, dtype=float)
        products[len(block)] = products.get(len(block), 0) + matrix
    return products


def _compute_mix_weights(products: np.ndarray) -> np.ndarray:
    """Return weights that average the active channels, or select the loudest if they cancel."""
    power = products.diagonal()
    is_active = power >= MIN_RELATIVE_CHANNEL_POWER * power.max()
    mean = is_active / is_active.sum()
    cancels = mean @ products @ mean < power[is_active].mean() / is_active.sum() / 2
    return np.asarray(np.arange(len(power)) == power.argmax() if cancels else mean, np.float32)
