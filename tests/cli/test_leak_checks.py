"""Each command rejects or avoids shared audio, divided groups and revealing annotation."""

import shutil

import pytest

from parafuse.data import duplicates
from parafuse.io.audio import load_audio

from audio_copies import write_encoded
from helpers import CHANNELS, edit_rows, read_rows, write_config, write_rows

COPY_ERROR = "this test audio is also in the training sample"


def write_copy(manifest, name, path, encoding="mp3"):
    """Write a trimmed, quieter and re-encoded copy of the file `name` beside `manifest`."""
    return write_encoded(path, load_audio(manifest.parent / name)[1234:-3000] / 2, encoding)


def write_copied_corpus(manifest, directory):
    """Return a manifest of copies of training clips, under new ids and speakers."""
    directory.mkdir()
    rows = [
        {"path": write_copy(manifest, name, directory / encoding, encoding).name}
        | {"emotion": "anger", "speaker": "stranger"}
        for name, encoding in (("s02_anger_0.wav", "mp3"), ("s03_anger_0.wav", "wav_44100"))
    ]
    return write_rows(directory / "manifest.csv", rows)


def replace_with_copy(manifest, name, original):
    copy = write_copy(manifest, original, manifest.parent / "copy")
    edit_rows(manifest, lambda row: row["path"] == name and {"path": copy.name, "events": ""})


def remove_fold_column(manifest):
    rows = read_rows(manifest)
    write_rows(manifest, [{k: v for k, v in row.items() if k != "fold"} for row in rows])


def run_failing_commands(parafuse, fit, manifest):
    return [
        parafuse("check", manifest, fails=True).err,
        fit(fails=True).err,
        parafuse("compare", "small.yaml", "--corpus", manifest, fails=True).err,
    ]


def test_a_checkpoint_finds_copies_without_its_training_audio(parafuse, fit, manifest, tmp_path):
    copies = write_copied_corpus(manifest, tmp_path / "copies")
    arguments = "compare", "small.yaml", "--corpus", manifest, "--test-corpus", copies
    assert parafuse(*arguments, fails=True).err.count(COPY_ERROR) == 2
    fit()
    shutil.rmtree(manifest.parent)
    error = parafuse("test", "--data.corpus", copies, fails=True).err
    assert f"mp3.mp3: {COPY_ERROR} s02_anger_0.wav" in error
    assert f"wav_44100.wav: {COPY_ERROR} s03_anger_0.wav" in error


def test_a_detector_is_not_tested_on_copies(parafuse, detector_run, manifest, tmp_path):
    rows = read_rows(manifest)[18:24]  # the speaker s04
    for row in rows:
        signal = load_audio(manifest.parent / row["path"])
        path = write_encoded(manifest.parent / f"copy_{row['path']}", signal, "mp3")
        row |= {"path": path.name, "speaker": "stranger"}
    (checkpoint,) = (detector_run / "checkpoints").glob("last.ckpt")
    options = "--ckpt_path", checkpoint, "--data.corpus", write_rows(manifest, rows)
    assert parafuse("test", *options, fails=True).err.count(COPY_ERROR) == 6


def test_a_copy_in_another_fold_is_rejected(parafuse, fit, manifest):
    replace_with_copy(manifest, "s02_anger_0.wav", "s01_anger_0.wav")
    for error in run_failing_commands(parafuse, fit, manifest):
        assert "copy.mp3: this audio is in fold 2, and the same audio is in fold 1" in error


@pytest.mark.parametrize(("start", "is_leak"), [(0.01, True), (1.0, True), (1.5, False)])
def test_overlapping_segments_on_two_sides_are_rejected(parafuse, manifest, start, is_leak):
    row = {"path": "s01_anger_0.wav", "emotion": "anger"}
    rows = [
        row | {"id": "a", "speaker": "a", "start": 0, "end": 1.5, "split": "train"},
        row | {"id": "b", "speaker": "b", "start": start, "end": 2.3, "split": "test"},
    ]
    result = parafuse("check", write_rows(manifest, rows), fails=is_leak)
    assert ("the clips overlap" in result.err) == is_leak


def test_assigned_folds_keep_speakers_who_share_a_copy_together(parafuse, fit, manifest):
    remove_fold_column(manifest)
    replace_with_copy(manifest, "s05_anger_0.wav", "s01_anger_0.wav")
    assert "(s01, s05)" in parafuse("check", manifest).out
    assert "fold 1 of 7 (test speakers s01, s05)" in fit().err


def test_copies_that_link_too_many_speakers_are_rejected(parafuse, manifest):
    remove_fold_column(manifest)
    write_rows(manifest, read_rows(manifest)[:18])
    replace_with_copy(manifest, "s02_anger_0.wav", "s01_anger_0.wav")
    assert "this audio is in fold 2" in parafuse("check", manifest, fails=True).err


