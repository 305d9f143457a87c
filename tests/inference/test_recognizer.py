import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from parafuse import Event, InputError, Recognizer
from parafuse.inference.model_file import read_model_file, write_model_file

from helpers import create_spec, create_tone, write_audio

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def recognizer(model):
    return Recognizer.load(model)


@pytest.fixture
def clip(simulated):
    return min(simulated.parent.rglob("*.wav"))


@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int16", "int32"])
def test_array_gives_the_result_of_its_file(recognizer, clip, tmp_path, rate, dtype):
    mono = resample_poly(soundfile.read(clip)[0], rate, 16000) / 2
    path = write_audio(tmp_path / "a.wav", np.column_stack([mono, mono / 3]), rate)
    array, expected = soundfile.read(path, dtype=dtype)[0], recognizer.recognize(path)
    for layout in (array, array.T):
        actual = recognizer.recognize(layout, rate).probabilities
        assert actual == pytest.approx(expected.probabilities, abs=1e-4)


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (create_tone(), None, "needs its sample_rate"),
        (create_tone(), 16, "needs its sample_rate"),
        (create_tone() * 32768, 16000, "full scale is unclear"),
        ((create_tone() * 32768).astype(int), 16000, "full scale is unclear"),
        (create_tone() * np.nan, 16000, "not finite"),
        (create_tone(0.01), 16000, "too short"),
        (create_tone() * 0, 16000, "silent"),
        (np.zeros(0), 16000, "no samples"),
        (np.ones((99, 99)), 16000, "channels"),
        (None, 16000, "array of numbers"),
        ("missing.wav", None, "no such file"),
    ],
)
def test_invalid_audio_is_rejected(recognizer, audio, rate, message):
    with pytest.raises(InputError, match=message):
        recognizer.recognize(audio, rate)


def test_unknown_events_differ_from_no_events(recognizer, clip):
    unknown, empty = recognizer.recognize(clip), recognizer.recognize(clip, events=[])
    assert (unknown.events, unknown.channels["paralanguage"].probabilities) == (None, None)
    assert unknown.probabilities == pytest.approx(unknown.channels["speech"].probabilities)
    assert "paralanguage channel abstained" in unknown.notes[0]
    assert "events='detected'" in unknown.notes[1]
    assert (empty.events, empty.notes) == ((), [])
    assert empty.channels["paralanguage"].weight > 0


def test_given_events_are_parsed_and_validated(recognizer, clip):
    forms = Event(0.1, 0.5, "sob"), (0.1, 0.5, "Crying"), {"start": 0.1, "end": 0.5, "kind": "sob"}
    assert {recognizer.recognize(clip, events=[form]).events for form in forms} == {forms[:1]}
    messages_by_event = {
        (1, 0.5, "sob"): "before it starts",
        (0, 900, "sob"): "beyond",
        (0, 1, "x"): "not one",
    }
    for event, message in messages_by_event.items():
        with pytest.raises(InputError, match=message):
            recognizer.recognize(clip, events=[event])
    with pytest.raises(InputError, match="does not detect"):
        recognizer.recognize(clip, events="detected")


def test_custom_class_is_imported_only_when_allowed(model, clip, tmp_path, monkeypatch, recognizer):
    (tmp_path / "mine.py").write_text(
        "import pathlib; from parafuse.features import IS09\n"
        "pathlib.Path(__file__).with_name('imported').touch()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    stored = read_model_file(model)
    stored["channels"]["speech"]["features"][0]["spec"] = create_spec("mine.IS09")
    write_model_file(path := tmp_path / "mine.parafuse", stored)
    with pytest.raises(InputError, match=r"allow=\['mine.IS09'\]"):
        Recognizer.load(path)
    assert not (tmp_path / "imported").exists()
    assert Recognizer.load(path, ["mine.IS09"]).recognize(clip) == recognizer.recognize(clip)


def test_format_1_model_gives_its_stored_probabilities():
    """Never regenerate these files: they represent files that users have stored."""
    recognizer = Recognizer.load(FIXTURES / "format_1.parafuse")
    signal = sum(create_tone(3, hertz) for hertz in (130, 410, 2200)) * np.abs(create_tone(3, 1.5))
    result = recognizer.recognize(signal, 16000, [(0.5, 1.0, "laugh"), (2.0, 2.4, "sigh")])
    stored = json.loads((FIXTURES / "format_1.json").read_text())
    assert result.probabilities == pytest.approx(stored["probabilities"], abs=1e-4)
    assert result.channels["speech"].weight == pytest.approx(stored["speech_weight"], abs=1e-4)


def test_model_trained_on_detected_events_notes_given_events():
    recognizer = Recognizer.load(FIXTURES / "format_1/models/detected.parafuse")
    audio = min(FIXTURES.glob("format_1/corpus/*.flac"))
    assert recognizer.recognize(audio).notes == []
    (note,) = recognizer.recognize(audio, events=audio.with_suffix(".csv")).notes
    assert "trained on detected events" in note
    assert note in recognizer.timeline(audio, events=[(0.5, 1.0, "laugh")]).notes
