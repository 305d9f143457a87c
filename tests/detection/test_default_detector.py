"""The default detector. These tests download whisper-base."""

import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest

from parafuse import Detector
from parafuse.detection.detector_file import DEFAULT_DETECTOR_PATH, DetectorFile
from parafuse.io.audio import SAMPLE_RATE, load_audio
from parafuse.networks import frame_tagger
from parafuse.networks.encoders.pretrained import EncoderSource

from helpers import write_audio

WHISPER_BASE_COMMIT = "e37978b90ca9030d5170a5c07aadb050351a65bb"


@pytest.fixture(scope="module")
def detector():
    return Detector.load()


def test_file_is_under_3_mb():
    assert DEFAULT_DETECTOR_PATH.stat().st_size < 3_000_000


def test_silence_and_noise_have_no_events(detector):
    noise = np.random.default_rng(0).normal(0, 0.05, 20 * SAMPLE_RATE)
    assert [detector.detect(s, SAMPLE_RATE).events for s in (noise, 0 * noise, noise[:9])] == [
        ()
    ] * 3


def test_laughs_of_unseen_speakers_are_detected_between_sentences(detector, shared):
    laughs = sorted((shared / "corpora/emogator").glob("00027?-02-1.mp3"))
    speech = sorted((shared / "corpora/ravdess/Actor_01").iterdir())
    hit_count = 0
    for laugh, sentence in zip(map(load_audio, laughs), map(load_audio, speech), strict=False):
        events = detector.detect(np.concatenate([sentence, laugh, sentence]), SAMPLE_RATE).events
        start, end = (
            len(sentence) / SAMPLE_RATE - 0.3,
            (len(sentence) + len(laugh)) / SAMPLE_RATE + 0.3,
        )
        hit_count += [(e.kind, start < e.start < e.end < end) for e in events] == [("laugh", True)]
    assert hit_count >= 6


def test_detect_needs_no_torch_once_the_graph_is_cached(detector, tmp_path):
    program = (
        "import sys; from parafuse.cli.main import main; main(); sys.exit('torch' in sys.modules)"
    )
    command = [sys.executable, "-c", program, "detect", write_audio(tmp_path / "a.wav")]
    assert b'"events"' in subprocess.run(command, check=True, capture_output=True).stdout


def test_file_keeps_the_digest_that_checkpoints_store():
    assert DetectorFile.read().digest.startswith("13c7c0066454074105190d0e8f76ab65")


@pytest.mark.parametrize(("stored", "expected"), [(None, WHISPER_BASE_COMMIT), ("abc", "abc")])
def test_encoder_is_requested_at_a_pinned_revision(stored, expected):
    file = DetectorFile.read()
    if stored:
        network = file.settings["network"] | {"revision": stored}
        file = DetectorFile.from_weights(file.weights, file.settings | {"network": network}, [])
    with (
        patch.object(frame_tagger, "load_encoder", side_effect=InterruptedError) as load_encoder,
        pytest.raises(InterruptedError),
    ):
        frame_tagger.export_tagger(file)
    assert load_encoder.call_args.args[0] == EncoderSource("openai/whisper-base", expected)


def test_revision_is_a_commit_for_a_hub_name_and_none_for_a_directory(tmp_path):
    assert frame_tagger.resolve_encoder_revision("openai/whisper-base") == WHISPER_BASE_COMMIT
    assert frame_tagger.resolve_encoder_revision(str(tmp_path)) is None
