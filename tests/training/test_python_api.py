"""The modules and the DataModule behave as a Lightning user expects."""

import json

import numpy as np
import pytest
import torch
from lightning import Trainer, seed_everything
from lightning.pytorch.callbacks import EMAWeightAveraging

from parafuse import InputError, Recognizer
from parafuse.channels.specification import ModelSpecification
from parafuse.training import LSTM, EmotionDataModule, FusionModule

from helpers import CHANNELS, HEADS, NO_OUTPUT, create_dataset, create_spec, get_batch

VECTORS = {"speech": {"features": [create_spec("parafuse.features.IS09")]}}


def fit_module(module, manifest, channels, seed=0, callbacks=None, **options):
    seed_everything(seed, verbose=False)
    trainer = Trainer(max_epochs=3, accelerator="cpu", callbacks=callbacks, **NO_OUTPUT)
    trainer.fit(module, EmotionDataModule(str(manifest), channels, jobs=1, **options))
    return trainer


def test_seed_everything_seeds_the_split_and_the_learners(simulated):
    def fit_pipeline(seed, protocol):
        trainer = fit_module(FusionModule(), simulated, CHANNELS, seed, protocol=protocol)
        return trainer.datamodule.pipeline

    first, again, second = (fit_pipeline(seed, "random").test_digests for seed in (1, 1, 2))
    assert first == again != second
    first, second = (fit_pipeline(seed, None).channels["paralanguage"] for seed in (1, 2))
    assert first.learners[1].compressed_graph != second.learners[1].compressed_graph


@pytest.mark.parametrize(
    ("create_module", "channels"), [(LSTM, VECTORS), (lambda: FusionModule(HEADS), CHANNELS)]
)
def test_module_fitted_on_another_fold_starts_afresh(simulated, create_module, channels):
    reused, fresh = create_module(), create_module()
    first_trainer = fit_module(reused, simulated, channels, fold=1)
    fit_module(reused, simulated, channels, fold=2)
    fit_module(fresh, simulated, channels, fold=2)
    torch.testing.assert_close(reused.state_dict(), fresh.state_dict(), rtol=0, atol=0)
    with pytest.raises(InputError, match="another DataModule"):
        first_trainer.test(reused, first_trainer.datamodule)
    with pytest.raises(InputError, match="needs a new Trainer"):
        first_trainer.fit(reused, EmotionDataModule(str(simulated), channels, fold=3, jobs=1))


def test_weight_averaging_callback_averages_the_network(simulated):
    plain, averaged = FusionModule(HEADS), FusionModule(HEADS)
    fit_module(plain, simulated, CHANNELS)
    fit_module(averaged, simulated, CHANNELS, callbacks=[EMAWeightAveraging(decay=0.9)])
    plain_bias, averaged_bias = (m.network.channels[1].head.bias for m in (plain, averaged))
    assert 0 < averaged_bias.abs().sum() < 0.9 * plain_bias.abs().sum()


def test_default_trainer_writes_scores_and_a_model_file(simulated, tmp_path, capsys):
    data, module = EmotionDataModule(str(simulated), CHANNELS, jobs=1), FusionModule(HEADS)
    trainer = Trainer(max_epochs=2, devices=1, default_root_dir=tmp_path)
    trainer.fit(module, data)
    trainer.test(module, data, verbose=False)
    run = tmp_path / "lightning_logs/version_0"
    scores = json.loads((run / "test_scores.json").read_text())["scores"]
    assert scores["fused"]["uar"] == module.outcomes["test"].scores()["fused"]["uar"]
    assert Recognizer.load(run / "model.parafuse").labels == module.specification.labels
    assert "Test scores" in capsys.readouterr().out


def test_trainer_without_logger_and_checkpoints_writes_nothing(simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit_module(FusionModule(HEADS), simulated, CHANNELS)
    assert not list(tmp_path.iterdir())


def test_training_golden_values():
    """If these change, increment `TRAINING_VERSION`: `compare` caches trained networks by it."""
    rng, logits = np.random.default_rng(0), []
    for module, learners in ((FusionModule({"c": {}}), ["x", "y"]), (LSTM(hidden=4), [])):
        specification = ModelSpecification(["a", "b"], {"c": learners}, {}, {"c": 2}, ["c"])
        dataset = create_dataset(specification, "ab" * 6, {"c": rng.dirichlet([1, 1], (12, 2))})
        torch.manual_seed(0)
        module.configure_network(specification, dataset)
        trainer = Trainer(max_epochs=3, accelerator="cpu", **NO_OUTPUT)
        trainer.fit(module, dataset.create_loader(None, 5, 0), dataset.create_loader())
        logits += module.eval()(get_batch(dataset).inputs).logits[0].tolist()
    assert logits == pytest.approx([-0.2334, -1.5696, 0.1100, 0.2712], abs=1e-3)
