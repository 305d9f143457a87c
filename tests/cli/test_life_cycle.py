"""The command line behaves as a LightningCLI user expects."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml
from lightning import Trainer, seed_everything
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from parafuse import Recognizer, training
from parafuse.config.presets import resolve_config_path

from helpers import NO_OUTPUT, ROOT, edit_rows, read_rows, write_text

LAST = "checkpoints/last.ckpt"


@pytest.fixture
def fit_lstm(parafuse, simulated):
    def fit(*options, fails=False):
        fixed = "--config", "baselines/lstm", "--data.corpus", simulated, "--data.jobs", 1
        short = "--trainer.max_epochs", 3, "--trainer.enable_progress_bar", "false"
        return parafuse("fit", *fixed, *short, *options, fails=fails)

    return fit


def read_json(path):
    return json.loads(path.read_text())


def read_probabilities(rows):
    return [[float(value) for key, value in row.items() if key.startswith("p_")] for row in rows]


def add_checkpoint_callback(**init_args):
    return "--trainer.callbacks+=" + json.dumps(
        {"class_path": "ModelCheckpoint", "init_args": init_args}
    )


@pytest.mark.parametrize("name", ["lstm", "cnn1d"])
def test_baseline_has_its_own_default_learning_rate(parafuse, name):
    config = yaml.safe_load(parafuse("fit", "--config", f"baselines/{name}", "--print_config").out)
    assert config["model"]["init_args"]["learning_rate"] == 0.003


@pytest.mark.parametrize("name", ["small", "fast", "baselines/lstm", "finetune"])
def test_command_line_python_and_compare_agree(
    parafuse, simulated, tiny_whisper, tmp_path, logs, name
):
    text = resolve_config_path("small.yaml" if name == "small" else name).read_text()
    path = write_text(tmp_path / "a.yaml", text.replace("openai/whisper-base", str(tiny_whisper)))
    parafuse(
        "fit", "--config", path, "--data.corpus", simulated, "--data.fold", 2, "--data.jobs", 1
    )
    parafuse("test")
    expected = read_probabilities(read_rows(logs / "version_0/test_predictions.csv"))
    parafuse("compare", path, "--corpus", simulated, "--jobs", 1)
    rows = [row for row in read_rows(tmp_path / "comparison/predictions.csv") if row["fold"] == "2"]
    np.testing.assert_allclose(read_probabilities(rows), expected, rtol=0, atol=1e-5)
    config = yaml.safe_load(path.read_text())
    seed_everything(0)
    data = training.EmotionDataModule(str(simulated), fold=2, **config["data"] | {"jobs": 1})
    module_class = getattr(training, config["model"]["class_path"].rpartition(".")[2])
    model = module_class(**config["model"]["init_args"])
    trainer = Trainer(devices=1, **config["trainer"] | NO_OUTPUT)
    trainer.fit(model, data)
    trainer.test(model, data)
    actual = model.outcomes["test"].probabilities["fused"]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def test_resumed_baseline_continues_with_its_own_settings(parafuse, fit_lstm, logs, tmp_path):
    logger = "{class_path: CSVLogger, init_args: {save_dir: .}}"
    options = "--data.batch_size", 5, "--trainer.gradient_clip_val", 0.1, "--trainer.logger", logger
    fit_lstm(*options, "--trainer.max_epochs", 6)
    fit_lstm(*options)
    moved = shutil.copy(logs / "version_1" / LAST, tmp_path / "moved.ckpt")
    parafuse("fit", "--ckpt_path", moved, "--trainer.max_epochs", 6)
    parafuse("fit", "--config", logs / "version_2/config.yaml")
    unbroken, *resumed = (torch.load(logs / f"version_{n}" / LAST) for n in (0, 2, 3))
    for checkpoint in resumed:
        for key in ("state_dict", "current_model_state"):
            torch.testing.assert_close(checkpoint[key], unbroken[key], rtol=0, atol=0)
    assert {row["epoch"] for row in read_rows(logs / "version_2/metrics.csv")} == {"3", "4", "5"}
    config = yaml.safe_load((logs / "version_2/config.yaml").read_text())
    assert config["data"]["corpus"].endswith("manifest.csv")
    assert "version_2" in parafuse("test", "--config", logs / "version_2/config.yaml").err


def test_override_on_resume_applies_or_is_rejected(parafuse, fit_lstm, logs):
    fit_lstm()
    resume = "fit", "--ckpt_path", logs / "version_0" / LAST, "--trainer.max_epochs", 4
    for key, value in {
        "model.dropout": 0.1, "seed_everything": 3, "data.inner_folds": 3, "optimizer": "SGD",
        "data.fold": 2, "data.events": "detected",
    }.items():  # fmt: skip
        assert key in parafuse(*resume, f"--{key}", value, fails=True).err
    assert [path.name for path in logs.iterdir()] == ["version_0"]
    parafuse(*resume, "--model.learning_rate", 0.5)
    (state,) = torch.load(logs / "version_1" / LAST)["optimizer_states"]
    assert state["param_groups"][0]["lr"] == 0.5


def test_resume_imports_no_class_that_only_the_checkpoint_names(parafuse, fit_lstm, logs):
    fit_lstm()
    checkpoint = torch.load(path := logs / "version_0" / LAST)
    for callback in ("elsewhere.Callback", {"class_path": "elsewhere.Callback"}):
        checkpoint["parafuse"]["config"]["trainer"]["callbacks"] = [callback]
        torch.save(checkpoint, path)
        assert "it needs elsewhere.Callback" in parafuse("fit", "--ckpt_path", path, fails=True).err


def test_fast_dev_run_writes_nothing(fit_lstm, tmp_path):
    existing = write_text(tmp_path / "model.parafuse", "mine")
    fit_lstm("--trainer.fast_dev_run", "true")
    assert {path.name for path in tmp_path.iterdir()} == {"model.parafuse", "small.yaml"}
    assert existing.read_text() == "mine"


def test_all_outputs_describe_the_kept_epoch(parafuse, fit_lstm, logs):
    callback = add_checkpoint_callback(monitor="val/loss", mode="max", save_top_k=2)
    result, run = fit_lstm(callback, "--trainer.max_epochs", 5), logs / "version_0"
    assert "max_epochs=5 reached. Keeping epoch 0" in result.err
    events = EventAccumulator(str(run)).Reload()
    first_loss, *_, last_loss = (point.value for point in events.Scalars("val/fused/loss"))
    record = Recognizer.load(run / "model.parafuse").record
    assert first_loss > last_loss
    assert [
        read_json(run / "val_scores.json")["scores"]["fused"]["loss"],
        events.Scalars("kept/fused/loss")[0].value,
        record["validation_scores"]["fused"]["loss"],
    ] == pytest.approx([first_loss] * 3)
    assert parafuse("validate").out == result.out
    parafuse("test")
    assert read_json(run / "test_scores.json")["epoch"] == 0
    assert torch.load(run / LAST)["epoch"] == 4
    second_best = next((run / "checkpoints").glob("epoch=1*"))
    parafuse("fit", "--ckpt_path", second_best, "--trainer.max_epochs", 4)
    assert read_json(logs / "version_1/run.json")["epoch"] == 0


def test_early_stopping_gives_its_reason(fit_lstm):
    options = "--model.patience", 1, "--model.learning_rate", 0.3, "--trainer.max_epochs", 50
    assert "val/loss did not improve" in fit_lstm(*options).err


def test_optimizer_and_scheduler_options_apply(fit_lstm, logs):
    optimizer = "--optimizer", "SGD", "--optimizer.lr", 0.4, "--optimizer.momentum", 0.5
    fit_lstm(*optimizer, "--lr_scheduler", "ExponentialLR", "--lr_scheduler.gamma", 0.5)
    (group,) = torch.load(logs / "version_0" / LAST)["optimizer_states"][0]["param_groups"]
    assert (group["momentum"], group["lr"]) == (0.5, 0.05)


@pytest.mark.parametrize(
    "options",
    [
        ["--trainer.overfit_batches", 1, "--data.batch_size", 8],
        ["--trainer.precision", "bf16-mixed"],
        [add_checkpoint_callback(monitor="val/loss", filename="{epoch}-{val/loss:.2f}")],
        ["--lr_scheduler", "ReduceLROnPlateau", "--lr_scheduler.monitor", "val/loss"],
        ["--trainer.check_val_every_n_epoch", 2],
    ],
)
def test_trainer_option_works_through_to_test(parafuse, fit_lstm, logs, options):
    fit_lstm(*options)
    parafuse("test")
    assert len(read_rows(logs / "version_0/test_predictions.csv")) == 12
    assert len(Recognizer.load(logs / "version_0/model.parafuse").labels) == 6


def test_true_half_precision_is_rejected_before_training(fit_lstm, logs):
    assert "got bf16-true" in fit_lstm("--trainer.precision", "bf16-true", fails=True).err
    assert not logs.exists()


def test_fixed_logger_version_is_used_once(parafuse, fit_lstm, logs):
    logger = "{class_path: TensorBoardLogger, init_args: {save_dir: ., version: mine}}"
    fit_lstm("--trainer.logger", logger)
    model = (logs / "mine/model.parafuse").read_bytes()
    assert "another run" in fit_lstm("--trainer.logger", logger, fails=True).err
    parafuse("test")
    assert (logs / "mine/test_scores.json").exists()
    parafuse("fit", "--ckpt_path", logs / "mine" / LAST, "--trainer.max_epochs", 4)
    assert torch.load(logs / "mine" / LAST)["epoch"] == 3
    assert model in [path.read_bytes() for path in logs.glob("mine/earlier/*/model.parafuse")]


def test_nested_channel_override_applies(fit, logs):
    fit("--data.channels.speech.learners.xgboost.init_args.max_depth", 3)
    channels = Recognizer.load(logs / "version_0/model.parafuse").record["channels"]
    xgboost = channels["speech"]["learners"]["xgboost"]
    assert xgboost["init_args"] == {"n_estimators": 4, "max_depth": 3}


def test_task_is_chosen_by_the_model_class_and_not_by_the_text(parafuse, fit, tmp_path):
    config = tmp_path / "small.yaml"
    write_text(config, "# Not parafuse.training.DetectorModule\n" + config.read_text())
    assert "fused" in fit().out
    assert "depth: 3" in parafuse("fit", "--model", "DetectorModule", "--print_config").out


def test_concurrent_runs_get_their_own_directories(tmp_path):
    program = (
        "import sys; from lightning.pytorch.loggers import CSVLogger; "
        "from parafuse.training.runs import reserve_log_directory; print(flush=True); input(); "
        "print(*(reserve_log_directory(CSVLogger('.')).version for _ in range(200)))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    processes = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    versions = [int(word) for process in processes for word in process.communicate()[0].split()]
    assert sorted(versions) == list(range(400))


def test_tensorboard_shows_the_learners_of_a_corpus_without_events(fit, manifest, logs):
    edit_rows(manifest, lambda row: {"events": ""})
    fit()
    events = EventAccumulator(str(logs / "version_0")).Reload()
    train, val = (events.Scalars(f"boosting/speech/xgboost/{s}_loss") for s in ("train", "val"))
    assert [point.step for point in val] == [0, 1, 2, 3]
    assert train[-1].value < min(train[0].value, val[-1].value)
    assert 0 < events.Scalars("out_of_fold/speech/xgboost/uar")[0].value < 1
    assert not [tag for tag in events.Tags()["scalars"] if tag.startswith("val/speech")]
    assert events.Tags()["images"] == ["val/fused/confusion"]


def test_fit_prints_no_library_warning(simulated, tmp_path, empty_cache):
    command = [sys.executable, ROOT / "train.py", "fit", "--config", "paper"]
    command += ["--data.corpus", simulated, "--trainer.max_epochs", "1"]
    stderr = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr
    assert "Warning" not in stderr
    assert "site-packages" not in stderr
