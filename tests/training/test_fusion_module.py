import math

import numpy as np
import pytest
import torch
from lightning import Trainer

from parafuse.channels.specification import ModelSpecification
from parafuse.errors import InputError
from parafuse.networks.fusion import FusionOutput
from parafuse.training import EmotionDataModule, FusionModule

from helpers import CHANNELS, HEADS, create_dataset, get_batch, read_rows, write_rows


def test_loss_equals_a_manual_calculation():
    model = FusionModule({"b": {}})
    model.configure_network(ModelSpecification(["x", "y"], {"a": ["k"], "b": ["k", "m"]}, {}))
    fused = torch.tensor([[0.5, 0.5], [0.75, 0.25], [0.5, 0.5]])
    channels = torch.tensor([[[0.9, 0.1], [0.2, 0.8]], [[0.75, 0.25]] * 2, [[0.5, 0.5]] * 2])
    # The head abstains on the second row, and the third has an emotion outside the labels.
    active = torch.tensor([[True, True], [True, False], [True, True]])
    output = FusionOutput(fused.log(), channels.log(), active, None)
    expected = -(math.log(0.5) + math.log(0.25)) / 2 - math.log(0.2)
    assert model.compute_loss(output, torch.tensor([0, 1, 2])).item() == pytest.approx(expected)


def test_attention_finds_the_informative_learner():
    torch.manual_seed(0)
    targets = torch.arange(300) % 3
    probabilities = torch.randn(300, 3, 3).mul(2).softmax(dim=-1)
    probabilities[:, 1] = (torch.randn(300, 3) + 2 * torch.eye(3)[targets]).softmax(dim=-1)
    specification = ModelSpecification([*"012"], {"only": ["noise", "signal", "static"]}, {})
    model = FusionModule({"only": {}})
    dataset = create_dataset(specification, "012" * 100, {"only": probabilities.numpy()})
    model.configure_network(specification, dataset)
    trainer = Trainer(max_epochs=15, accelerator="cpu", barebones=True)
    trainer.fit(model, dataset.create_loader(None, 64, 0))
    weights = model.get_attention_weights()["only"]
    assert weights["signal"] > 3 * max(weights["noise"], weights["static"])
    squeezed = model.network.channels[0].attention.squeezed
    torch.testing.assert_close(squeezed, probabilities.amax(dim=(0, 2)) + 1 / 3)


@pytest.mark.parametrize("fusion", ["entropy", "product"])
def test_temperatures_suppress_confident_but_useless_channels(fusion):
    torch.manual_seed(0)
    logits = {"good": torch.randn(2400, 3) + 2 * torch.eye(3).repeat(800, 1)}
    logits |= {name: 5 * torch.randn(2400, 3) for name in ("noise", "more_noise")}
    specification, gaps = ModelSpecification([*"012"], {n: ["one"] for n in logits}, {}), {}
    train, test = (
        create_dataset(
            specification,
            ("012" * 800)[rows],
            {name: values[rows, None].softmax(dim=-1).numpy() for name, values in logits.items()},
        )
        for rows in (slice(400), slice(400, None))
    )
    for temperatures in (False, True):
        model = FusionModule(fusion=fusion, temperatures=temperatures)
        model.configure_network(specification, train)
        trainer = Trainer(max_epochs=5, accelerator="cpu", barebones=True)
        trainer.fit(model, train.create_loader(None, 64, 0))
        trainer.test(model, test.create_loader())
        scores = model.outcomes["test"].scores()
        gaps[temperatures] = scores["good"]["uar"] - scores["fused"]["uar"]
    assert gaps[False] > 0.2
    assert gaps[True] < 0.01
    assert model.network.temperatures.log_temperatures.abs().min() > 0


def test_prediction_does_not_depend_on_its_batch(fit_fusion, run_test, manifest, tmp_path):
    trainer = fit_fusion(manifest)
    batched = run_test(trainer).probabilities["fused"]
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    for row, expected in zip(read_rows(manifest)[:4], batched, strict=False):
        data = EmotionDataModule(str(write_rows(manifest.with_name("one.csv"), [row])), jobs=1)
        (output,) = trainer.predict(FusionModule(HEADS), data, ckpt_path=tmp_path / "a.ckpt")
        np.testing.assert_allclose(output.logits[0].softmax(dim=0), expected, atol=1e-6)


def test_untrained_model_is_never_scored(simulated):
    data = EmotionDataModule(str(simulated), CHANNELS)
    with pytest.raises(InputError, match="nothing is trained"):
        Trainer(barebones=True, devices=1).test(FusionModule(HEADS), data)


@pytest.mark.gpu
def test_gpu_trains_the_same_model_and_its_checkpoint_opens_on_a_cpu(
    fit_fusion, run_test, simulated, tmp_path
):
    on_gpu, on_cpu = fit_fusion(simulated, accelerator="cuda"), fit_fusion(simulated)
    on_gpu.save_checkpoint(tmp_path / "gpu.ckpt")
    expected = run_test(on_gpu).probabilities["fused"]
    np.testing.assert_allclose(run_test(on_cpu).probabilities["fused"], expected, atol=1e-3)
    model = FusionModule.load_from_checkpoint(tmp_path / "gpu.ckpt", map_location="cpu")
    with torch.no_grad():
        output = model(get_batch(on_cpu.datamodule.test_dataloader().dataset).inputs)
    np.testing.assert_allclose(output.logits.softmax(dim=1), expected, atol=1e-5)
