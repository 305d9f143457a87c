import pytest
from lightning import Trainer, seed_everything

from parafuse.training import EmotionDataModule, FusionModule

from helpers import CHANNELS, HEADS, NO_OUTPUT


@pytest.fixture(scope="session")
def fit_fusion():
    """Fits through the Python API, and returns the Trainer."""

    def fit(manifest, epochs=4, accelerator="cpu", ckpt_path=None, **options):
        seed_everything(0, verbose=False)
        data = EmotionDataModule(str(manifest), **{"channels": CHANNELS, "jobs": 1} | options)
        trainer = Trainer(max_epochs=epochs, accelerator=accelerator, devices=1, **NO_OUTPUT)
        trainer.fit(FusionModule(HEADS), data, ckpt_path=ckpt_path, weights_only=True)
        return trainer

    return fit


@pytest.fixture(scope="session")
def run_test():
    """Tests a Trainer's module, and returns its predictions."""

    def run(trainer):
        trainer.test(trainer.lightning_module, trainer.datamodule, verbose=False)
        return trainer.lightning_module.outcomes["test"]

    return run
