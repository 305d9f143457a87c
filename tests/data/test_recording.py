import numpy as np
import pytest

from parafuse.data.recording import load_recording
from parafuse.errors import InputError
from parafuse.samples import Clip, Event, Sample

from helpers import create_tone, write_audio


def test_clips_and_events_are_joined_on_one_time_axis(tmp_path):
    path = write_audio(tmp_path / "a.wav", create_tone(4))
    events = (Event(0, 0.5, "sob"), Event(0.75, 1.5, "laugh"), Event(2.5, 3.5, "sigh"))
    clips = (Clip(path, 1, 3, events), Clip(path, 0, 0.5, kind="shout"))
    recording = load_recording(Sample("x", clips))
    assert recording.events == (
        Event(0, 0.5, "laugh"),
        Event(1.5, 2, "sigh"),
        Event(2, 2.5, "shout"),
    )
    np.testing.assert_allclose(recording.speech(), create_tone(4)[24000:40000], atol=1e-4)


@pytest.mark.parametrize(
    ("signal", "options", "cause"),
    [
        (create_tone(0.01), {}, "too short"),
        (np.zeros(16000), {}, "silent"),
        (create_tone(), {"end": 2}, "reaches 2 s, beyond the audio's end"),
        (create_tone(), {"start": 1.5}, "reaches 1.5 s"),
        (
            create_tone(),
            {"events": (Event(200, 550, "sob", "e.csv: row 2"),)},
            "e.csv: row 2.*in seconds",
        ),
    ],
)
def test_an_invalid_clip_is_reported_with_its_cause(tmp_path, signal, options, cause):
    clip = Clip(write_audio(tmp_path / "a.wav", signal), origin="m.csv: row 7", **options)
    with pytest.raises(InputError, match=f"m.csv: row 7: .*a.wav: .*{cause}"):
        load_recording(Sample("x", (clip,)))


def test_a_clip_selects_its_channel(tmp_path):
    channels = np.column_stack([create_tone(hertz=220), create_tone(hertz=330)])
    path = write_audio(tmp_path / "a.wav", channels)
    recording = load_recording(Sample("x", (Clip(path, channel=1), Clip(path, channel=0))))
    np.testing.assert_allclose(recording.signal, channels.T[::-1].ravel(), atol=1e-4)
    with pytest.raises(InputError, match=r"a\.wav: channel is 2"):
        load_recording(Sample("x", (Clip(path, channel=2),)))
