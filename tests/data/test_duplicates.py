import shutil

import numpy as np
import pytest

from parafuse.data import duplicates, signatures
from parafuse.data.duplicates import Segment, find_connected_groups, find_duplicate_segments
from parafuse.data.fingerprints import compute_fingerprints
from parafuse.errors import ErrorCollector
from parafuse.io.audio import load_audio
from parafuse.samples import Clip, Sample

from audio_copies import ENCODINGS, RATE, synthesize_utterance, write_encoded
from helpers import create_tone, write_audio

EDITS = {
    "none": lambda signal: signal,
    "gain": lambda signal: 0.1 * signal,
    "trim": lambda signal: signal[5376:-9000],
    "pad": lambda signal: np.pad(signal, (12_032, 30_000)),
    "all": lambda signal: np.pad(-0.5 * signal[5000:-9000], (20_100, 7000)),
}


def find_pairs(*clips):
    samples = [Sample(str(index), (clip,)) for index, clip in enumerate(clips)]
    fingerprints = compute_fingerprints(samples, errors := ErrorCollector(), jobs=1)
    errors.raise_if_any()
    return find_duplicate_segments([fingerprints[sample.id].segments[0] for sample in samples])


def find_signal_pairs(signals):
    return find_duplicate_segments(
        [
            Segment(f"{index:05}", None, 0, len(x) / RATE, signatures.compute_signature(x))
            for index, x in enumerate(signals)
        ]
    )


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    return write_audio(tmp_path_factory.mktemp("audio") / "long.wav", synthesize_utterance(0, 40))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("edit", EDITS)
def test_a_copy_matches_its_original_and_no_other_take(tmp_path, encoding, edit):
    takes = [synthesize_utterance(1, detune=detune) for detune in (1, 1.01, 0.99)]
    paths = [write_audio(tmp_path / f"{index}.wav", take) for index, take in enumerate(takes)]
    copy = write_encoded(tmp_path / "copy", EDITS[edit](takes[0]), encoding)
    assert find_pairs(*map(Clip, [*paths, copy])) == {(0, 3)}


@pytest.mark.parametrize(
    ("start", "end", "is_overlap"),
    [
        (0.01, 4, True),
        (1, 1.2, True),
        (3.5, 20, True),
        (3.9, 20, False),
        (4, 8, False),
        (10, 14, False),
    ],
)
@pytest.mark.parametrize("second_file", ["same", "identical", "mp3"])
def test_segments_overlap_beyond_a_boundary(
    long_file, tmp_path, second_file, start, end, is_overlap
):
    path, delay = long_file, 0
    if second_file == "identical":
        path = shutil.copy(long_file, tmp_path / "copy.wav")
    elif second_file == "mp3":
        delay = 1.5
        delayed = np.pad(load_audio(long_file), (round(delay * RATE), 0))
        path = write_encoded(tmp_path / "copy", delayed, "mp3")
    pairs = find_pairs(Clip(long_file, 0, 4), Clip(path, start + delay, end + delay))
    assert pairs == ({(0, 1)} if is_overlap else set())


def test_an_exported_utterance_matches_only_its_segment(long_file, tmp_path):
    exported = write_encoded(tmp_path / "a", load_audio(long_file)[33 * RATE : 36 * RATE], "opus")
    segments = [Clip(long_file, start, start + 3) for start in (30, 33, 36)]
    assert find_pairs(Clip(exported), *segments) == {(0, 2)}


def test_an_utterance_is_found_in_files_that_differ_elsewhere(tmp_path):
    first, second, third = (synthesize_utterance(seed) for seed in range(3))
    a = write_audio(tmp_path / "a.wav", np.concatenate([first, second, first / 2]))
    b = write_encoded(tmp_path / "b", np.concatenate([third, second]), "mp3")
    clips = [Clip(a, 0, 3), Clip(a, 3, 6), Clip(a, 6, 9), Clip(b, 0, 3), Clip(b, 3, 6)]
    assert find_pairs(*clips) == {(0, 2), (1, 4)}


