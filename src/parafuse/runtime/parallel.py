"""The process pool, which runs independent tasks on the local cores or on a Dask cluster."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed, parallel_config
from rich.progress import track

from parafuse.errors import OptionFormatter, option_formatter
from parafuse.runtime import cache
from parafuse.runtime.logging import console

PARENT_POLL_SECONDS = 0.2

_cluster_active = ContextVar("cluster_active", default=False)


def run_tasks[Key, Result](
    tasks: Mapping[Key, Callable[[], Result]], description: str, jobs: int
) -> Iterator[tuple[Key, Result]]:
    """Yield each task's key and result in order of completion, and show a progress bar.

    Args:
        tasks: Picklable functions without arguments.
        description: The progress bar's label.
        jobs: The number of processes; -1 is one per core, and 1 is the calling process.
            On a cluster, any value but 1 uses all of its workers.
    """
    if not tasks:
        return
    if jobs == 1 or (len(tasks) == 1 and not is_cluster_active()):
        backend = "sequential"
    else:
        backend = "dask" if is_cluster_active() else "loky"
    calls = (partial(_call_with_key, key, task) for key, task in tasks.items())
    with closing(_run_calls(calls, backend, jobs, "generator_unordered")) as results:
        yield from track(results, description, total=len(tasks), console=console)


def run_cached_tasks(
    section: str, tasks: Mapping[str, Callable[[], np.ndarray]], description: str, jobs: int
) -> dict[str, np.ndarray]:
    """Return the results of `tasks` by cache key, and run only those missing from `section`.

    Each result is stored on arrival, so an interrupted run keeps its completed tasks.
    """
    results = {key: entry for key in tasks if (entry := cache.load_entry(section, key)) is not None}
    pending = {key: task for key, task in tasks.items() if key not in results}
    for key, result in run_tasks(pending, description, jobs):
        cache.store_entry(section, key, result)
        results[key] = result
    return results


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int
) -> Generator[Result]:
    """Yield `function(item)` for each of `items` in order, from `jobs` local processes.

    Nothing runs before the first result is requested, and closing the generator cancels the
    remaining calls. `jobs` is -1 for one process per core, and 1 for the calling process.
    """
    calls = (partial(function, item) for item in items)
    return _run_calls(calls, "sequential" if jobs == 1 else "loky", jobs, "generator")


def get_network_job_count() -> int:
    """Return `jobs` for tasks that each use all cores or the GPU: 1, or -1 on a cluster."""
    return -1 if is_cluster_active() else 1


def is_cluster_active() -> bool:
    """Return whether the caller is inside `route_tasks_to_cluster`."""
    return _cluster_active.get()


@contextmanager
def route_tasks_to_cluster() -> Iterator[None]:
    """Make `run_tasks` use the current Dask client within the block."""
    with _cluster_active.set(True):
        yield


def _run_calls[Result](
    calls: Iterable[Callable[[], Result]], backend: str, jobs: int, return_as: str
) -> Generator[Result]:
    """Yield the results of `calls`. The other arguments are those of `joblib.Parallel`."""
    if backend == "sequential":
        yield from (call() for call in calls)
        return
    options: dict[str, Any] = {"n_jobs": -1}
    if backend == "loky":
        options = {"n_jobs": jobs, "initializer": _initialize_worker, "initargs": (os.getpid(),)}
    # loky treats a worker's late import of torch as a memory leak, and restarts the worker.
    # No task is lost. The warning comes from another thread, so the filter must be global.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    formatter, directory = option_formatter.get(), Path.cwd()
    with parallel_config(backend=backend), _block_sigint():
        pool = Parallel(return_as=return_as, **options)
        results = pool(
            delayed(_call_in_worker)(call, formatter, directory, backend) for call in calls
        )
    try:
        for result in results:  # noqa: UP028 - `yield from` would close it outside the filter
            yield result
    finally:
        with warnings.catch_warnings():
            # joblib's advice on cancelled tasks does not apply to an error or an interrupt.
            warnings.filterwarnings("ignore", ".*adjusting the input task iterator", UserWarning)
            results.close()


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Defer SIGINT in this thread, and in the workers that it starts within the block.

    A worker would otherwise print a traceback for a Ctrl-C before `_initialize_worker` has run.
    """
    with ExitStack() as stack:
        if os.name == "posix":
            previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
        yield


def _call_with_key[Key, Result](key: Key, task: Callable[[], Result]) -> tuple[Key, Result]:
    return key, task()


def _call_in_worker[Result](
    call: Callable[[], Result], formatter: OptionFormatter, directory: Path, backend: str
) -> Result:
    """Run `call` with the parent's option `formatter`, and locally in its working `directory`."""
    if backend == "loky":
        os.chdir(directory)  # a reused worker may have started in another directory
    # Under Dask, a random forest would otherwise submit each of its trees to the cluster.
    nested = parallel_config(backend="sequential") if backend == "dask" else nullcontext()
    with nested, option_formatter.set(formatter):
        return call()


def _initialize_worker(parent_pid: int) -> None:
    """Leave Ctrl-C to the process `parent_pid`, and exit when that process ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere, an orphan's parent id does not change
        threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Poll for the parent's death, because after SIGKILL it cannot stop its workers."""
    while os.getppid() == parent_pid:
        time.sleep(PARENT_POLL_SECONDS)
    os._exit(1)
