"""Audio augmentations. Speech and vocal bursts get the same ones, so that none predicts a label."""

import av
import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.signal import oaconvolve

from parafuse.augmentation.effects import EQUALIZER_FREQUENCIES, equalize, limit_band, resample
from parafuse.io.audio import SAMPLE_RATE

DECODER_BY_ENCODER = {"libmp3lame": "mp3float", "aac": "aac"}


def compute_rms(signal):
    return np.sqrt(np.mean(np.square(signal))) + 1e-9


def convert_db_to_gain(decibels):
    return 10 ** (decibels / 20)


def change_speed(signal, speed):
    """Resample `signal` to `speed` / 20 times its tempo and pitch."""
    return resample(signal, speed / 20)


def apply_random_filter(signal, rng, std_db=4.0, is_narrowband=False):
    """Apply a smooth random frequency response; with `is_narrowband`, a band-pass filter too."""
    signal = equalize(signal, rng.normal(0, std_db, len(EQUALIZER_FREQUENCIES)))
    if is_narrowband:
        signal = limit_band(signal, high_hz=rng.uniform(3400, 7500), low_hz=rng.uniform(60, 300))
    return signal


def add_reverberation(signal, rng):
    decay = rng.uniform(0.01, 0.08) * SAMPLE_RATE
    impulse_response = rng.normal(size=int(7 * decay))
    impulse_response *= np.exp(-np.arange(len(impulse_response)) / decay)
    impulse_response *= rng.uniform(0.1, 0.9) / np.linalg.norm(impulse_response)
    impulse_response[0] = 1
    return oaconvolve(signal, np.float32(impulse_response))[: len(signal)]


def generate_noise(sample_count, rng):
    """Return noise with an RMS of 1: white, or with a random negative spectral slope."""
    fft_size = next_fast_len(sample_count, real=True)
    slope = rng.choice([0, rng.uniform(0, 1)])
    spectrum = rfft(rng.standard_normal(fft_size, np.float32))
    signal = irfft(
        spectrum * np.linspace(1, 200, len(spectrum), dtype=np.float32) ** -slope, fft_size
    )
    return signal[:sample_count] / compute_rms(signal)


def generate_background(sample_count, rng):
    """Return a signal with an RMS of 1: decaying harmonic tones, or decaying noise bursts."""
    signal, is_musical = np.zeros(sample_count, dtype=np.float32), rng.random() < 0.6
    for _ in range(1 + int(sample_count / SAMPLE_RATE * rng.uniform(0.5, 4))):
        start = rng.integers(sample_count)
        time = (
            np.arange(min(int(rng.uniform(0.05, 1.2) * SAMPLE_RATE), sample_count - start) + 1)
            / SAMPLE_RATE
        )
        if is_musical:
            phase = np.float32(2 * np.pi * 110 * 2 ** (rng.integers(36) / 12) * time)
            part = sum(rng.random() / n * np.sin(n * phase) for n in range(1, 7))
        else:
            part = apply_random_filter(generate_noise(len(time), rng), rng, std_db=12)
            part /= compute_rms(part)
        part = part * np.exp(-time * rng.uniform(1, 8 if is_musical else 60))
        signal[start : start + len(time) - 1] += part[:-1]
    return signal / compute_rms(signal)


def apply_codec(signal, codec_name, rng):
    encoder, decoder = (
        av.CodecContext.create(codec_name, "w"),
        av.CodecContext.create(DECODER_BY_ENCODER[codec_name], "r"),
    )
    encoder.sample_rate, encoder.layout, encoder.format = SAMPLE_RATE, "mono", "fltp"
    encoder.bit_rate = int(rng.choice([16_000, 24_000, 32_000, 64_000]))
    encoder.open()
    decoder.extradata = encoder.extradata
    frame = av.AudioFrame.from_ndarray(np.float32(signal)[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoded = np.concatenate([f.to_ndarray()[0] for p in packets for f in decoder.decode(p)])
    return decoded[: len(signal)]


def simulate_recording(signal, voice_rms, rng):
    """Apply one room, microphone and codec to `signal`. Noise is scaled by `voice_rms`."""
    if rng.random() < 0.7:
        signal = add_reverberation(signal, rng)
    if rng.random() < 0.12:
        signal = signal + generate_background(len(signal), rng) * voice_rms * convert_db_to_gain(
            -rng.uniform(5, 25)
        )
    if rng.random() < 0.85:
        signal = signal + generate_noise(len(signal), rng) * voice_rms * convert_db_to_gain(
            -rng.uniform(12, 45)
        )
    if rng.random() < 0.25:
        signal = apply_random_filter(signal, rng, is_narrowband=True)
    signal = signal / (np.abs(signal).max() + 1e-9) * 0.9
    if rng.random() < 0.1:
        signal = apply_codec(signal, rng.choice(list(DECODER_BY_ENCODER)), rng)
    return np.clip(signal * convert_db_to_gain(rng.uniform(-36, 3)), -1, 1)
