"""Pitch and formant shifts, which simulate another speaker and keep the timing.

Signals are as in `effects`.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct, idct

from parafuse.augmentation.effects import (
    compute_rms,
    compute_stft,
    invert_stft,
    overlap_add,
    resample,
    round_factor,
)

STRETCH_HOP_LENGTH = 192  # 12 ms
MAX_STRETCH_OFFSET = 128  # samples, in each direction; covers one period of an F0 down to 63 Hz
STRETCH_WINDOW = np.hanning(2 * STRETCH_HOP_LENGTH + 1)[:-1].astype(np.float32)

# Quefrencies below 1.75 ms, which exclude the harmonics of an F0 up to 570 Hz.
CEPSTRUM_ORDER = 28
ENVELOPE_ITERATIONS = 4
ENVELOPE_FLOOR = 1e-4  # -80 dB, relative to a frame's strongest bin
MAX_LOG_GAIN = np.float32(np.log(10) * 24 / 20)  # 24 dB; more would amplify an empty band's noise


def shift_voice(
    signal: np.ndarray, semitones: float = 0.0, formant_factor: float = 1.0
) -> np.ndarray:
    """Shift F0 by `semitones`, and independently multiply the formants by `formant_factor`.

    The length and the RMS of `signal` are kept. Time stretching and resampling scale F0 and the
    formants together; a filter then moves the formants to their target.
    """
    pitch_factor, shifted = float(round_factor(2 ** (semitones / 12))), signal
    if pitch_factor != 1:
        shifted = resample(_stretch_time(signal, pitch_factor), pitch_factor)[: len(signal)]
    if formant_factor != pitch_factor:
        shifted = _warp_envelope(shifted, formant_factor / pitch_factor)
    return np.asarray(shifted * (compute_rms(signal) / (compute_rms(shifted) or 1)), np.float32)


def _stretch_time(signal: np.ndarray, factor: float) -> np.ndarray:
    """Return `signal` at least `factor` times as long, with the same F0 and formants.

    This is waveform-similarity overlap-add (WSOLA): each frame is read at the offset from its
    nominal position at which it correlates best with the continuation of the previous frame.
    """
    hop_length, frame_length = STRETCH_HOP_LENGTH, len(STRETCH_WINDOW)
    frame_count = int(len(signal) * factor / hop_length) + 2
    # In `padded`, a search interval starts at the index that its centre has in `signal`.
    search_starts = np.round(np.arange(frame_count) * hop_length / factor).astype(int).tolist()
    search_length = frame_length + 2 * MAX_STRETCH_OFFSET
    end_padding = max(search_starts[-1] - len(signal), 0) + search_length
    padded = np.pad(signal, (search_length // 2, end_padding))
    energies = np.cumsum(np.square(padded, dtype=np.float64))
    energies = energies[frame_length - 1 :] - np.append(0, energies[:-frame_length])
    inverse_norms = (1 / np.sqrt(energies + 1e-12)).astype(np.float32)  # by a frame's start
    starts = [MAX_STRETCH_OFFSET]
    for search_start in search_starts[1:]:
        continuation = padded[starts[-1] + hop_length :][:frame_length]
        scores = np.correlate(padded[search_start : search_start + search_length], continuation)
        scores *= inverse_norms[search_start : search_start + len(scores)]
        best = int(scores.argmax())
        starts.append(search_start + (best if scores[best] > 0 else MAX_STRETCH_OFFSET))
    return overlap_add(sliding_window_view(padded, frame_length)[starts] * STRETCH_WINDOW)


def _warp_envelope(signal: np.ndarray, factor: float) -> np.ndarray:
    """Scale the frequency axis of each frame's spectral envelope by `factor`; keep its energy."""
    spectra = compute_stft(signal)
    magnitudes = np.abs(spectra)
    envelopes = _estimate_envelopes(magnitudes)
    last_bin = envelopes.shape[1] - 1
    # Without these annotations, mypy takes minutes over NumPy's overloads.
    positions: np.ndarray = np.minimum(np.arange(last_bin + 1, dtype=np.float32) / factor, last_bin)
    lower: np.ndarray = np.minimum(positions.astype(int), last_bin - 1)
    fractions: np.ndarray = (positions - lower).astype(np.float32)
    warped: np.ndarray = envelopes[:, lower] * (1 - fractions) + envelopes[:, lower + 1] * fractions
    gains: np.ndarray = np.exp(np.clip(warped - envelopes, -MAX_LOG_GAIN, MAX_LOG_GAIN))
    before: np.ndarray = np.linalg.norm(magnitudes, axis=1, keepdims=True)
    after: np.ndarray = np.linalg.norm(magnitudes * gains, axis=1, keepdims=True) + 1e-20
    gains *= before / after
    return invert_stft(spectra * gains, len(signal))


def _estimate_envelopes(magnitudes: np.ndarray) -> np.ndarray:
    """Return the natural logarithm of a smooth envelope of each row of (frame, bin) `magnitudes`.

    Cepstral smoothing is repeated on the maximum of the spectrum and its last result, so that the
    envelope follows the harmonics' peaks and not the gaps between them.
    """
    floors = magnitudes.max(axis=1, keepdims=True) * ENVELOPE_FLOOR + 1e-20
    envelopes = log_magnitudes = np.log(np.maximum(magnitudes, floors))
    for _ in range(ENVELOPE_ITERATIONS):
        cepstra = dct(np.maximum(log_magnitudes, envelopes), type=1)[:, :CEPSTRUM_ORDER]
        envelopes = idct(cepstra, type=1, n=magnitudes.shape[1])
    return np.asarray(envelopes)