def test_channels_overlap_only_their_mix(tmp_path):
    left, right = synthesize_utterance(0), synthesize_utterance(1)
    path = write_audio(tmp_path / "a.wav", np.column_stack([left + right / 10, right + left / 10]))
    clips = Clip(path, channel=0), Clip(path, channel=1), Clip(path, 1, 2)
    assert find_pairs(*clips) == {(0, 2), (1, 2)}


@pytest.mark.parametrize("shared", ["intro", "outro", "intro or outro", "hum", "silence"])
def test_sound_beside_different_speech_is_no_match(shared):
    jingle, silence = synthesize_utterance(99, 4), np.zeros(4 * RATE)
    hum = sum(create_tone(9.5, 50 * harmonic) for harmonic in range(1, 20, 2)) / 15

    def add_shared_sound(index):
        speech = synthesize_utterance(index, 3 if shared == "intro or outro" else 1.5)
        if shared in ("hum", "silence"):
            return np.concatenate([silence, speech, silence]) + hum * (shared == "hum")
        is_intro = shared == "intro" or (shared == "intro or outro" and index % 2)
        return np.concatenate([jingle, speech] if is_intro else [speech, jingle])

    signals = [add_shared_sound(index) for index in range(30)]
    assert find_signal_pairs([*signals, signals[3][700:] / 2]) == {(3, 30)}


@pytest.mark.parametrize("envelope", [1, np.linspace(0, 1, RATE), create_tone(1, 3) ** 2])
def test_tones_of_similar_pitch_are_no_match(envelope):
    rng = np.random.default_rng(0)
    signals = [
        envelope * create_tone(1, 440 + index / 2) + rng.normal(0, noise, RATE)
        for noise in (0.001, 0.03)
        for index in range(8)
    ]
    assert find_signal_pairs(signals) == set()


def test_quiet_turns_of_a_long_file_have_a_signature():
    quiet = synthesize_utterance(1) / 100
    recording = np.concatenate([synthesize_utterance(0), np.zeros(3 * RATE), quiet])
    assert find_signal_pairs([recording, quiet[:-8000]]) == {(0, 1)}


def test_comparisons_grow_linearly_when_all_clips_share_a_jingle(monkeypatch):
    jingle, rng, calls = synthesize_utterance(0, 1), np.random.default_rng(0), []
    monkeypatch.setattr(duplicates, "is_same_audio", lambda *arguments: calls.append(1))
    signals = [np.r_[jingle[rng.integers(512) :], rng.normal(0, 0.1, 4000)] for _ in range(300)]
    find_signal_pairs(signals)
    assert 300 < len(calls) <= 300 * 2 * signatures.MAX_CANDIDATES_PER_BLOCK


def test_many_copies_form_one_group():
    original = synthesize_utterance(0)
    pairs = find_signal_pairs([original[37 * index :] for index in range(40)])
    groups = find_connected_groups((f"{first:02}", f"{second:02}") for first, second in pairs)
    assert groups == [[f"{index:02}" for index in range(40)]]


def test_a_signature_of_another_version_is_ignored():
    signature = signatures.compute_signature(synthesize_utterance(0))
    segments = [Segment(name, None, 0, 3, signature) for name in "ab"]
    assert find_duplicate_segments(segments) == {(0, 1)}
    other_version = segments[1]._replace(signature="0:" + signature.partition(":")[2])
    assert find_duplicate_segments([segments[0], other_version]) == set()


def test_real_takes_are_no_match_and_their_copies_are(shared, tmp_path):
    paths = sorted((shared / "corpora/ravdess/Actor_07").glob("*.flac"))
    copies = [
        write_encoded(tmp_path / encoding, EDITS["all"](load_audio(path)), encoding)
        for path, encoding in zip(paths, ENCODINGS, strict=False)
    ]
    stems = [path.stem for path in paths]
    # The corpus itself has one recording under two names.
    identical = tuple(stems.index(f"03-01-03-01-02-0{take}-07") for take in (1, 2))
    expected = {identical, *((index, len(paths) + index) for index in range(len(copies)))}
    assert find_pairs(*map(Clip, [*paths, *copies])) == expected
