import numpy as np
import opensmile

from parafuse.features import IS09, Recording
from parafuse.io.audio import load_audio
from parafuse.samples import Event

from helpers import create_tone, write_audio


def compute_is09(signal, events=None):
    return IS09(trim=False)(Recording(signal.astype(np.float32), events))


def test_features_equal_opensmile_on_the_file(tmp_path):
    path = write_audio(tmp_path / "a.wav", create_tone() * np.linspace(0, 1, 16000))
    expected = opensmile.Smile(opensmile.FeatureSet.IS09).process_file(path).to_numpy()[0]
    assert expected.shape == (384,)
    np.testing.assert_array_equal(compute_is09(load_audio(path)), expected)


def test_events_are_removed():
    interrupted = np.concatenate(
        [create_tone()[:8000], 2 * create_tone(0.5, 900), create_tone()[8000:]]
    )
    np.testing.assert_array_equal(
        compute_is09(interrupted, (Event(0.5, 1, "shout"),)), compute_is09(create_tone())
    )


def test_samples_over_full_scale_do_not_wrap():
    zero_crossings = slice(13 * 12, 14 * 12)  # wrapped peaks would add crossings
    np.testing.assert_allclose(
        compute_is09(7 * create_tone())[zero_crossings],
        compute_is09(create_tone())[zero_crossings],
        atol=0.01,
    )
    square = np.sign(create_tone() + 1e-9)
    np.testing.assert_array_equal(compute_is09(square), compute_is09(square * 32767 / 32768))


def test_abstains_without_speech():
    assert compute_is09(create_tone(), (Event(0.01, 1, "laugh"),)) is None
