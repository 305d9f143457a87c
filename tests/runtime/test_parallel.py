import os
import time
import warnings
from functools import partial
from pathlib import Path

import pytest

from parafuse.cli.flags import format_flag
from parafuse.errors import format_option, option_formatter
from parafuse.runtime.parallel import map_in_order, run_tasks


@pytest.mark.parametrize("jobs", [1, 2])
def test_map_in_order_keeps_the_order_when_the_first_item_finishes_last(jobs):
    def square(number):
        time.sleep(0.2 * (number == 0))
        return number**2, os.getpid()

    squares, pids = zip(*map_in_order(square, iter(range(100)), jobs), strict=True)
    assert squares == tuple(number**2 for number in range(100))
    assert (os.getpid() in pids) == (jobs == 1)


def test_map_in_order_runs_nothing_before_it_is_iterated(tmp_path):
    results = map_in_order(Path.touch, [tmp_path / "a", tmp_path / "b"], 1)
    assert not list(tmp_path.iterdir())
    next(results)
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


def test_workers_format_options_like_the_parent():
    tasks = dict.fromkeys("ab", partial(format_option, "data.encoding", "gbk"))
    with option_formatter.set(partial(format_flag, "check")):
        assert dict(run_tasks(tasks, "", 2)) == dict.fromkeys("ab", "--encoding gbk")
    assert dict(run_tasks(tasks, "", 2)) == dict.fromkeys("ab", "encoding='gbk'")


def test_closing_the_generator_cancels_running_tasks_without_a_warning():
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = map_in_order(time.sleep, [0, 3600, 3600], 2)
        next(results)
        results.close()
    assert not caught


def test_reused_workers_follow_the_working_directory(tmp_path, monkeypatch):
    tasks = dict.fromkeys("ab", os.getcwd)
    dict(run_tasks(tasks, "", 2))
    monkeypatch.chdir(tmp_path)
    assert dict(run_tasks(tasks, "", 2)) == dict.fromkeys("ab", str(tmp_path))
