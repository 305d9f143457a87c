"""Files written by release 0.1.0 open and give their stored results.

Never regenerate `tests/fixtures/format_1`: it represents files that users have stored. Its corpus
is synthetic and its encoders have random weights.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from parafuse import Detector, Recognizer
from parafuse.cli.main import main
from parafuse.data.splits import shuffle_samples
from parafuse.networks.encoders.pretrained import (
    EncoderSource,
    compute_weights_digest,
    load_encoder,
)
from parafuse.runtime.hashing import compute_digest
from parafuse.samples import Sample

from helpers import ROOT, read_rows

FIXTURES = ROOT / "tests/fixtures/format_1"
EXPECTED = json.loads((FIXTURES / "models/expected.json").read_text())
EMOTION_RUNS = ["paper", "best", "baseline"]
DATA_OPTIONS = "--data.corpus", "corpus/manifest.csv", "--data.jobs", "1"
FIRST_RUN = Path("lightning_logs/version_0")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "format_1"))


def read_probabilities(path):
    return {
        (row["id"], column): float(value)
        for row in read_rows(Path(path))
        for column, value in row.items()
        if column.startswith("p_") or "_p_" in column or column.endswith("_weight")
    }


def read_scores(run_directory):
    return json.loads(Path(run_directory, "test_scores.json").read_text())["scores"]


@pytest.mark.parametrize("run", EMOTION_RUNS)
def test_checkpoint_gives_stored_predictions(run):
    main(["test", "--ckpt_path", f"{run}/checkpoints/last.ckpt", *DATA_OPTIONS])
    expected = read_probabilities(f"{run}/test_predictions.csv")
    actual = read_probabilities(FIRST_RUN / "test_predictions.csv")
    assert actual == pytest.approx(expected, abs=1e-4)
    assert read_scores(FIRST_RUN)["fused"] == pytest.approx(read_scores(run)["fused"], abs=1e-3)


@pytest.mark.parametrize("run", EMOTION_RUNS)
def test_exported_checkpoint_gives_stored_predictions(run):
    main(["export", f"{run}/checkpoints/last.ckpt", "--out", "exported.parafuse"])
    recognizer = Recognizer.load("exported.parafuse")
    for row in read_rows(Path(run, "test_predictions.csv")):
        audio_path = Path("corpus", row["id"])
        result = recognizer.recognize(audio_path, events=audio_path.with_suffix(".csv"))
        expected = {label: float(row[f"p_{label}"]) for label in recognizer.labels}
        assert result.probabilities == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("run", [*EMOTION_RUNS, "detector"])
def test_checkpoint_resumes_with_its_optimizer_state(run):
    stored = torch.load(path := f"{run}/checkpoints/last.ckpt")
    epoch_count = stored["epoch"] + 2
    options = "--config", f"{run}/config.yaml", "--trainer.default_root_dir", "."
    options += "--trainer.max_epochs", str(epoch_count), "--ckpt_path", path
    main(["fit", *options, "--trainer.check_val_every_n_epoch", "1", *DATA_OPTIONS])
    resumed = torch.load(FIRST_RUN / "checkpoints/last.ckpt")
    assert resumed["epoch"] == epoch_count - 1
    assert resumed["global_step"] == stored["global_step"] / (epoch_count - 1) * epoch_count
    assert resumed["optimizer_states"][0]["state"][0]["step"] == resumed["global_step"]


def test_detector_checkpoint_gives_stored_scores():
    options = "--config", "detector", "--data.fold", "1", *DATA_OPTIONS
    main(["test", "--ckpt_path", "detector/checkpoints/last.ckpt", *options])
    assert read_scores(FIRST_RUN) == pytest.approx(read_scores("detector"))


@pytest.mark.parametrize("name", ["is09", "resnet", "detected"])
def test_model_file_gives_stored_results(name):
    recognizer = Recognizer.load(f"models/{name}.parafuse")
    for file_name, expected in EXPECTED[name].items():
        audio_path = Path("corpus", file_name)
        events = None if name == "detected" else audio_path.with_suffix(".csv")
        result = recognizer.recognize(audio_path, events=events).to_dict()
        assert result["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)
        assert get_spans(result["events"]) == get_spans(expected["events"])


def get_spans(events):
    return [(event["start"], event["end"], event["kind"]) for event in events]


def test_detector_file_gives_stored_events(shared):
    """Downloads whisper-base."""
    detector = Detector.load("models/detector.safetensors")
    for file_name, expected in EXPECTED["detector"].items():
        events = detector.detect(shared / "corpora" / file_name).events
        assert get_spans(event.to_dict() for event in events) == get_spans(expected)


def test_digest_golden_values():
    matrix = np.arange(6, dtype="<f4").reshape(2, 3)
    assert compute_digest(0, "a.wav").startswith("5ae5c2b7175d4864e708a0ba9816447e")
    assert compute_digest({"b": [1, 2.5, None], "a": "笑"}, matrix).startswith(
        "c792c6e9fdf1f0744751527d"
    )


@pytest.mark.parametrize(("seed", "expected"), [(0, "ghcefabd"), (7, "gfhdbeca")])
def test_shuffle_golden_values(seed, expected):
    samples = [Sample(sample_id, ()) for sample_id in "abcdefgh"]
    assert "".join(sample.id for sample in shuffle_samples(samples, seed)) == expected


@pytest.mark.parametrize(
    ("model", "depth", "expected"),
    [
        ("encoder", None, "3b23fddfb8ae901f28ce9dc9edbeebb5"),
        ("encoder", 1, "eb751d3ab51df56e85562b680cd7746c"),
        ("wav2vec2", 2, "774e327a24d06e0ec66b4607089b941b"),
    ],
)
def test_weights_digest_golden_values(model, depth, expected):
    assert compute_weights_digest(load_encoder(EncoderSource(model), depth)).startswith(expected)
