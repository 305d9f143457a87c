"""Effects of speed, room, microphone and transmission, each with explicit parameters.

A `signal` has mono float32 samples at 16 kHz, with shape (time,). Every effect returns a new
float32 array that is aligned with it and, unless it resamples, equally long.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft
from scipy.signal import resample_poly

from parafuse.data.recording import Recording
from parafuse.io.audio import SAMPLE_RATE

MAX_RESAMPLING_DENOMINATOR = 100  # the resampling filter's length is proportional to it
EQUALIZER_FREQUENCIES = (0, 100, 250, 500, 1000, 2000, 4000, 6000, 8000)  # Hz
TELEPHONE_LOW_HZ, TELEPHONE_HIGH_HZ = 300.0, 3400.0
FILTER_PADDING = 400  # samples; keeps a filter's response from wrapping around
NOISE_CORNER_HZ = 100.0  # coloured noise is flat below it, or most of its power would be inaudible
MASK_GAIN = 0.01  # -40 dB; digital silence would be an outlier for logarithmic features

FRAME_LENGTH = 512
HOP_LENGTH = FRAME_LENGTH // 2
# The square root of a periodic Hann window: its squares sum to 1 at `HOP_LENGTH`.
SINE_WINDOW = np.sin(np.pi * np.arange(FRAME_LENGTH) / FRAME_LENGTH).astype(np.float32)


def change_speed(recording: Recording, factor: float) -> Recording:
    """Resample `recording` to `factor` times its tempo and pitch, and scale its event times."""
    signal = resample(recording.signal, factor)
    scale = len(signal) / len(recording.signal)
    events = recording.events and tuple(
        replace(event, start=event.start * scale, end=event.end * scale)
        for event in recording.events
    )
    return replace(recording, signal=signal, events=events)


def resample(signal: np.ndarray, factor: float) -> np.ndarray:
    """Return `signal` at the speed `round_factor(factor)`, with its length divided by that."""
    ratio = round_factor(factor)
    return np.asarray(resample_poly(signal, ratio.denominator, ratio.numerator), np.float32)


def round_factor(factor: float) -> Fraction:
    """Return the ratio nearest to `factor` that `resample` supports; the error is at most 0.5%."""
    return Fraction(factor).limit_denominator(MAX_RESAMPLING_DENOMINATOR)


def apply_gain(signal: np.ndarray, gain_db: float) -> np.ndarray:
    """Scale `signal` by `gain_db` decibels. The result may exceed full scale."""
    return np.asarray(signal * np.float32(10 ** (gain_db / 20)), np.float32)


def limit_peak(signal: np.ndarray) -> np.ndarray:
    """Scale `signal` down if a sample's magnitude exceeds 1."""
    return np.asarray(signal / np.abs(signal).max(initial=1), np.float32)


def equalize(signal: np.ndarray, gains_db: Sequence[float] | np.ndarray) -> np.ndarray:
    """Filter `signal` with a response that interpolates `gains_db` at `EQUALIZER_FREQUENCIES`."""

    def compute_response(frequencies: np.ndarray) -> np.ndarray:
        decibels = np.interp(frequencies, EQUALIZER_FREQUENCIES, gains_db).astype(np.float32)
        return np.asarray(np.exp(decibels * np.float32(np.log(10) / 20)))

    return _apply_filter(signal, compute_response)


def limit_band(
    signal: np.ndarray, low_hz: float = TELEPHONE_LOW_HZ, high_hz: float = TELEPHONE_HIGH_HZ
) -> np.ndarray:
    """Band-pass `signal`, with -6 dB at `low_hz` and `high_hz`; by default, to a telephone's band.

    The slopes are 24 dB per octave below the band, and 144 dB per octave above it.
    """
    return _apply_filter(
        signal, lambda hz: 1 / (1 + (low_hz / (hz + 1)) ** 4) / (1 + (hz / high_hz) ** 24)
    )


def add_noise(
    signal: np.ndarray, snr_db: float, rng: np.random.Generator, exponent: float = 1.0
) -> np.ndarray:
    """Add `generate_noise` with a power that is `snr_db` decibels below that of `signal`."""
    noise = generate_noise(len(signal), exponent, rng)
    return np.asarray(signal + apply_gain(noise * compute_rms(signal), -snr_db), np.float32)


