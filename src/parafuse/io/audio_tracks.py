"""Selecting the track with speech from a file that has several, as screen recordings do."""

from collections.abc import Iterable, Mapping

import numpy as np

from parafuse.errors import InputError

WINDOW_SECONDS = 0.05
MIN_AMPLITUDE = 1e-4  # RMS; -80 dB relative to full scale
NOISE_FLOOR_PERCENTILE = 20
MIN_PEAK_RATIO = 1.4  # 3 dB above the noise floor
MIN_PEAK_WINDOW_COUNT = 3
MIN_DUPLICATE_CORRELATION = 0.95


def compute_envelope(blocks: Iterable[np.ndarray], sample_rate: int) -> np.ndarray:
    """Return the RMS amplitude of (channel, time) `blocks` in each window, with shape (window,)."""
    window_size = round(WINDOW_SECONDS * sample_rate)
    remainder, powers = np.zeros(0), [np.zeros(0)]
    for block in blocks:
        power = np.concatenate([remainder, np.square(block, dtype=float).mean(axis=0)])
        windows, remainder = np.split(power, [len(power) - len(power) % window_size])
        powers.append(windows.reshape(-1, window_size).mean(axis=1))
    return np.asarray(np.sqrt(np.concatenate(powers)))


def select_speech_track(envelopes: Mapping[int, np.ndarray]) -> int:
    """Return the only track that may be speech, given each track's envelope.

    Silence and stationary sound, such as hum or hiss, are not speech. Tracks with the same envelope
    are copies, and the first is used. If every track is stationary, any audible one may be speech.

    Raises:
        InputError: Several different tracks may be speech.
    """
    audible = [track for track, envelope in envelopes.items() if (envelope > MIN_AMPLITUDE).any()]
    candidates = [track for track in audible if _is_modulated(envelopes[track])] or audible
    first = (candidates or list(envelopes))[0]
    if not all(_is_duplicate(envelopes[first], envelopes[track]) for track in candidates[1:]):
        raise InputError(
            f"the audio tracks {', '.join(map(str, candidates))} differ, and each may be speech; "
            f"extract the right one, as in: ffmpeg -i FILE -map 0:a:{first} "
            "-af aresample=async=1:first_pts=0 OUTPUT.wav"
        )
    return first


def _is_modulated(envelope: np.ndarray) -> bool:
    noise_floor = np.percentile(envelope[envelope > MIN_AMPLITUDE], NOISE_FLOOR_PERCENTILE)
    return bool((envelope > MIN_PEAK_RATIO * noise_floor).sum() >= MIN_PEAK_WINDOW_COUNT)


def _is_duplicate(first: np.ndarray, second: np.ndarray) -> bool:
    size = max(len(first), len(second))
    padded = [np.pad(envelope, (0, size - len(envelope))) for envelope in (first, second)]
    if not all(envelope.std() for envelope in padded):  # the correlation is undefined
        return np.array_equal(padded[0], padded[1])
    return bool(np.corrcoef(padded)[0, 1] >= MIN_DUPLICATE_CORRELATION)
