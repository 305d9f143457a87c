"""Each effect changes what it names by the requested amount, and `Augmentation` combines them."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter, welch

from parafuse.augmentation import Augmentation, effects
from parafuse.augmentation.policy import EFFECTS
from parafuse.augmentation.voice import shift_voice
from parafuse.data.recording import Recording
from parafuse.errors import ConfigError
from parafuse.samples import Event

from helpers import create_tone

FORMANTS = (700, 1800, 3000)
ALL_EFFECTS = Augmentation(**dict.fromkeys(EFFECTS, 1))


def create_noise(seconds=4):
    return np.random.default_rng(0).normal(0, 0.1, round(seconds * 16000)).astype(np.float32)


def simulate_vowel(period):
    signal = np.float32(np.arange(16000) % period == 0)
    for hertz in FORMANTS:
        signal = lfilter([1], [1, -1.92 * np.cos(2 * np.pi * hertz / 16000), 0.96**2], signal)
    return np.float32(0.3 * signal / np.abs(signal).max())


def compute_autocorrelation(signal):
    return np.fft.irfft(np.abs(np.fft.rfft(signal * np.hanning(len(signal)), 32768)) ** 2)


def measure_f0(signal):
    values = compute_autocorrelation(signal[4000:5600])[40:260]
    first = np.argmax(values > 0.8 * values.max())
    return 16000 / (40 + first + values[first : first + 10].argmax())


def measure_formants(signal):
    values = compute_autocorrelation(signal.astype(float))
    roots = np.roots([1, *-solve_toeplitz(values[:10], values[1:11])])
    strongest = sorted(roots[roots.imag > 0], key=abs)[-len(FORMANTS) :]
    return np.sort(np.angle(strongest)) * 16000 / (2 * np.pi)


def measure_gains_db(before, after, frequencies):
    (hertz, reference), (_, power) = (welch(s, 16000, nperseg=1024) for s in (before, after))
    return np.interp(frequencies, hertz, 10 * np.log10(power / reference))


@pytest.mark.parametrize("period", [160, 110])  # LPC is biased toward sparser harmonics
@pytest.mark.parametrize(
    ("semitones", "factor"), [(3, 1), (-3, 1), (0, 1.14), (0, 0.88), (3, 0.9), (-3, 1.1)]
)
def test_pitch_and_formants_shift_independently(period, semitones, factor):
    vowel = simulate_vowel(period)
    shifted = shift_voice(vowel, semitones, factor)
    assert len(shifted) == len(vowel)
    assert shifted.std() == pytest.approx(vowel.std(), rel=0.02)
    assert measure_f0(shifted) == pytest.approx(16000 / period * 2 ** (semitones / 12), rel=0.015)
    assert measure_formants(shifted) == pytest.approx(np.multiply(FORMANTS, factor), rel=0.06)


@pytest.mark.parametrize("name", EFFECTS)
def test_events_stay_on_their_sound(name):
    signal = np.float32(np.concatenate([np.zeros(32000), create_tone(1, 500), np.zeros(16000)]))
    augmentation = Augmentation(**{name: 1}, speed_factor=0.8, noise_snr_db=30, reverb_seconds=0.1)
    recording = Recording(signal, (Event(2, 3, "laugh"),))
    result = augmentation.apply(recording, np.random.default_rng(0))
    scale = 1.25 if name == "speed" else 1
    assert (result.duration, result.events) == (4 * scale, (Event(2 * scale, 3 * scale, "laugh"),))
    loud = np.flatnonzero(np.abs(result.signal) > 0.5 * result.signal.max()) / 16000
    assert loud[[0, -1]] == pytest.approx([2 * scale, 3 * scale], abs=0.03)
    assert not np.array_equal(result.signal, signal)


def test_speed_scales_the_pitch_and_keeps_unknown_events_unknown():
    result = effects.change_speed(Recording(simulate_vowel(100), None), 1.25)
    assert (measure_f0(result.signal), result.duration, result.events) == (200, 0.8, None)


@pytest.mark.parametrize("exponent", [0, 1, 2])
def test_noise_has_the_requested_ratio_and_slope(exponent):
    signal = np.float32(create_tone(8))
    noise = effects.add_noise(signal, 12, np.random.default_rng(1), exponent) - signal
    assert 20 * np.log10(signal.std() / noise.std()) == pytest.approx(12, abs=0.05)
    low, high = measure_gains_db(create_noise(8), noise, [400, 4000])
    assert low - high == pytest.approx(10 * exponent, abs=1.5)


def test_reverberation_has_the_requested_decay_and_ratio():
    impulse = np.float32(np.arange(16000) == 0)
    response = effects.add_reverberation(impulse, 0.6, 5, np.random.default_rng(0))
    assert 10 * np.log10(response[0] ** 2 / np.sum(response[1:] ** 2)) == pytest.approx(5, abs=0.01)
    assert 20 * np.log10(response[1:801].std() / response[4801:5601].std()) == pytest.approx(
        30, abs=1
    )


def test_filters_have_the_requested_response():
    noise, gains_db = create_noise(), [0, 0, 0, 6, 0, -6, 0, 3, 0]
    equalized = effects.equalize(noise, gains_db)
    assert measure_gains_db(noise, equalized, [500, 2000, 6000]) == pytest.approx(
        [6, -6, 3], abs=0.3
    )
    measured = measure_gains_db(noise, effects.limit_band(noise), [300, 1500, 3400, 100, 4500])
    assert measured[:3] == pytest.approx([-6, 0, -6], abs=0.5)
    assert max(measured[3:]) < -30
    assert effects.apply_gain(noise, -20) == pytest.approx(noise / 10, rel=1e-5)


def test_masks_attenuate_only_their_interval_and_band():
    noise = create_noise()
    masked = effects.mask_spectrogram(noise, [(0.25, 0.5)], [])
    assert masked[16500:31500] == pytest.approx(noise[16500:31500] / 100, abs=1e-6)
    assert masked[32500:] == pytest.approx(noise[32500:], abs=1e-6)
    masked = effects.mask_spectrogram(noise, [], [(0.5, 0.6)])  # 1768 to 2475 Hz
    assert measure_gains_db(noise, masked, [1500, 2100, 2800]) == pytest.approx([0, -40, 0], abs=2)


@pytest.mark.parametrize(
    "signal",
    [
        np.zeros(4000),
        np.ones(1),
        create_tone(0.01),
        create_tone(0.1),
        1e-30 * create_tone(),
        10 * create_tone(),
        np.ones(3000),
    ],
)
def test_result_is_finite_float32_and_reproducible(signal):
    recording = Recording(np.float32(signal), ())
    recording.signal.flags.writeable = False
    for seed in range(8):
        first, second = (ALL_EFFECTS.apply(recording, np.random.default_rng(seed)) for _ in "ab")
        assert first.signal.dtype == np.float32
        assert np.abs(first.signal).max() <= 1
        assert first.duration >= min(recording.duration, 0.1)
        np.testing.assert_array_equal(first.signal, second.signal)


def test_effect_is_applied_with_its_probability():
    recording, rng = Recording(create_noise(0.1), ()), np.random.default_rng(0)
    results = [Augmentation(gain=0.25).apply(recording, rng) for _ in range(1000)]
    assert np.mean([result is not recording for result in results]) == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"reverberation": 1}, "unknown key 'reverberation'; the keys are pitch, .*reverb"),
        ({"speed": 1.1}, "speed must be a probability from 0 to 1, got 1.1"),
        ({"speed": [0.1, 0.2]}, "speed must be a probability"),
        ({"noise": "0.5"}, "got '0.5'"),
        ({"noise": float("nan")}, "got nan"),
        ({"speed_factor": [1.1, 0.9]}, r"speed_factor must be \[minimum, maximum\]"),
        ({"speed_factor": [0, 1]}, "from 0.5 to 2"),
    ],
)
def test_invalid_setting_is_rejected(values, message):
    with pytest.raises(ConfigError, match=message):
        Augmentation.from_dict(values)


def test_config_does_not_import_scipy():
    code = "import sys, parafuse.channels.extraction; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
