import os
import subprocess
import sys

import yaml

from helpers import PAPER, ROOT


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


def test_help_imports_neither_torch_nor_lightning():
    result = run_command(sys.executable, "-X", "importtime", ROOT / "train.py", "--help")
    assert "predict" in result.stdout
    assert "torch" not in result.stderr
    assert "lightning" not in result.stderr


def test_the_quickstart_is_the_papers_system():
    quickstart = yaml.safe_load((ROOT / "configs/quickstart.yaml").read_text())
    assert quickstart["data"].pop("corpus") == "simulated"
    assert quickstart == PAPER


def test_the_wheel_runs_the_quickstart_outside_the_checkout_without_warnings(tmp_path, empty_cache):
    offline_flags = "--no-deps", "--no-index", "--no-build-isolation"
    run_command(
        sys.executable, "-m", "pip", "install", *offline_flags, "--target", tmp_path / "site", ROOT
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    program = tmp_path / "site/bin/parafuse"
    fit_result = run_command(program, "fit", "--config", "quickstart", **options)
    assert "Warning" not in fit_result.stderr
    result = run_command(program, "test", **options)
    uar = {row[0]: float(row[3]) for row in map(str.split, result.stdout.splitlines()[3:6])}
    assert list(uar) == ["speech", "paralanguage", "fused"]
    assert min(uar.values()) > 40
    assert "simulated" in result.stdout
    assert "tensorboard --logdir" in result.stderr
    assert (tmp_path / "site/parafuse/configs/paper.yaml").exists()
