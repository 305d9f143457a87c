from dataclasses import dataclass

# Its log handler keeps the standard error of import time, which must not be one test's `capsys`.
import lightning  # noqa: F401
import pytest

from parafuse.cli.main import main

from helpers import write_config


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def parafuse(tmp_path, monkeypatch, capsys):
    """Runs a command in a directory that holds the config `small.yaml`."""
    monkeypatch.chdir(tmp_path)
    write_config(tmp_path / "small.yaml")

    def run(*arguments, fails=False):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        result = Result(status, *capsys.readouterr())
        assert bool(status) == fails, result.err
        return result

    return run


@pytest.fixture
def fit(parafuse, manifest):
    def fit(*options, fails=False):
        return parafuse(
            "fit", "--config", "small.yaml", "--data.corpus", manifest, *options, fails=fails
        )

    return fit


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "lightning_logs"
