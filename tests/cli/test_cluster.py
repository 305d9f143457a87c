"""Tests on a local Dask cluster of worker processes."""

import os
import signal
import threading
import time
from functools import partial

from distributed import Client, LocalCluster
from joblib import effective_n_jobs

from parafuse.cluster import using_cluster
from parafuse.runtime.parallel import run_tasks

from helpers import CHANNELS, create_spec, write_config

CLUSTER_OPTIONS = {"host": "127.0.0.1", "dashboard_address": None}


def kill_busy_worker(client, cache, killed_workers):
    """Kill one worker of `client` when `cache` has a fitted learner and others are running."""
    pids, deadline = client.run(os.getpid), time.monotonic() + 300
    while not killed_workers and time.monotonic() < deadline:
        busy = [worker for worker, tasks in client.processing().items() if tasks]
        if busy and any(cache.glob("learners/*/*.npz")):
            os.kill(pids[busy[0]], signal.SIGKILL)
            killed_workers.append(busy[0])
        time.sleep(0.01)


def test_a_study_survives_a_killed_worker_and_equals_a_local_run(
    parafuse, simulated, tiny_whisper, tmp_path, monkeypatch
):
    encoder = create_spec("parafuse.networks.encoders.EncoderStatistics", model=str(tiny_whisper))
    encoder_channel = {"features": [encoder], "learners": CHANNELS["paralanguage"]["learners"]}
    config = write_config(tmp_path / "three.yaml", CHANNELS | {"encoder": encoder_channel})
    study, cache, killed_workers = (
        ("compare", config, "--corpus", simulated),
        tmp_path / "cluster cache",
        [],
    )
    parafuse(*study, "--jobs", 1, "--out", "local")
    monkeypatch.setenv("PARAFUSE_CACHE", str(cache))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **CLUSTER_OPTIONS) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        arguments = client, cache, killed_workers
        threading.Thread(target=kill_busy_worker, args=arguments, daemon=True).start()
        parafuse(*study, "--cluster", cluster.scheduler_address, "--out", "distributed")
    assert killed_workers
    local, distributed = (
        (tmp_path / out / "predictions.csv").read_text() for out in ("local", "distributed")
    )
    assert distributed == local


def test_nested_joblib_calls_stay_on_the_tasks_worker():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **CLUSTER_OPTIONS) as cluster,
        using_cluster(cluster.scheduler_address),
    ):
        assert dict(run_tasks({"inner": partial(effective_n_jobs, None)}, "", -1)) == {"inner": 1}


def test_workers_with_threads_are_rejected(parafuse, simulated):
    with LocalCluster(n_workers=1, threads_per_worker=2, **CLUSTER_OPTIONS) as cluster:
        result = parafuse("check", simulated, "--cluster", cluster.scheduler_address, fails=True)
    assert "--nthreads 1" in result.err
