import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from parafuse.io import audio

from helpers import edit_rows, read_rows, write_audio, write_rows, write_text, write_workbook

BAD_FIXTURES = {
    "events_bad/end_before_start.csv": "before it starts",
    "events_bad/beyond_clip_end.TextGrid": "beyond the audio's end at 1.90 s",
    "events_bad/milliseconds.csv": "must be in seconds",
    "events_bad/truncated.TextGrid": "ends early",
    "events_bad/truncated.eaf": "incomplete",
    "events_bad/non_numeric_time.txt": "not a time",
    "events_bad/no_end_column.csv": "no end column",
    "audio_bad/empty.wav": "empty",
    "audio_bad/text.wav": "not an audio file",
    "audio_bad/zero_samples.wav": "no samples",
    "audio_bad/ten_ms.wav": "the minimum is 0.1 s",
    "audio_bad/silence.wav": "silent",
    "audio_bad/nan.wav": "not finite",
    "audio_bad/truncated.flac": "damaged",
    "audio_bad/truncated.wav": "cut short",
}


def parse_samples(result):
    return [json.loads(line) for line in result.out.splitlines()]


def find_table_rows(text, first):
    return [line.split()[1:] for line in text.splitlines() if line.split()[:1] == [first]]


def test_one_pass_reports_every_invalid_fixture(parafuse, shared, tmp_path):
    directory, rows = shared / "fixtures", []
    for name in BAD_FIXTURES:
        files = ("events/clip.wav", directory / name) if "events" in name else (name, "")
        row = {"id": name, "path": directory / files[0], "events": files[1]}
        rows.append(row | {"emotion": "x", "speaker": "s"})
    lines = parafuse("check", write_rows(tmp_path / "m.csv", rows), fails=True).err.splitlines()
    for row, (name, cause) in enumerate(BAD_FIXTURES.items(), start=2):
        assert any(f"m.csv: row {row}: " in x and name in x and cause in x for x in lines), name


def test_counts_and_json_agree_with_the_event_tables(parafuse, manifest):
    tables = [manifest.parent / r["events"] for r in read_rows(manifest) if r["emotion"] == "anger"]
    labels = [row["label"] for table in tables for row in read_rows(table)]
    counts = [str(labels.count(kind)) for kind in ("laugh", "shout", "sigh", "sob")]
    out = parafuse("check", manifest).out
    by_emotion, table_3 = find_table_rows(out, "anger")
    assert (by_emotion[:2], table_3) == (["8", "8"], [*counts, str(len(labels))])
    assert find_table_rows(out, "s01") == [[*"111111", "6"]]
    samples = parse_samples(parafuse("check", manifest, "--json"))
    assert list(samples[0]) == ["id", "emotion", "speaker", "duration", "events"]
    assert samples[0]["duration"] == soundfile.info(manifest.parent / samples[0]["id"]).duration
    assert [e["kind"] for s in samples if s["emotion"] == "anger" for e in s["events"]] == labels


def test_leaks_are_found_beside_bad_files_by_every_command(parafuse, fit, manifest):
    directory = manifest.parent
    copy = soundfile.read(directory / "s01_anger_0.wav", dtype="int16")[0]
    write_audio(directory / "copy.flac", copy)
    (directory / "s02_sadness_0.wav").unlink()
    changes = {
        "s04_anger_0.wav": {"path": "copy.flac", "events": "s01_anger_0.csv"},
        "s03_anger_0.wav": {"fold": "1"},
    }
    edit_rows(manifest, lambda row: changes.get(row["path"]))
    for result in (
        parafuse("check", manifest, fails=True),
        fit(fails=True),
        parafuse("compare", "small.yaml", "--corpus", manifest, fails=True),
    ):
        for cause in ("copy.flac: this audio is in fold", "speaker s03 is in", "no such file"):
            assert cause in result.err


def test_a_speaker_on_both_sides_of_a_split_is_rejected(parafuse, manifest):
    rows = [
        row | {"split": "test" if row["emotion"] == "anger" else "train"}
        for row in read_rows(manifest)
    ]
    write_rows(manifest, rows)
    assert "is in the training part, and also in" in parafuse("check", manifest, fails=True).err
    parafuse("check", manifest, "--allow-speaker-overlap")


def test_an_emotion_of_one_speaker_is_reported(parafuse, manifest):
    edit_rows(manifest, lambda row: row["path"] == "s01_anger_0.wav" and {"emotion": "angr"})
    assert "angr (s01)" in parafuse("check", manifest).out


def test_emotions_are_merged_and_dropped(parafuse, fit, manifest, logs):
    flags = ["--emotion", "Frustration=anger", "--emotion", "neutral="]
    emotions = [s["emotion"] for s in parse_samples(parafuse("check", manifest, "--json", *flags))]
    assert (emotions.count("anger"), len(emotions)) == (16, 40)
    assert "'angr', which no" in parafuse("check", manifest, "--emotion", "angr=", fails=True).err
    fit("--data.emotions", "{Frustration: anger, neutral: null}")
    parafuse("test")
    tested = {row["emotion"] for row in read_rows(logs / "version_0/test_predictions.csv")}
    assert tested == {"anger", "happiness", "sadness", "surprise"}


