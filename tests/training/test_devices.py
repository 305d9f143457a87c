import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from lightning import Trainer

from parafuse import Detector, Recognizer
from parafuse.channels.specification import ModelSpecification
from parafuse.cli.main import main
from parafuse.training import BLSTM, CNN1D, FusionModule

from helpers import ROOT, create_dataset

LEARNERS = ModelSpecification(["a", "b"], {"c": ["x", "y"], "d": ["x", "y"]}, {})
FRAMES = ModelSpecification(["a", "b"], {"c": []}, {}, {"c": 2}, ["c"])
PLAIN_DDP_PROGRAM = """
import json, sys
from lightning import Trainer
from parafuse.training import LSTM, EmotionDataModule

class CountingLSTM(LSTM):
    def training_step(self, batch):
        with open(f"rank_{self.global_rank}.txt", "a") as file:
            print(*batch.indices.tolist(), file=file)
        return super().training_step(batch)

channels = {"speech": {"features": [{"class_path": "parafuse.features.FPPC"}]}}
data = EmotionDataModule(sys.argv[1], channels, protocol="all", batch_size=7, jobs=1)
Trainer(accelerator="cpu", devices=2, max_epochs=1).fit(CountingLSTM(), data)
"""


def create_random_dataset(specification):
    lengths = range(3, 12) if specification.framewise else [2] * 9
    rows = [torch.rand(length, 2).numpy() for length in lengths]
    return create_dataset(specification, "ababababa", {"c": rows, "d": rows})


def create_fake_trainer(device="cpu", rank=0, world_size=1):
    strategy = SimpleNamespace(root_device=torch.device(device))
    return SimpleNamespace(strategy=strategy, global_rank=rank, world_size=world_size)


def run_python(root, *arguments):
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=400)
    assert process.returncode == 0, process.stderr
    return process


def fit_in_two_processes(root, *options):
    """Return the run, the scores that the fit reports, and its checkpoint's in one process."""
    devices = "--trainer.accelerator", "cpu", "--trainer.devices", 2, "--data.jobs", 1
    process = run_python(root, ROOT / "train.py", "fit", *options, *devices)
    assert process.stdout.count("Validation scores") == 1
    (run,) = (root / "lightning_logs").iterdir()
    reported = json.loads((run / "val_scores.json").read_text())["scores"]
    (run / "val_scores.json").unlink()
    main(["validate", "--config", str(run / "config.yaml")])
    return run, reported, json.loads((run / "val_scores.json").read_text())["scores"]


def test_baseline_in_two_processes(simulated, tmp_path):
    overrides = "--data.batch_size", 7, "--trainer.max_epochs", 3
    options = "--config", "baselines/cnn1d", "--data.corpus", simulated, *overrides
    run, reported, validated = fit_in_two_processes(tmp_path, *options)
    assert reported["fused"] == pytest.approx(validated["fused"], abs=1e-5)
    assert len(Recognizer.load(run / "model.parafuse").labels) == 6


def test_detector_in_two_processes(simulated, tiny_whisper, tmp_path):
    sizes = "--model.encoder", tiny_whisper, "--model.depth", 1, "--model.hidden", 16
    schedule = "--model.learning_rate", 0.02, "--data.batch_size", 3, "--trainer.max_epochs", 3
    options = "--config", "detector", "--data.corpus", simulated, *sizes, *schedule
    run, reported, validated = fit_in_two_processes(tmp_path, *options)
    assert reported == pytest.approx(validated)
    assert reported["f1"] > 0
    assert len(Detector.load(run / "detector.safetensors").kinds) == 4


def test_plain_multi_device_trainer_uses_every_row_once(simulated, tmp_path):
    (tmp_path / "program.py").write_text(PLAIN_DDP_PROGRAM)
    run_python(tmp_path, "program.py", simulated)
    by_rank = [path.read_text().split() for path in tmp_path.glob("rank_*.txt")]
    assert len(by_rank) == 2
    assert sorted(int(index) for indices in by_rank for index in indices) == list(range(48))


@pytest.mark.parametrize(("world_size", "batch_size"), [(2, 3), (4, 5), (4, 3)])
def test_processes_take_equally_many_steps_and_cover_every_row(world_size, batch_size):
    dataset = create_random_dataset(FRAMES)
    trainers = [create_fake_trainer("cpu", rank, world_size) for rank in range(world_size)]
    loaders = [dataset.create_loader(trainer, batch_size, 0) for trainer in trainers]
    steps = [torch.cat([batch.indices for batch in step]) for step in zip(*loaders, strict=True)]
    indices = torch.cat(steps)
    assert sorted(indices.tolist() if batch_size > world_size else indices.unique()) == [*range(9)]


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("module_class", [FusionModule, BLSTM, CNN1D])
def test_training_step_never_synchronizes_with_the_device(module_class, device):
    """The meta device holds no values, so reading one raises."""
    is_fusion = module_class is FusionModule
    options = {"heads": {"c": {}}, "temperatures": True} if is_fusion else {"training_frames": 4}
    module, specification = module_class(**options), LEARNERS if is_fusion else FRAMES
    module.configure_network(specification)
    loader = create_random_dataset(specification).create_loader(create_fake_trainer(device), 4, 0)
    module.to(device)
    module.trainer = Trainer(accelerator="cpu", barebones=True)
    set_debug_mode = torch.cuda.set_sync_debug_mode if device == "cuda" else lambda mode: None
    set_debug_mode("error")
    try:
        for batch in loader:
            module.training_step(batch).backward()
    finally:
        set_debug_mode("default")
    assert {parameter.grad.device.type for parameter in module.parameters()} == {device}
