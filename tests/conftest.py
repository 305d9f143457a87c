import os
import shutil
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARAFUSE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PARAFUSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("PARAFUSE_TEST_DATA"):
        pytest.skip("PARAFUSE_TEST_DATA does not name a directory of real audio")
    return Path(os.environ["PARAFUSE_TEST_DATA"])


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A manifest of 8 speakers in 4 folds, with 6 dialogues each. Tests must not change it."""
    from parafuse.corpora.simulated import write_simulated

    return write_simulated(tmp_path_factory.mktemp("simulated"), speakers=8, takes=1)


@pytest.fixture
def manifest(simulated, tmp_path):
    """A copy of `simulated` to change."""
    return shutil.copytree(simulated.parent, tmp_path / "corpus") / "manifest.csv"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def train(tmp_path_factory, simulated):
    """Fits a config on `simulated`, and gives the run's directory."""
    from parafuse.cli.main import main

    def train(config, *options):
        root = tmp_path_factory.mktemp("run")
        arguments = "--data.corpus", simulated, "--data.jobs", 1, "--trainer.default_root_dir", root
        main([*map(str, ("fit", "--config", config, *arguments, *options))])
        return root / "lightning_logs/version_0"

    return train


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    from tiny_encoders import write_whisper

    return write_whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def detector_run(train, tiny_whisper):
    sizes = "--model.encoder", tiny_whisper, "--model.depth", 1, "--model.hidden", 32
    pace = "--model.learning_rate", 0.01, "--model.dropout", 0, "--data.batch_size", 2
    epochs = "--trainer.max_epochs", 8, "--trainer.check_val_every_n_epoch", 8
    return train("detector", *sizes, *pace, *epochs)


@pytest.fixture(scope="session")
def model(train, tmp_path_factory):
    """A model file of the paper's shape, trained on annotated events."""
    from helpers import write_config

    return train(write_config(tmp_path_factory.mktemp("config") / "small.yaml")) / "model.parafuse"


@pytest.fixture(scope="module")
def browser():
    """Offline."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not (program or os.environ.get("CI")):
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program) as chromium:
        yield chromium.new_context(offline=True)