def test_a_config_may_map_numbered_emotions(parafuse, fit, manifest, tmp_path):
    edit_rows(manifest, lambda row: {"emotion": len(row["emotion"])})
    write_text(tmp_path / "map.yaml", "data:\n  emotions: {5: anger, 7: 0, 11: null}\n")
    result = parafuse("check", manifest, "--json", "--config", "map.yaml")
    assert {sample["emotion"] for sample in parse_samples(result)} == {"anger", "0", "8", "9"}
    assert "5 to anger, 7 to 0" in fit("--config", "map.yaml").err
    assert "5 to anger, 7 to 0" in parafuse("test").out


def test_custom_kinds_reach_the_features_and_the_checkpoint(parafuse, fit, manifest, logs):
    for table in manifest.parent.glob("s*.csv"):
        write_text(table, table.read_text().replace("sob", "[Coughs]"))
    assert "'[Coughs]'" in parafuse("check", manifest).out
    assert "'[Coughs]'" not in parafuse("check", manifest, "--kind", "cough").out
    predictions = []
    for run, options in enumerate([[], ["--data.kinds", "{cough: []}", "--data.tiers+", "nv"]]):
        fit(*options)
        parafuse("test")
        predictions.append(read_rows(logs / f"version_{run}/test_predictions.csv"))
    assert predictions[0] != predictions[1]
    assert "data.kinds" in parafuse("test", "--data.kinds", "{}", fails=True).err


def test_skipped_files_are_listed_in_the_results(parafuse, fit, manifest, logs, tmp_path):
    write_text(manifest.parent / "s01_anger_0.wav", "text")
    write_text(manifest.parent / "s02_anger_0.csv", "start,end,label\n2,1,sob")
    fit("--data.skip_bad_files", "true")
    parafuse("test")
    parafuse("compare", "small.yaml", "--corpus", manifest, "--skip-bad-files", "--jobs", 1)
    for path in (
        *(logs / f"version_0/{stage}_scores.json" for stage in ("val", "test")),
        *(tmp_path / "comparison" / name for name in ("results.json", "report.html")),
    ):
        assert "s01_anger_0.wav: not an audio file" in path.read_text()
        assert "s02_anger_0.csv: row 2" in path.read_text()
    assert len(read_rows(tmp_path / "comparison/predictions.csv")) == 46


def test_a_directory_corpus_needs_a_speaker_pattern(parafuse, manifest, tmp_path):
    for row in read_rows(manifest):
        (directory := tmp_path / "plain" / row["emotion"]).mkdir(parents=True, exist_ok=True)
        for name in (row["path"], row["events"]):
            (manifest.parent / name).rename(directory / name)
    fit = ["fit", "--config", "small.yaml", "--data.corpus", "plain"]
    assert "speakers are unknown" in parafuse(*fit, fails=True).err
    parafuse(*fit, "--data.speaker_pattern", "^([^_]+)_")
    assert "test speakers s01" in parafuse("test").out
    parafuse(*fit, "--data.allow_speaker_overlap", "true")
    assert "Speakers may overlap" in parafuse("test").out


@pytest.mark.usefixtures("empty_cache")
def test_audio_past_the_limit_is_rejected(parafuse, manifest, monkeypatch):
    monkeypatch.setattr(audio, "MAX_HOURS", 1e-4)
    message = parafuse("check", manifest, "--jobs", 1, fails=True).err.splitlines()[-1]
    assert "too long" in message
    assert "of the 48 above" in message


def test_check_imports_no_torch(manifest):
    program = (
        "import sys; from parafuse.cli.main import main; main(sys.argv[1:]); "
        "sys.exit(bool({'torch', 'sklearn', 'opensmile'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", program, "check", manifest]).returncode == 0


def test_the_papers_protocol_runs_on_a_miniature_nnime(parafuse, tmp_path, logs):
    rows, noise = [("Name", "Type")], np.random.default_rng(0)
    for team in range(1, 8):
        for scene, sound in (("happy", "Laugh"), ("sad", "Sobbing")):
            for index, clip_type in enumerate(["Speech", sound]):
                rows.append((f"{scene}_{team:02}_A_{index:03}", clip_type))
                write_audio(tmp_path / f"NNIME/{rows[-1][0]}.wav", noise.normal(0, 0.1, 8000))
    write_workbook(tmp_path / "NNIME/Emotion.xlsx", rows)
    options = ["--data.corpus", "nnime:NNIME", "--trainer.max_epochs", 2, "--data.jobs", 1]
    parafuse("fit", "--config", "paper_nnime", *options)
    assert "random 7:3" in parafuse("test").out
    tested = read_rows(logs / "version_0/test_predictions.csv")
    assert [row["paralanguage_predicted"] for row in tested] == [row["emotion"] for row in tested]
    assert len(tested) == 4
