"""No command replaces a result of other data, or reports one that describes something else."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import yaml
from lightning import Callback

from parafuse.corpora.simulated import write_simulated

from helpers import CHANNELS, edit_rows, read_rows, write_audio, write_rows, write_text


class CrashInSecondEpoch(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch == 1:
            raise OSError("killed")


def read_ids(path):
    return [row["id"] for row in read_rows(path)]


def test_other_data_or_settings_do_not_replace_the_scores(parafuse, fit, manifest, logs, tmp_path):
    fit()
    parafuse("test")
    original = {path: path.read_bytes() for path in logs.glob("version_0/test_*")}
    noisy = shutil.copytree(manifest.parent, tmp_path / "noisy")
    for path in noisy.glob("s0[15]_*.wav"):
        signal = soundfile.read(path)[0]
        write_audio(path, signal + np.random.default_rng(0).normal(0, 0.05, len(signal)))
    assert "other labels, audio" in parafuse("test", "--data.corpus", noisy / manifest.name).out
    parafuse("test", "--data.emotions", "{anger: null}")
    assert {path: path.read_bytes() for path in logs.glob("version_0/test_*")} == original
    assert [len(read_ids(logs / f"version_{n}/test_predictions.csv")) for n in (1, 2)] == [12, 10]


def test_saved_config_selects_its_own_run(parafuse, fit, logs):
    fit("--model.learning_rate", 0.01)
    fit()
    parafuse("test", "--config", logs / "version_0/config.yaml")
    assert [path.parent.name for path in logs.glob("*/test_scores.json")] == ["version_0"]


def test_speaker_added_after_the_fit_changes_no_split(parafuse, fit, manifest, logs, tmp_path):
    rows = [row | {"fold": ""} for row in read_rows(manifest)]
    write_rows(manifest, rows[6:])
    fit()
    write_rows(manifest, rows)  # s01 would now be the first fold
    assert "6 samples were added since the fit" in parafuse("test").out
    assert read_ids(logs / "version_0/test_predictions.csv") == [r["path"] for r in rows[6:12]]
    parafuse("predict")
    assert read_ids(logs / "version_1/predictions.csv") == [row["path"] for row in rows[:12]]
    parafuse("fit", "--ckpt_path", logs / "version_0/checkpoints/last.ckpt")
    assert "test speakers s02" in parafuse("test").out


def test_unfinished_fit_is_not_scored_by_default(parafuse, fit, logs):
    fit(f"--trainer.callbacks+={__name__}.CrashInSecondEpoch", fails=True)
    assert "did not finish" in parafuse("test", fails=True).err
    parafuse("test", "--ckpt_path", logs / "version_0/checkpoints/last.ckpt")
    assert "did not finish" in (logs / "version_1/test_scores.json").read_text()


def test_repeated_corpus_flag_is_rejected(parafuse):
    result = parafuse("compare", "small.yaml", "--corpus", "a", "--corpus", "b", fails=True)
    assert "takes one corpus, got a and b" in result.err


@pytest.mark.parametrize("data", [{"protocol": "random"}, {"emotions": {"anger": None}}])
def test_one_system_cannot_change_the_samples_of_the_others(parafuse, manifest, tmp_path, data):
    systems = [{"config": "small.yaml"}, {"config": "small.yaml", "name": "other", "data": data}]
    study = write_text(tmp_path / "study.yaml", yaml.safe_dump({"systems": systems}))
    result = parafuse("compare", study, "--corpus", manifest, fails=True)
    assert f"differ in data.{next(iter(data))}" in result.err


def test_detected_events_of_one_system_leave_the_others_unchanged(
    parafuse, simulated, detector_run, tmp_path
):
    annotated = {"name": "annotated", "data": {"channels": {"p": CHANNELS["paralanguage"]}}}
    options = {"events": "detected", "detector": str(detector_run / "detector.safetensors")}
    detected = {"name": "detected", "data": annotated["data"] | options}

    def compare(*systems):
        study = write_text(tmp_path / "study.yaml", yaml.safe_dump({"systems": list(systems)}))
        parafuse("compare", study, "--corpus", simulated, "--jobs", 1)
        return [row["p_anger"] for row in read_rows(tmp_path / "comparison/predictions.csv")]

    together = compare(detected, annotated)
    assert together == compare(detected) + compare(annotated)
    assert together[:48] != together[48:]


def test_fit_and_compare_choose_the_same_column(parafuse, fit, manifest, logs, tmp_path):
    edit_rows(manifest, lambda row: {"split": "test" if row["speaker"] < "s03" else "train"})
    fit()
    parafuse("test")
    parafuse("compare", "small.yaml", "--corpus", manifest, "--jobs", 1)
    compared = read_ids(tmp_path / "comparison/predictions.csv")
    assert compared == read_ids(logs / "version_0/test_predictions.csv")


def test_test_and_compare_score_a_second_corpus_alike(parafuse, fit, manifest, logs, tmp_path):
    other = write_simulated(tmp_path / "other", speakers=2, takes=1, seed=1)
    edit_rows(other, lambda r: {"split": "test" if r["speaker"] == "s01" else "train"})
    edit_rows(
        other,
        lambda r: {"speaker": f"x{r['speaker']}", "emotion": r["emotion"].replace("anger", "awe")},
    )
    fit("--data.protocol", "all")
    parafuse("test", "--data.corpus", other)
    parafuse("compare", "small.yaml", "--corpus", manifest, "--test-corpus", other, "--jobs", 1)
    compared = read_ids(tmp_path / "comparison/predictions.csv")
    assert compared == read_ids(logs / "version_1/test_predictions.csv")
    assert len(compared) == 5
    results = json.loads((tmp_path / "comparison/results.json").read_text())
    scores = json.loads((logs / "version_1/test_scores.json").read_text())["scores"]
    assert results["systems"]["small"]["scores"]["uar"] == scores["fused"]["uar"]


@pytest.mark.parametrize("annotated_count", [4, 6])
def test_few_samples_train_the_papers_system(parafuse, manifest, logs, annotated_count):
    """Four annotated training clips among many, or six clips in all."""
    rows = read_rows(manifest)
    few = [r for r in rows if r["speaker"] <= "s03" and r["emotion"] in ("anger", "happiness")]
    many = [row if row in few else row | {"events": ""} for row in rows if row["emotion"] < "n"]
    write_rows(manifest, few if annotated_count == 6 else many)
    options = "--data.corpus", manifest, "--data.jobs", 1, "--trainer.max_epochs", 1
    parafuse("fit", "--config", "paper", *options)
    parafuse("test")
    assert read_rows(logs / "version_0/test_predictions.csv")[0]["paralanguage_predicted"]
