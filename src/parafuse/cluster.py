"""Running the parallel tasks on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from parafuse.errors import InputError, format_names
from parafuse.runtime.parallel import route_tasks_to_cluster
from parafuse.runtime.versions import get_library_versions

CONNECT_TIMEOUT_SECONDS = 15
WORKER_TIMEOUT_SECONDS = 600  # a batch scheduler may queue the first worker for minutes


@contextmanager
def using_cluster(address: str) -> Iterator[None]:
    """Send the block's parallel tasks to the scheduler at `address`, such as tcp://host:8786.

    Raises:
        InputError: The scheduler is unreachable, or its workers' thread count or library
            versions would give results that differ from a local run's.
    """
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs parafuse's dask extra: pip install '.[dask]'") from None

    try:
        client: Any = Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot use the cluster at {address}: {error}") from None
    with client, route_tasks_to_cluster():
        _check_workers(client)
        yield


def _check_workers(client: Any) -> None:
    """Raise an `InputError` unless each worker has one thread and this process's versions."""
    if (thread_count := max(client.nthreads().values(), default=1)) > 1:
        raise InputError(
            f"start the cluster's workers with --nthreads 1, got {thread_count}: "
            "threads would share a random number generator"
        )
    expected = get_library_versions()
    for worker, versions in client.run(get_library_versions, on_error="return").items():
        if not isinstance(versions, dict):
            raise InputError(f"the worker {worker} cannot run parafuse: {versions}")
        mismatches = [
            f"{name} ({versions[name]}, expected {version})"
            for name, version in expected.items()
            if versions.get(name, version) != version
        ]
        if mismatches:
            raise InputError(
                f"the worker {worker} has other versions of {format_names(mismatches)}"
            )
