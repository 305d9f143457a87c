import numpy as np
import pytest
import torch
from lightning import Trainer, seed_everything

from parafuse import Recognizer
from parafuse.channels.specification import ModelSpecification
from parafuse.cli.main import main
from parafuse.errors import ConfigError
from parafuse.networks.fusion import ChannelOutput, FusionOutput
from parafuse.training import BLSTM, CNN1D, LSTM, EmotionDataModule

from helpers import NO_OUTPUT, create_dataset, create_spec, edit_rows, get_batch

SPECIFICATION = ModelSpecification(["down", "up"], {"c": []}, {}, {"c": 3}, ["c"])
FRAMES = {"speech": {"features": [create_spec("parafuse.features.IS09Frames")]}}
ACCELERATORS = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def create_ramps(count, seed):
    """Sequences of many lengths, whose label is in the order of their frames alone."""
    rng, sequences = np.random.default_rng(seed), []
    for index in range(count):
        ramp = np.linspace(-1, 1, rng.integers(9, 40))[:, None] * (1 if index % 2 else -1)
        sequences.append(ramp + rng.normal(0, 0.2, (len(ramp), 3)))
    return create_dataset(SPECIFICATION, SPECIFICATION.labels * (count // 2), {"c": sequences})


def fit_baseline(manifest, epochs, accelerator="cpu", ckpt_path=None, module=LSTM, **settings):
    seed_everything(0, verbose=False)
    trainer = Trainer(max_epochs=epochs, accelerator=accelerator, devices=1, **NO_OUTPUT)
    protocol = settings.pop("protocol", None)
    data = EmotionDataModule(str(manifest), FRAMES, protocol=protocol, jobs=1, batch_size=8)
    trainer.fit(module(hidden=8, frames_per_step=20, **settings), data, ckpt_path=ckpt_path)
    return trainer


@pytest.mark.parametrize("module", [LSTM, BLSTM, CNN1D])
def test_learns_from_order_and_padding_changes_no_prediction(module):
    torch.manual_seed(0)
    model = module(hidden=8, layers=2, frames_per_step=2, learning_rate=0.02)
    train, val, test = create_ramps(64, 0), create_ramps(16, 1), create_ramps(40, 2)
    model.configure_network(SPECIFICATION, train)
    trainer = Trainer(max_epochs=10, accelerator="cpu", **NO_OUTPUT)
    trainer.fit(model, train.create_loader(None, 16, 0), val.create_loader())
    batched = model.eval()(get_batch(test).inputs).logits
    assert (batched.argmax(dim=1) == test.targets).float().mean() > 0.9
    single = torch.cat([model(test[index].inputs).logits for index in range(40)])
    torch.testing.assert_close(single, batched, rtol=0, atol=1e-4)


def compute_loss(logits, emotions):
    model = LSTM(label_smoothing=0)
    dataset = create_dataset(SPECIFICATION, emotions, {"c": [np.eye(3)] * len(emotions)})
    model.configure_network(SPECIFICATION, dataset)
    output = ChannelOutput(logits, torch.ones(len(logits), dtype=bool), None)
    return model.compute_loss(FusionOutput.from_channel(output), dataset.targets)


def test_rare_and_common_emotions_have_equal_weight():
    loss = compute_loss(torch.tensor([[0.9, 0.1]] * 8).log(), ["down"] * 7 + ["up"])
    assert loss.item() == pytest.approx(-(np.log(0.9) + np.log(0.1)) / 2, abs=1e-5)


def test_confident_error_has_a_gradient():
    logits = torch.tensor([[60.0, 0.0]], requires_grad=True)
    compute_loss(logits, ["up"]).backward()
    assert logits.grad.tolist() == [[1, -1]]


def test_training_stops_early_and_keeps_the_best_epoch(simulated):
    trainer = fit_baseline(simulated, 200, patience=3, learning_rate=0.1)
    model, best_loss = trainer.lightning_module, trainer.early_stopping_callback.best_score
    assert model.weights_epoch == trainer.current_epoch - 4 < 190
    assert trainer.callback_metrics["val/loss"] > best_loss
    (scores,) = trainer.validate(model, trainer.datamodule, verbose=False)
    assert scores["val/loss"] == pytest.approx(best_loss.item())


def test_test_labels_and_audio_change_no_weight(manifest):
    before = fit_baseline(manifest, 2).lightning_module.state_dict()
    edit_rows(
        manifest, lambda row: {"emotion": "awe", "end": "1"} if row["fold"] == "1" else {"end": ""}
    )
    after = fit_baseline(manifest, 2).lightning_module.state_dict()
    torch.testing.assert_close(after, before, rtol=0, atol=0)


def test_protocol_all_trains_on_every_sample(simulated):
    trainer = fit_baseline(simulated, 1, protocol="all")
    assert len(trainer.lightning_module.outcomes["train"].samples) == 48


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_checkpoint_repeats_the_scores_on_a_cpu(simulated, run_test, tmp_path, accelerator):
    trainer, path = fit_baseline(simulated, 9, accelerator, learning_rate=0.2), tmp_path / "a.ckpt"
    trainer.save_checkpoint(path)
    model = LSTM.load_from_checkpoint(path, weights_only=True, map_location="cpu")
    Trainer(accelerator="cpu", **NO_OUTPUT).test(model, EmotionDataModule(), path, verbose=False)
    actual, expected = model.outcomes["test"].probabilities, run_test(trainer).probabilities
    np.testing.assert_allclose(actual["fused"], expected["fused"], atol=1e-3)


@pytest.mark.parametrize("module", [BLSTM, CNN1D])
def test_checkpoint_from_python_can_be_exported(simulated, run_test, tmp_path, module):
    trainer = fit_baseline(simulated, 1, module=module)
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    main(["export", str(tmp_path / "a.ckpt")])
    predictions = run_test(trainer)
    audio_path = simulated.parent / predictions.samples[0].id
    recognizer = Recognizer.load(tmp_path / "a.parafuse")
    result = recognizer.recognize(audio_path, events=audio_path.with_suffix(".csv"))
    expected = predictions.probabilities["fused"][0]
    assert list(result.probabilities.values()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "specification", "message"),
    [
        ({"dropout": 1}, SPECIFICATION, "model.dropout must be >= 0 and < 1, got 1"),
        ({"hidden": 0}, SPECIFICATION, "model.hidden must be > 0, got 0"),
        ({"vector_steps": 2}, ModelSpecification(["a"], {"c": []}, {}, {"c": 3}), "must divide"),
        ({}, ModelSpecification(["a"], {"c": ["knn"]}, {}, {"c": 3}), "no learners"),
    ],
)
def test_invalid_option_is_rejected(settings, specification, message):
    with pytest.raises(ConfigError, match=message):
        LSTM(**settings).configure_network(specification)