def test_random_splits_keep_copies_together_and_match_them_once(
    parafuse, manifest, tmp_path, monkeypatch
):
    replace_with_copy(manifest, "s02_anger_0.wav", "s01_anger_0.wav")
    searches, find_candidates = [], duplicates.find_candidates
    monkeypatch.setattr(
        duplicates, "find_candidates", lambda words: searches.append(1) or find_candidates(words)
    )
    duplicates._match_segments.cache_clear()
    options = "--corpus", manifest, "--protocol", "random", "--repeats", 6, "--jobs", 1
    parafuse("compare", "small.yaml", *options)
    rows = read_rows(tmp_path / "comparison/predictions.csv")
    copy, original = (
        {row["fold"] for row in rows if row["id"] == name}
        for name in ("copy.mp3", "s01_anger_0.wav")
    )
    assert copy == original != set()
    assert (len(rows), len(searches)) == (6 * 14, 1)


def test_a_group_in_two_folds_is_rejected_unless_overlap_is_allowed(parafuse, fit, manifest):
    edit_rows(manifest, lambda row: {"call": row["speaker"].replace("s02", "s01") + "+"})
    error = "the group s01+ is in fold 2, and also in fold 1"
    assert error in parafuse("check", manifest, "--column", "group=call", fails=True).err
    options = "--data.columns", "{group: call}"
    assert error in fit(*options, fails=True).err
    assert "Groups overlap: s01+" in fit(*options, "--data.allow_speaker_overlap", "true").err


@pytest.fixture
def unevenly_annotated(manifest):
    """Only anger, sadness and one clip of happiness are annotated."""

    def remove_events(row):
        is_kept = row["emotion"] in ("anger", "sadness") or row["path"] == "s02_happiness_0.wav"
        return not is_kept and {"events": ""}

    return edit_rows(manifest, remove_events)


def test_annotation_that_reveals_the_emotion_is_rejected(parafuse, fit, unevenly_annotated):
    errors = run_failing_commands(parafuse, fit, unevenly_annotated)
    for error, prefix in zip(errors, ("--", "--data.", "--"), strict=True):
        assert "anger 8 of 8, frustration 0 of 8, happiness 1 of 8" in error
        assert f"{prefix}events detected" in error
        assert f"{prefix}annotated" in error
        assert "no paralanguage channel" in error


def test_shared_table_that_omits_whole_emotions_is_rejected(parafuse, manifest):
    rows = read_rows(edit_rows(manifest, lambda row: {"events": "shared.csv"}))
    header, table = "file,start,end,label\n", manifest.with_name("shared.csv")
    laughs = "".join(f"{r['path']},0,0.2,laugh\n" for r in rows if r["emotion"] == "anger")
    table.write_text(header + laughs)
    assert "names no clip of frustration" in parafuse("check", manifest, fails=True).err
    last_paths = {r["emotion"]: r["path"] for r in rows}.values()
    table.write_text(header + laughs + "".join(f"{path},0.3,0.4,speech\n" for path in last_paths))
    assert "No problems" in parafuse("check", manifest).err


def test_annotated_only_leaves_out_the_other_samples(
    parafuse, fit, unevenly_annotated, logs, tmp_path
):
    assert "No problems in 17" in parafuse("check", unevenly_annotated, "--annotated-only").err
    assert "31 samples are not annotated" in fit("--data.annotated_only", "true").err
    parafuse("test")
    assert len(read_rows(logs / "version_0/test_predictions.csv")) == 4
    options = "--corpus", unevenly_annotated, "--annotated-only", "--jobs", 1
    parafuse("compare", "small.yaml", *options)
    assert len(read_rows(tmp_path / "comparison/predictions.csv")) == 17


def test_detected_events_replace_uneven_annotation(
    parafuse, fit, unevenly_annotated, detector_run, logs
):
    parafuse("check", unevenly_annotated, "--events", "detected")
    fit("--data.events", "detected", "--data.detector", detector_run / "detector.safetensors")
    parafuse("test")
    rows = read_rows(logs / "version_0/test_predictions.csv")
    assert [bool(row["paralanguage_predicted"]) for row in rows] == [True] * 12


def test_a_speech_channel_alone_ignores_uneven_annotation(parafuse, unevenly_annotated, tmp_path):
    config = write_config(tmp_path / "speech.yaml", {"speech": CHANNELS["speech"]}, {})
    parafuse("check", unevenly_annotated, "--config", config)

    def predict(run):
        arguments = "--config", config, "--data.corpus", unevenly_annotated
        notes = parafuse("fit", *arguments).err
        parafuse("test")
        return notes, read_rows(tmp_path / f"lightning_logs/version_{run}/test_predictions.csv")

    notes, predictions = predict(0)
    assert "Annotations are ignored" in notes
    edit_rows(unevenly_annotated, lambda row: {"events": ""})
    assert predict(1)[1] == predictions
