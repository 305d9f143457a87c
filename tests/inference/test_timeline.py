from itertools import pairwise

import numpy as np
import pytest

from parafuse import Event, Recognizer
from parafuse.inference.segmentation import choose_spans, iterate_span_signals
from parafuse.inference.voice_activity import FRAME_SECONDS
from parafuse.io.audio import SAMPLE_RATE, iterate_audio_blocks, load_audio

from helpers import create_tone, write_audio


def make_speech_probabilities(duration, *runs):
    times = np.arange(int(duration / FRAME_SECONDS)) * FRAME_SECONDS
    return sum(((start <= times) & (times < end) for start, end in runs), 0.0 * times)


def test_spans_have_the_duration_of_the_training_samples():
    probabilities = make_speech_probabilities(
        120, *((start, start + 2) for start in np.arange(0.5, 118, 2.5))
    )
    for typical in (2.5, 15):
        spans = choose_spans(probabilities, (), 120, typical, 1.5 * typical)
        assert np.median(np.diff(spans)) == pytest.approx(typical, rel=0.25)
        assert not any(probabilities[int(end / FRAME_SECONDS)] for _, end in spans)


def test_speech_without_a_pause_is_split_but_not_inside_an_event():
    event = Event(3.0, 5.5, "laugh")
    spans = choose_spans(make_speech_probabilities(60, (0, 60)), [event], 60, 3, 4)
    assert (spans[0][0], spans[-1][1], np.diff(spans).max() < 4.5) == (0, 60, True)
    assert all(a[1] == b[0] for a, b in pairwise(spans))
    assert not any(3.05 < end < 5.45 for _, end in spans)


def test_isolated_event_gets_a_span_but_silence_and_clicks_do_not():
    probabilities = make_speech_probabilities(60, (10, 10.05))
    assert choose_spans(probabilities, (), 60, 3, 4) == []
    ((start, end),) = choose_spans(probabilities, [Event(30, 31, "sigh")], 60, 3, 4)
    assert 28.5 < start < 30 < 31 < end < 32.5


def test_span_signals_cross_block_boundaries():
    signal, spans = np.arange(10 * SAMPLE_RATE, dtype=np.float32), [(0, 0.5), (0.5, 4), (8, 10)]
    span_signals = iterate_span_signals(spans, iter(np.array_split(signal, 13)))
    for (start, span_signal), (a, b) in zip(span_signals, spans, strict=True):
        assert start == a
        np.testing.assert_array_equal(
            span_signal, signal[int(a * SAMPLE_RATE) : b and int(b * SAMPLE_RATE)]
        )


def test_blocks_equal_the_whole_signal_when_a_channel_starts_late(tmp_path):
    left = create_tone(70, rate=8000)
    right = create_tone(70, 330, 8000) * (np.arange(len(left)) > 65 * 8000)
    path = write_audio(tmp_path / "a.wav", np.column_stack([left, right]), 8000)
    np.testing.assert_array_equal(np.concatenate([*iterate_audio_blocks(path)]), load_audio(path))


@pytest.mark.parametrize("gain", [1, 0.01])
def test_span_results_equal_recognize_on_the_same_samples(model, shared, gain):
    clips = [load_audio(path) for path in sorted((shared / "corpora/emodb/wav").iterdir())[:20]]
    signal = gain * np.concatenate([np.pad(clip, (0, SAMPLE_RATE)) for clip in clips])
    recognizer = Recognizer.load(model)
    spans = recognizer.timeline(signal, SAMPLE_RATE).spans
    starts = np.cumsum([0] + [len(clip) / SAMPLE_RATE + 1 for clip in clips])
    for start, clip in zip(starts, clips, strict=False):
        midpoint = start + len(clip) / SAMPLE_RATE / 2
        assert any(span.start < midpoint < span.end for span in spans)
    assert len(spans) > 3
    for span in spans:
        expected = recognizer.recognize(
            signal[round(span.start * SAMPLE_RATE) : round(span.end * SAMPLE_RATE)], SAMPLE_RATE
        )
        assert span.probabilities == expected.probabilities
