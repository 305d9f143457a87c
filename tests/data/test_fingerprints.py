import base64

import numpy as np

from parafuse.data import fingerprints, recording, signatures
from parafuse.errors import ErrorCollector
from parafuse.runtime.hashing import compute_digest
from parafuse.samples import Clip, Event, Sample

from audio_copies import synthesize_utterance
from helpers import write_audio

GOLDEN_SIGNATURE = (
    "NbPihvax85b2geOe9IGjrtGRouvRu6DrGzqIwxsv2JDMz32c7cw3iysQsud2MJrk1gdO9ZLoYdpn+BG6bFYeo6"
    "0nasNToCXKCpCFoIx76cDpzvzU88xXnZQrg4toEqnLa5J95RxlkKcO3JKO4ZoP3XQTraLsWLPu9UyS1eHtFoc="
)


def compute_fingerprint(*clips):
    errors = ErrorCollector()
    return fingerprints.compute_fingerprints([Sample("x", clips)], errors, jobs=1)["x"]


def write_sawtooth(path):
    return write_audio(path, (np.arange(16000) * 37 % 2001 - 1000).astype(np.int16))


def test_cached_and_stored_values_change_only_with_their_versions(tmp_path, empty_cache):
    path = write_sawtooth(tmp_path / "a.wav")
    clips = Clip(path, 0.25, 0.75, (Event(0.5, 1.0, "sob"),)), Clip(path, kind="laugh")
    fingerprint = compute_fingerprint(*clips)
    assert compute_fingerprint(*clips) == fingerprint
    assert (recording.RECORDING_VERSION, fingerprints.ANALYSIS_VERSION) == (1, 1)
    assert fingerprint.duration == 1.5
    assert fingerprint.events == (Event(0.25, 0.5, "sob"), Event(0.5, 1.5, "laugh"))
    assert [segment[1:4] for segment in fingerprint.segments] == [(None, 0.25, 0.75), (None, 0, 1)]
    # Computed by the release that wrote checkpoints of format 1.
    assert compute_digest(fingerprint.clips, fingerprint.content)[:16] == "9aff918aaca625f1"


def test_the_signature_changes_only_with_its_version():
    time = np.arange(16000) / 16000
    chirps = sum(np.sin(2 * np.pi * n * (150 * time + 20 * time**3)) / n for n in range(1, 12))
    version, _, payload = signatures.compute_signature(chirps).partition(":")
    actual, expected = (
        np.frombuffer(base64.b64decode(x), "<u4") for x in (payload, GOLDEN_SIGNATURE)
    )
    assert version == "1"
    assert np.bitwise_count(actual ^ expected).sum() <= 2  # rounding may flip a sign near zero


def test_a_signature_takes_about_500_bytes_for_three_seconds():
    assert len(signatures.compute_signature(synthesize_utterance(0))) == 506


def test_a_signature_is_independent_of_the_chunk_size(monkeypatch):
    signal = synthesize_utterance(0)
    expected = signatures.compute_signature(signal)
    monkeypatch.setattr(signatures, "CHUNK_FRAMES", 31)
    assert signatures.compute_signature(signal) == expected


def test_each_channel_has_its_own_digests(tmp_path):
    channels = np.column_stack([synthesize_utterance(seed, 1) for seed in (0, 1)])
    path = write_audio(tmp_path / "a.wav", channels)
    results = [compute_fingerprint(Clip(path, channel=channel)) for channel in (None, 0, 1)]
    assert len({digest for result in results for digest in result.clips[0]}) == 6
    assert len({result.content for result in results}) == 3
    mono = compute_fingerprint(Clip(write_audio(tmp_path / "right.wav", channels[:, 1])))
    assert mono.clips[0][1] == results[2].clips[0][1]


def test_an_invalid_segment_is_reported_on_every_run(tmp_path):
    path = write_sawtooth(tmp_path / "a.wav")
    samples = [Sample("valid", (Clip(path, 0, 1),)), Sample("invalid", (Clip(path, 0, 9),))]
    for _ in range(2):
        result = fingerprints.compute_fingerprints(samples, errors := ErrorCollector())
        assert (list(result), len(errors.messages)) == (["valid"], 1)
