"""Each error names its cause, and is raised before a run gets a directory."""

import pytest
import torch

from helpers import CHANNELS, edit_rows, read_rows, write_config, write_rows, write_text


def test_all_bad_files_and_rows_are_listed_at_once(fit, manifest, logs):
    directory = manifest.parent
    (directory / "s01_anger_0.wav").unlink()
    (directory / "s01_frustration_0.wav").unlink()
    write_text(directory / "s01_happiness_0.wav", "text")
    write_text(directory / "s01_neutral_0.csv", "start,end,label\n2,1,sob\n")
    write_text(directory / "s01_sadness_0.csv", "start,end,label\n200,550,sob\n")
    edit_rows(manifest, lambda row: row["path"] == "s01_surprise_0.wav" and {"emotion": ""})
    lines = fit(fails=True).err.splitlines()
    for expected in (
        ("row 2", "s01_anger_0.wav", "no such file"),
        ("row 3", "s01_frustration_0.wav", "no such file"),
        ("row 4", "s01_happiness_0.wav", "not an audio file"),
        ("row 5", "s01_neutral_0.csv: row 2", "before it starts"),
        ("row 6", "s01_sadness_0.csv: row 2", "must be in seconds"),
        ("row 7", "no emotion"),
    ):
        assert any(all(part in line for part in ("manifest.csv", *expected)) for line in lines)
    assert not logs.exists()


def test_damaged_files_are_listed_from_worker_processes(fit, manifest, logs):
    for name in ("s01_anger_0.wav", "s02_anger_0.wav"):
        (manifest.parent / name).write_bytes((manifest.parent / name).read_bytes()[:9000])
    assert fit("--data.jobs", 2, fails=True).err.count("cut short") == 2
    assert not logs.exists()


@pytest.mark.parametrize(
    ("keep", "cause"),
    [
        (lambda row: row["emotion"] == "anger", "only one emotion (anger)"),
        (lambda row: row["speaker"] <= "s02", "too few speakers"),
        (lambda row: row["speaker"] == "s01", "too few speakers"),
    ],
)
def test_corpus_too_small_to_train_on(fit, manifest, logs, keep, cause):
    write_rows(manifest, list(filter(keep, read_rows(manifest))))
    message = fit(fails=True).err
    assert cause in message
    assert "manifest.csv" in message
    assert not logs.exists()


@pytest.mark.parametrize(
    ("valid", "invalid"),
    [
        ("batch_size", "batchsize"),
        ("max_epochs", "max_epoch"),
        ("gamma", "gama"),
        ("n_neighbors", "n_neighbours"),
        ("max_depth", "max_dept"),
        ("learners", "learner"),
        ("trainer", "trainers"),
        ("paralanguage:\n        gamma", "paralang:\n        gamma"),
    ],
)
def test_unknown_config_key(fit, tmp_path, logs, valid, invalid):
    config = tmp_path / "small.yaml"
    write_text(config, config.read_text().replace(valid, invalid))
    message = fit(fails=True).err
    assert invalid.split(":")[0] in message
    assert "small.yaml" in message
    assert len(message.splitlines()) <= 5
    assert not logs.exists()


def test_config_in_another_encoding(fit, tmp_path):
    write_text(tmp_path / "small.yaml", "trainer: {}", "utf-16")
    assert "UTF-8" in fit(fails=True).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--data.fold", 9], "the folds are 1, 2, 3, 4"),
        (["--data.corpus", "gone.csv"], "no such manifest"),
        (["--data.corpus", "null"], "no corpus"),
        (["--data.corpus", "emodb:gone"], "no such directory"),
        (["--data.encoding", "klingon"], "not a known text encoding"),
        (["--data.inner_folds", 1], "inner_folds"),
        (["--seed_everything", -1], "seed_everything"),
        (["--data.folds", 1], "--data.folds"),
        (["--model.learning_rate", 0], "learning_rate"),
        (["--config", "papr"], "those shipped are baselines/blstm, "),
        (["--ckpt_path", "gone.ckpt"], "gone.ckpt: no such checkpoint"),
        (["--trainer.accelerator", "abacus"], "abacus"),
        (["--trainer.accelerator", "cpu", "--trainer.devices", 2], "one device"),
    ],
)
def test_invalid_option(fit, logs, options, cause):
    assert cause in fit(*options, fails=True).err
    assert not logs.exists()


@pytest.mark.parametrize("command", ["validate", "test", "predict"])
def test_nothing_is_scored_before_a_fit(parafuse, manifest, command):
    options = ["--config", "small.yaml", "--data.corpus", manifest]
    assert "run fit first" in parafuse(command, *options, fails=True).err


def test_older_run_never_replaces_a_failed_one(parafuse, fit, logs):
    fit()
    fit()
    (logs / "version_1/checkpoints/last.ckpt").unlink()
    assert "version_1 has no checkpoint" in parafuse("test", fails=True).err


def test_checkpoint_is_never_tested_on_what_it_was_trained_on(parafuse, fit, manifest, logs):
    fit("--data.fold", 2)
    assert "trained with fold 2" in parafuse("test", "--data.fold", 1, fails=True).err
    assert "protocol speakers" in parafuse("test", "--data.protocol", "random", fails=True).err
    edit_rows(manifest, lambda row: {"fold": {"1": "2", "2": "1"}.get(row["fold"], row["fold"])})
    parafuse("test")
    assert {row["speaker"] for row in read_rows(logs / "version_0/test_predictions.csv")} == {
        "s02",
        "s06",
    }


def test_model_trained_on_everything_has_no_test_part(parafuse, fit):
    fit("--data.protocol", "all")
    assert "no test samples" in parafuse("test", fails=True).err


def test_latest_run_of_another_system_is_not_scored_under_this_config(parafuse, fit, tmp_path):
    fit()
    write_config(tmp_path / "alone.yaml", {"paralanguage": CHANNELS["paralanguage"]})
    assert "channels differ" in parafuse("test", "--config", "alone.yaml", fails=True).err
    write_config(tmp_path / "headless.yaml", heads={})
    assert "model.heads" in parafuse("test", "--config", "headless.yaml", fails=True).err


def test_class_that_only_the_checkpoint_names_is_not_imported(parafuse, fit, logs):
    fit()
    path = logs / "version_0/checkpoints/last.ckpt"
    checkpoint = torch.load(path)
    checkpoint["parafuse"]["class_path"] = "elsewhere.Module"
    torch.save(checkpoint, path)
    assert "it needs elsewhere.Module" in parafuse("test", fails=True).err
