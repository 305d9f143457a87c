"""A command that receives a signal prints one line, and no worker process outlives it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from helpers import CHANNELS, ROOT, create_spec, write_config, write_text

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

TIMEOUT_SECONDS = 120
BLOCKING_LEARNER = """
import os, pathlib, time
from sklearn.tree import DecisionTreeClassifier as Base

class DecisionTreeClassifier(Base):  # with this name, no trial fit runs in the parent process
    def fit(self, features, targets):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(3600)
"""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def start_command(tmp_path, simulated):
    """Starts `fit` or `compare` with a learner whose fit never ends, in its own process group."""
    write_text(tmp_path / "blocking.py", BLOCKING_LEARNER)
    learners = {"blocking": create_spec("blocking.DecisionTreeClassifier")}
    channel = CHANNELS["paralanguage"] | {"learners": learners}
    config = write_config(tmp_path / "config.yaml", {"paralanguage": channel})
    arguments = {
        "fit": ["--config", config, "--data.corpus", simulated, "--data.jobs", "2"],
        "compare": [config, "--corpus", simulated, "--jobs", "2", "--out", "out"],
    }
    python_path = os.pathsep.join(map(str, (tmp_path, ROOT / "src")))
    processes = []

    def start_command(command):
        with (tmp_path / "stderr.txt").open("w") as stderr:
            process = psutil.Popen(
                [sys.executable, ROOT / "train.py", command, *arguments[command]],
                cwd=tmp_path,
                env=os.environ | {"PYTHONPATH": python_path},
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                process_group=0,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        processes.append(process)
        return process

    yield start_command
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def assert_one_line_reports(name, stderr):
    assert stderr.splitlines()[-1] == f"Interrupted by {name}."
    assert "Traceback" not in stderr
    assert "Warning" not in stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [("compare", "SIGINT"), ("compare", "SIGTERM"), ("compare", "SIGKILL"), ("fit", "SIGINT")],
)
def test_a_signal_stops_the_command_and_its_busy_workers(command, name, start_command, tmp_path):
    process, number = start_command(command), signal.Signals[name]
    wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2 or not is_running(process))
    children = process.children(recursive=True)
    worker_pids = {int(path.stem) for path in tmp_path.glob("*.pid")}
    assert len(worker_pids & {child.pid for child in children}) == 2
    send = os.killpg if name == "SIGINT" else os.kill  # a terminal sends Ctrl-C to the group
    send(process.pid, number)
    status = process.wait(TIMEOUT_SECONDS)
    wait_until(lambda: not any(map(is_running, children)))
    if name != "SIGKILL":
        assert_one_line_reports(name, (tmp_path / "stderr.txt").read_text())
        assert status == 128 + number


def test_ctrl_c_prints_no_traceback_from_workers_that_are_starting(start_command, tmp_path):
    process = start_command("compare")

    def is_starting_worker(child):
        with suppress(psutil.Error):
            is_worker = any("LokyProcess" in argument for argument in child.cmdline())
            return is_worker and child.cpu_times().user > 0.03

    wait_until(lambda: any(map(is_starting_worker, process.children())))
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(TIMEOUT_SECONDS) == 130
    assert_one_line_reports("SIGINT", (tmp_path / "stderr.txt").read_text())