def generate_noise(sample_count: int, exponent: float, rng: np.random.Generator) -> np.ndarray:
    """Return Gaussian noise with an RMS of 1, whose power density is 1 / frequency ** `exponent`.

    An `exponent` of 0 gives white noise, 1 pink and 2 brown.
    """
    fft_size = next_fast_len(sample_count + FILTER_PADDING, real=True)
    frequencies = np.maximum(_compute_bin_frequencies(fft_size), NOISE_CORNER_HZ)
    spectrum = rng.standard_normal(2 * len(frequencies), np.float32).view(np.complex64)
    noise = irfft(spectrum * frequencies ** np.float32(-exponent / 2), fft_size)[:sample_count]
    return np.asarray(noise / compute_rms(noise), np.float32)


def add_reverberation(
    signal: np.ndarray, decay_seconds: float, direct_db: float, rng: np.random.Generator
) -> np.ndarray:
    """Convolve `signal` with a unit-energy impulse response: an impulse and decaying noise.

    Args:
        signal: The dry audio. The reverberation after its end is discarded.
        decay_seconds: The time in which the reverberation decays by 60 dB (RT60).
        direct_db: The ratio of direct to reverberant energy.
        rng: Draws the noise.
    """
    length = max(round(decay_seconds * SAMPLE_RATE), 2)
    response = rng.standard_normal(length, np.float32)
    response *= np.logspace(0, -3, length, dtype=np.float32)
    response[0] = np.linalg.norm(response[1:]) * 10 ** (direct_db / 20)
    response /= np.linalg.norm(response)
    fft_size = next_fast_len(len(signal) + length, real=True)
    spectrum = rfft(signal, fft_size) * rfft(response, fft_size)
    return np.asarray(irfft(spectrum, fft_size)[: len(signal)], np.float32)


def mask_spectrogram(
    signal: np.ndarray,
    intervals: Sequence[tuple[float, float]],
    bands: Sequence[tuple[float, float]],
) -> np.ndarray:
    """Apply SpecAugment's masks to the STFT of `signal`, as an attenuation by `MASK_GAIN`.

    Args:
        signal: The audio.
        intervals: (start, end) pairs, as fractions of the duration.
        bands: (start, end) pairs, as fractions of the mel scale up to 8 kHz.
    """
    spectra = compute_stft(signal)
    times = np.arange(len(spectra)) * HOP_LENGTH / len(signal)
    mels = np.log1p(_compute_bin_frequencies(FRAME_LENGTH) / 700)
    mels /= mels[-1]
    gains = np.ones(spectra.shape, np.float32)
    for start, end in intervals:
        gains[(start <= times) & (times < end)] = MASK_GAIN
    for start, end in bands:
        gains[:, (start <= mels) & (mels < end)] = MASK_GAIN
    return invert_stft(spectra * gains, len(signal))


def compute_rms(signal: np.ndarray) -> float:
    """Return the root mean square of `signal`."""
    return float(np.sqrt(np.mean(np.square(signal, dtype=np.float64))))


def compute_stft(signal: np.ndarray) -> np.ndarray:
    """Return (frame, bin) spectra of `signal`. Frame i is centred on sample i * `HOP_LENGTH`."""
    padded = np.pad(signal, (HOP_LENGTH, HOP_LENGTH + -len(signal) % HOP_LENGTH))
    return np.asarray(rfft(sliding_window_view(padded, FRAME_LENGTH)[::HOP_LENGTH] * SINE_WINDOW))


def invert_stft(spectra: np.ndarray, sample_count: int) -> np.ndarray:
    """Return the first `sample_count` samples of the signal whose `compute_stft` is `spectra`."""
    return overlap_add(irfft(spectra) * SINE_WINDOW)[:sample_count]


def overlap_add(frames: np.ndarray) -> np.ndarray:
    """Sum half-overlapping (frame, sample) `frames`, from the first centre to the last."""
    hop_length = frames.shape[1] // 2
    return np.asarray(frames[:-1, hop_length:] + frames[1:, :hop_length], np.float32).ravel()


def _apply_filter(
    signal: np.ndarray, compute_response: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Apply the zero-phase filter whose gain at each frequency in Hz `compute_response` gives."""
    fft_size = next_fast_len(len(signal) + FILTER_PADDING, real=True)
    spectrum = rfft(signal, fft_size) * compute_response(_compute_bin_frequencies(fft_size))
    return np.asarray(irfft(spectrum, fft_size)[: len(signal)], np.float32)


def _compute_bin_frequencies(fft_size: int) -> np.ndarray:
    return np.arange(fft_size // 2 + 1, dtype=np.float32) * np.float32(SAMPLE_RATE / fft_size)
