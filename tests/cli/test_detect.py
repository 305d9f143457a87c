import json
import shutil

import pytest
import safetensors.numpy

from parafuse import Detector, Recognizer
from parafuse.annotations import read_events
from parafuse.corpora.simulated import write_simulated
from parafuse.detection.metrics import compute_event_scores

from helpers import edit_rows, read_rows, write_text


@pytest.fixture
def detector_path(detector_run):
    return detector_run / "detector.safetensors"


def test_detector_file_gives_the_scores_of_the_test_command(
    parafuse, detector_run, detector_path, simulated
):
    checkpoint = detector_run / "checkpoints/last.ckpt"
    parafuse("test", "--config", "detector", "--ckpt_path", checkpoint)
    (scores_path,) = (
        path for path in detector_path.cwd().glob("lightning_logs/*/test_scores.json")
    )
    detector, directory = Detector.load(detector_path), simulated.parent
    rows = [row for row in read_rows(simulated) if row["fold"] == "1"]
    scores = compute_event_scores(
        (read_events(directory / row["events"]), detector.detect(directory / row["path"]).events)
        for row in rows
    )
    assert scores == pytest.approx(json.loads(scores_path.read_text())["scores"], abs=0.03)
    assert scores["f1"] > 0.5


def test_checkpoints_of_detectors_and_systems_are_not_confused(parafuse, detector_run, model):
    detector, system = (run / "checkpoints/last.ckpt" for run in (detector_run, model.parent))
    result = parafuse("test", "--config", "small.yaml", "--ckpt_path", detector, fails=True)
    assert "detector" in result.err.partition("error:")[2].replace(str(detector), "")
    result = parafuse("test", "--config", "detector", "--ckpt_path", system, fails=True)
    assert "not a detector's checkpoint" in result.err


@pytest.mark.parametrize(
    ("format", "suffix"), [("textgrid", ".TextGrid"), ("audacity", ".txt"), ("csv", ".csv")]
)
def test_written_events_round_trip(parafuse, detector_path, simulated, tmp_path, format, suffix):
    printed = parafuse("detect", simulated.parent, "--detector", detector_path).out.splitlines()
    options = simulated.parent, "--detector", detector_path, "--format", format, "--out", "drafts"
    parafuse("detect", *options)
    assert len(printed) == 48
    for line in map(json.loads, printed):
        name = tmp_path.joinpath(line["path"]).relative_to(simulated.parent).with_suffix(suffix)
        assert [e.to_dict() for e in read_events(tmp_path / "drafts" / name)] == line["events"]
    corrected = write_text(tmp_path / "drafts" / name, "corrected")
    assert "--overwrite" in parafuse("detect", *options, fails=True).err
    assert corrected.read_text() == "corrected"


def test_invalid_file_does_not_stop_the_batch(parafuse, detector_path, simulated, tmp_path):
    good, bad = next(simulated.parent.rglob("*.wav")), write_text(tmp_path / "bad.wav", "text")
    result = parafuse("detect", bad, "missing.wav", good, "--detector", detector_path, fails=True)
    assert [json.loads(line)["path"] for line in result.out.splitlines()] == [str(good)]
    assert all(text in result.err for text in ("bad.wav: not", "missing.wav: no such", "2 of 3"))


def test_two_recordings_never_share_an_output(parafuse, detector_path):
    options = "detect", "a/x.wav", "b/x.flac", "--detector", detector_path, "--format", "textgrid"
    assert "give --out" in parafuse(*options, fails=True).err
    assert "would be written here" in parafuse(*options, "--out", "drafts", fails=True).err


@pytest.mark.parametrize("offset", [0, 30, -5000])
def test_damaged_detector_is_rejected(parafuse, detector_path, tmp_path, offset):
    content = bytearray(detector_path.read_bytes())
    content[offset] ^= 0x55
    (tmp_path / "copy").write_bytes(content)
    assert "damaged" in parafuse("detect", "a.wav", "--detector", "copy", fails=True).err


def get_probabilities(rows, sample_ids):
    return {
        (row["id"], column): float(value)
        for row in rows
        for column, value in row.items()
        if row["id"] in sample_ids and column.startswith("p_")
    }


def test_detected_events_replace_annotations_everywhere(
    parafuse, fit, detector_path, manifest, logs, tmp_path
):
    def compare(*options):
        arguments = "small.yaml", "--corpus", manifest, "--jobs", 1
        parafuse("compare", *arguments, *options)
        return read_rows(tmp_path / "comparison/predictions.csv")

    annotated_rows = compare()
    copy = shutil.copy(detector_path, tmp_path / "copy")
    edit_rows(manifest, lambda row: {"events": "not read.csv"})
    notes = fit("--data.events", "detected", "--data.detector", copy).err
    assert "Events are detected" in notes
    assert "trained or tuned on 36 of these 48" in notes
    detected_rows = compare("--events", "detected", "--detector", copy)
    copy.unlink()  # the checkpoint and the model file have their own
    parafuse("test")
    tested = read_rows(logs / "version_0/test_predictions.csv")
    expected = get_probabilities(tested, ids := {row["id"] for row in tested})
    assert len(expected) == 12 * 6  # samples and emotions
    assert get_probabilities(detected_rows, ids) == pytest.approx(expected, abs=1e-5)
    assert get_probabilities(annotated_rows, ids) != pytest.approx(expected, abs=0.05)
    recognizer = Recognizer.load(logs / "version_0/model.parafuse")
    assert recognizer.record["data"]["events"] == "detected"
    paths = {row.get("id") or row["path"]: row["path"] for row in read_rows(manifest)}
    for row in tested:
        result = recognizer.recognize(audio := manifest.parent / paths[row["id"]])
        assert result.events == Detector.load(detector_path).detect(audio).events
        assert result.probabilities["anger"] == pytest.approx(float(row["p_anger"]), abs=1e-4)
        assert result.channels["paralanguage"].weight > 0
    assert "fit anew" in parafuse("test", "--data.events", "annotations", fails=True).err


def test_fit_without_annotations_suggests_detected_events(fit, manifest, parafuse):
    edit_rows(manifest, lambda row: {"events": ""})
    assert "--data.events detected" in fit().err
    result = parafuse("fit", "--config", "detector", "--data.corpus", manifest, fails=True)
    assert "no sample has a timed event" in result.err


def test_detector_resumed_on_a_second_corpus_records_both(
    parafuse, detector_run, detector_path, simulated, logs, tmp_path
):
    second_corpus = write_simulated(tmp_path / "second", speakers=4, takes=1, seed=1)
    options = "--config", detector_run / "config.yaml", "--trainer.default_root_dir", "."
    options += "--ckpt_path", detector_run / "checkpoints/last.ckpt", "--trainer.max_epochs", 9
    parafuse(
        "fit", *options, "--trainer.check_val_every_n_epoch", 1, "--data.corpus", second_corpus
    )
    first_digests, resumed_digests = (
        set(safetensors.numpy.load_file(path)["heard"].tolist())
        for path in (detector_path, logs / "version_0/detector.safetensors")
    )
    assert first_digests < resumed_digests
    options = "--config", "detector", "--ckpt_path", logs / "version_0/checkpoints/last.ckpt"
    options += "--data.corpus", simulated, "--data.fold", 2, "--data.allow_speaker_overlap", "true"
    assert "training sample" in parafuse("test", *options, fails=True).err
