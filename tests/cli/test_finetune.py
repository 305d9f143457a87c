"""Fine-tuning from the command line, with tiny encoders."""

import json
import subprocess
import sys

import pytest
import torch
import yaml

from helpers import CHANNELS, ROOT, create_spec, edit_rows, write_config
from parity import assert_parity
from tiny_encoders import write_wav2vec2, write_whisper

LAST = "checkpoints/last.ckpt"
SHORT = "--trainer.max_epochs", 2, "--trainer.enable_progress_bar", "false"


@pytest.fixture
def finetune(parafuse, simulated, tiny_whisper):
    def fit(*options, fails=False):
        data = "--data.corpus", simulated, "--data.jobs", 1, "--model.encoder", tiny_whisper
        return parafuse("fit", "--config", "finetune", *data, *SHORT, *options, fails=fails)

    return fit


@pytest.mark.parametrize(
    ("family", "method"),
    [("whisper", "head"), ("whisper", "lora"), ("wav2vec2", "top_layers"), ("wavlm", "lora")],
)
def test_model_file_gives_the_tested_probabilities(
    parafuse, finetune, simulated, logs, tmp_path, family, method
):
    directory = tmp_path / "encoder"
    write_whisper(directory) if family == "whisper" else write_wav2vec2(directory, family)
    finetune("--model.encoder", directory, "--model.method", method, "--model.top_layers", 1)
    assert_parity(logs / "version_0", simulated)
    state = torch.load(logs / "version_0" / LAST)["state_dict"]
    trained = [key for key in state if key.startswith("network.encoder.") and "layers" in key]
    assert bool(trained) == (method != "head")
    if method == "lora":
        assert all("lora_" in key for key in trained)
        assert all(state[key].any() for key in trained)  # each adapter's B starts at zero


def test_resumed_fit_equals_an_unbroken_one(parafuse, finetune, logs):
    saver = {
        "class_path": "ModelCheckpoint",
        "init_args": {"filename": "{epoch}", "save_top_k": -1},
    }
    finetune("--data.augmentation", "{noise: 0.5}", f"--trainer.callbacks+={json.dumps(saver)}")
    parafuse("fit", "--ckpt_path", logs / "version_0/checkpoints/epoch=0.ckpt")
    unbroken, resumed = (
        torch.load(logs / f"version_{number}/checkpoints/epoch=1.ckpt") for number in (0, 1)
    )
    torch.testing.assert_close(resumed["state_dict"], unbroken["state_dict"], rtol=0, atol=0)


def test_checkpoint_rejects_other_encoder_weights(parafuse, finetune, tmp_path):
    finetune("--model.encoder", write_whisper(tmp_path / "encoder"), "--model.method", "head")
    write_whisper(tmp_path / "encoder", seed=1)
    assert "not those that the checkpoint was trained on" in parafuse("test", fails=True).err


def test_two_processes_train_one_model(simulated, tiny_whisper, tmp_path):
    arguments = [
        ROOT / "train.py", "fit", "--config", "finetune", "--data.corpus", simulated,
        "--model.encoder", tiny_whisper, *SHORT, "--data.jobs", 1,
        "--trainer.accelerator", "cpu", "--trainer.devices", 2,
    ]  # fmt: skip
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600, start_new_session=True)
    (run_directory,) = (tmp_path / "lightning_logs").iterdir()
    scores = json.loads((run_directory / "val_scores.json").read_text())
    assert scores["scores"]["fused"]["samples"] == 12
    assert (run_directory / "model.parafuse").exists()


def test_finetuned_encoder_is_a_channel_of_a_fusion(
    parafuse, simulated, tiny_whisper, logs, tmp_path
):
    model = {"encoder": str(tiny_whisper)}
    learner = create_spec("parafuse.training.FinetuneLearner", model=model, max_epochs=1)
    tuned = {
        "features": [create_spec("parafuse.features.Waveform")],
        "learners": {"encoder": learner},
    }
    config = write_config(tmp_path / "fusion.yaml", CHANNELS | {"tuned": tuned})
    parafuse("fit", "--config", config, "--data.corpus", simulated, "--data.inner_folds", 2)
    assert_parity(logs / "version_0", simulated)
    assert "tuned" in json.loads((logs / "version_0/val_scores.json").read_text())["scores"]


def test_search_ignores_test_speakers_and_saves_its_choice(parafuse, manifest, logs):
    search = {"trials": 3, "space": {"hidden": [4, 8], "dropout": {"low": 0, "high": 0.5}}}
    options = "--config", "baselines/lstm", "--data.corpus", manifest, "--data.jobs", 1, *SHORT
    parafuse("fit", *options, "--search", json.dumps(search))
    result = json.loads((logs / "version_0/search.json").read_text())
    config = yaml.safe_load((logs / "version_0/config.yaml").read_text())
    best = max(result["trials"], key=lambda trial: trial["validation_uar"])
    scores = json.loads((logs / "version_0/val_scores.json").read_text())
    assert (len(result["trials"]), config["search"]) == (3, None)
    assert config["model"]["init_args"].items() >= best["settings"].items()
    assert scores["scores"]["fused"]["uar"] == pytest.approx(best["validation_uar"])
    edit_rows(manifest, lambda row: {"emotion": "angry"} if row["fold"] == "1" else None)
    parafuse("fit", *options, "--search", json.dumps(search))
    assert json.loads((logs / "version_1/search.json").read_text()) == result


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ({"space": {"hiden": [1]}}, "hidden"),
        ({"space": {"hidden": {"low": 3}}}, "search.space.hidden"),
        ({"trials": 0, "space": {"hidden": [1]}}, "trials must be"),
    ],
)
def test_invalid_search_is_rejected_before_training(parafuse, simulated, logs, search, expected):
    options = "--config", "baselines/lstm", "--data.corpus", simulated, "--data.jobs", 1
    assert expected in parafuse("fit", *options, "--search", json.dumps(search), fails=True).err
    assert not logs.exists()


def test_configured_optimizer_keeps_the_encoder_learning_rate(finetune, logs):
    finetune("--optimizer", "SGD", "--optimizer.lr", 0.5, "--model.encoder_learning_rate", 0.001)
    (state,) = torch.load(logs / "version_0" / LAST)["optimizer_states"]
    assert [group["initial_lr"] for group in state["param_groups"]] == [0.5, 0.001]


def test_augmentation_range_without_its_probability_is_rejected(finetune):
    result = finetune("--data.augmentation", "{noise_snr_db: [0, 5]}", fails=True)
    assert "without the probability noise" in result.err
