"""Removal of leading and trailing silence: digital silence, faint noise and steady room noise.

The frames are aligned to the largest sample and none of the silence is kept, so the result does not
depend on the length of the silence. Levels are relative, so nor does it depend on the gain.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from parafuse.data.recording import Recording, crop_events, is_audible
from parafuse.io.audio import SAMPLE_RATE

TRIM_VERSION = 2  # increment when the result changes; the golden-value tests detect that
FRAME_LENGTH = SAMPLE_RATE // 50
MEDIAN_FRAMES = 5  # a click of up to two frames is not a sound
# In dB relative to the reference, which is the loudest frame of speech.
SILENCE_DB = -30  # about the range from the strongest vowel to the weakest consonant
# A pretrained encoder also uses breaths and decays, and expects audio to start and end quietly.
ENCODER_SILENCE_DB = -40
ENCODER_MARGIN_SAMPLES = SAMPLE_RATE // 10
MAX_NOISE_DB = -15
# Noise is steady if its level has a small interquartile range for longer than a syllable lasts.
NOISE_FRAMES = 15
MAX_NOISE_RANGE_DB = 3
NOISE_MARGIN_DB = 6  # a sound exceeds the noise by this much
# A loud event raises the reference to at least this level, in case the rest is only noise.
MIN_REFERENCE_DB = -15


def check_trim(trim: object) -> None:
    """Raise ValueError unless `trim`, an argument of a feature set, is a boolean."""
    if not isinstance(trim, bool):
        raise ValueError(f"trim must be true or false, got {trim!r}")


def get_trim_settings(trim: bool) -> dict[str, Any] | None:
    """Return the constants of `trim_silence` for a feature set's `preprocessing`, if `trim`."""
    if not trim:
        return None
    return {
        "version": TRIM_VERSION,
        "frame_length": FRAME_LENGTH,
        "median_frames": MEDIAN_FRAMES,
        "silence_db": SILENCE_DB,
        "max_noise_db": MAX_NOISE_DB,
        "noise_frames": NOISE_FRAMES,
        "max_noise_range_db": MAX_NOISE_RANGE_DB,
        "noise_margin_db": NOISE_MARGIN_DB,
        "min_reference_db": MIN_REFERENCE_DB,
    }


def get_encoder_trim_settings(trim: bool) -> dict[str, Any] | None:
    """As `get_trim_settings`, for `trim_for_encoder`."""
    settings = get_trim_settings(trim)
    return settings and settings | {
        "silence_db": ENCODER_SILENCE_DB,
        "margin": ENCODER_MARGIN_SAMPLES,
    }


def trim_silence(recording: Recording, silence_db: float = SILENCE_DB) -> Recording:
    """Return `recording` from its first sound or event to its last, with the events shifted.

    Audio below `silence_db`, relative to the loudest speech, is silence.
    """
    if not recording.signal.any():
        return recording
    is_speech = recording.get_speech_mask()
    start, end = _find_span(recording.signal != 0)
    sound_start, sound_end = _find_sound(
        recording.signal[start:end], is_speech[start:end], silence_db
    )
    start, end = start + sound_start, start + sound_end
    if not is_speech.all():
        events_start, events_end = _find_span(~is_speech)
        start, end = min(start, events_start), max(end, events_end)
    events = crop_events(recording.events, start / SAMPLE_RATE, end / SAMPLE_RATE)
    return replace(recording, signal=recording.signal[start:end], events=events)


def extract_trimmed_speech(recording: Recording, silence_db: float = SILENCE_DB) -> np.ndarray:
    """Return the signal of `recording` without its events and without silence at either end."""
    speech = trim_silence(recording, silence_db).speech()
    # Removing a first or last event exposes the pause next to it.
    return trim_silence(Recording(speech, None), silence_db).signal if recording.events else speech


def trim_for_encoder(recording: Recording, speech_only: bool = True) -> np.ndarray | None:
    """Return the trimmed signal between margins of zeros, or None if nothing audible is left.

    With `speech_only`, the events are removed too.
    """
    if speech_only:
        signal = extract_trimmed_speech(recording, ENCODER_SILENCE_DB)
    else:
        signal = trim_silence(recording, ENCODER_SILENCE_DB).signal
    return np.pad(signal, ENCODER_MARGIN_SAMPLES) if is_audible(signal) else None


def _find_span(mask: np.ndarray) -> tuple[int, int]:
    """Return the index of the first true value of `mask`, and the index after its last."""
    return int(mask.argmax()), len(mask) - int(mask[::-1].argmax())


def _find_sound(signal: np.ndarray, is_speech: np.ndarray, silence_db: float) -> tuple[int, int]:
    """Return the index of the first sample of sound in `signal`, and the index after its last."""
    offset = -int(np.abs(signal).argmax()) % FRAME_LENGTH
    padding = offset, -(offset + len(signal)) % FRAME_LENGTH
    frames = np.pad(signal, padding).reshape(-1, FRAME_LENGTH)
    levels = _compute_levels(frames)
    reference = levels.max()
    if reference == -np.inf:  # a constant or a click
        return 0, len(signal)
    if not is_speech.all():
        speech_levels = _compute_levels(frames * np.pad(is_speech, padding).reshape(frames.shape))
        reference = max(speech_levels.max(), reference + MIN_REFERENCE_DB)
    start = _find_onset(frames, levels, reference, silence_db)
    end = frames.size - _find_onset(frames[::-1, ::-1], levels[::-1], reference, silence_db)
    return max(start - offset, 0), min(end - offset, len(signal))


def _compute_levels(frames: np.ndarray) -> np.ndarray:
    """Return the median-filtered level in dB of (frame, sample) `frames`, without DC offset."""
    power = np.pad(frames.var(axis=1).astype(float), MEDIAN_FRAMES // 2)
    with np.errstate(divide="ignore"):
        levels: np.ndarray = 10 * np.log10(np.median(sliding_window_view(power, MEDIAN_FRAMES), 1))
    return levels


def _find_onset(frames: np.ndarray, levels: np.ndarray, reference: float, silence_db: float) -> int:
    """Return the index of the first sample that follows the silence and any steady noise."""
    threshold = reference + silence_db
    index = int(np.argmax(levels >= threshold))
    while (head := levels[index : index + NOISE_FRAMES]).max() <= reference + MAX_NOISE_DB:
        lower, median, upper = np.sort(head)[np.arange(1, 4) * len(head) // 4]
        if lower + MAX_NOISE_RANGE_DB <= upper:
            break
        threshold = max(median + NOISE_MARGIN_DB, reference + silence_db)
        index += 1 + int(np.argmax(levels[index + 1 :] >= threshold))
    return index * FRAME_LENGTH + int(np.argmax(np.abs(frames[index]) >= 10 ** (threshold / 20)))
