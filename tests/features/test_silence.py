import numpy as np
import pytest

from parafuse.features import IS09, Recording
from parafuse.features.silence import extract_trimmed_speech, trim_silence
from parafuse.io.audio import load_audio
from parafuse.samples import Event

from helpers import create_tone

SOUND = create_tone(1)[5:-5]  # starts and ends away from a zero crossing
SYLLABLES = SOUND * np.abs(np.sin(np.linspace(0.5, 4 * np.pi, len(SOUND))))


def create_noise(seconds, level_db):
    """Return white noise at `level_db` relative to `SOUND`."""
    std = SOUND.std() * 10 ** (level_db / 20)
    return np.random.default_rng(0).normal(0, std, round(seconds * 16000))


def create_recording(*parts, events=None):
    return Recording(np.concatenate(parts).astype("f"), events)


def get_trimmed_duration(*parts, events=None):
    return trim_silence(create_recording(*parts, events=events)).duration


@pytest.mark.parametrize("gain", [1, 1e-3])
@pytest.mark.parametrize("level_db", [-60, -31, -29, -20])
def test_steady_noise_is_removed_at_any_gain(level_db, gain):
    noise = create_noise(2, level_db)
    duration = get_trimmed_duration(gain * noise, gain * SOUND, gain * noise)
    assert duration == pytest.approx(1, abs=0.04)


def test_click_and_dc_offset_are_not_sound():
    noise = create_noise(1, -50)
    noise[4000:4100] = 0.9
    assert get_trimmed_duration(noise + 0.05, SOUND + 0.05) == pytest.approx(1, abs=0.02)


def test_pauses_and_quiet_syllables_are_kept():
    duration = get_trimmed_duration(0.15 * SYLLABLES, np.zeros(16000), SOUND)
    assert duration == pytest.approx(3, abs=0.02)


def test_quiet_event_is_kept_and_shifted():
    parts = np.zeros(16000), create_noise(1, -45), SOUND, np.zeros(8000)
    trimmed = trim_silence(create_recording(*parts, events=(Event(1.5, 2, "sigh"),)))
    assert trimmed.events == (Event(0, 0.5, "sigh"),)
    assert trimmed.duration == pytest.approx(1.5, abs=1e-3)


def test_loud_event_does_not_remove_quiet_speech():
    duration = get_trimmed_duration(SYLLABLES / 40, SOUND, events=(Event(0.99, 2, "shout"),))
    assert duration == pytest.approx(2, abs=0.01)


def test_pause_next_to_a_leading_event_is_not_speech():
    recording = create_recording(
        create_tone(), np.zeros(8000), SOUND, events=(Event(0, 1, "laugh"),)
    )
    np.testing.assert_array_equal(extract_trimmed_speech(recording), SOUND.astype("f"))


def test_noise_around_an_event_is_not_speech():
    noise = create_noise(1, -55)
    recording = create_recording(noise, create_tone(), noise, events=(Event(1, 2, "laugh"),))
    assert IS09(trim=True)(recording) is None


@pytest.mark.parametrize("signal", [np.zeros(4000), np.ones(4000), np.ones(1), np.zeros(0)])
def test_signal_without_variation_is_unchanged(signal):
    assert get_trimmed_duration(signal) == len(signal) / 16000


def test_real_speech_keeps_its_energy_and_ignores_padding(shared):
    paths = sorted((shared / "corpora/emodb/wav").iterdir())[::25]
    assert paths
    for signal in map(load_audio, paths):
        expected = trim_silence(create_recording(signal)).signal
        assert np.square(expected).sum() > 0.95 * np.square(signal).sum()
        padded = create_recording(np.zeros(16001), signal, np.zeros(333))
        np.testing.assert_array_equal(trim_silence(padded).signal, expected)
