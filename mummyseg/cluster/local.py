"""A Dask cluster on this machine, sized to the job's allocation."""

import logging
import os
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from ..errors import MummysegError

WORKER_MEMORY = 2 * 2**30
# Python with Dask, Zarr, Numba and the loaded kernels.
IDLE_WORKER_MEMORY = 250 * 2**20

WORKER_ENVIRONMENT = {
    # Dask's default returns every freed tile to the system, and faulting it in again costs more than the
    # arithmetic on it. These let glibc reuse the memory.
    "MALLOC_TRIM_THRESHOLD_": 2**29,
    "MALLOC_MMAP_THRESHOLD_": 2**28,
    "RAYON_NUM_THREADS": 1,  # For zarrs.
}

_CONFIG = {
    **{f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in WORKER_ENVIRONMENT.items()},
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.work-stealing": True,
}


def allocated_cores() -> int:
    return min(int(CPU_COUNT), int(os.environ.get("SLURM_CPUS_ON_NODE", CPU_COUNT)))


def allocated_memory() -> int:
    slurm_megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or (
        int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * allocated_cores()
    )
    return min(int(MEMORY_LIMIT), slurm_megabytes * 2**20 or int(MEMORY_LIMIT))


def worker_count(asked: int | None) -> int:
    if asked is None:
        return max(1, min(allocated_cores(), allocated_memory() // WORKER_MEMORY))
    if asked < 1:
        raise MummysegError(f"--workers is {asked}. Give 1 or more.")
    return asked


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    """One single-threaded process per worker. TLS keeps out other users of the machine."""
    with (
        dask.config.set(_CONFIG),
        _without_main_module(),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tls",
            security=True,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Tasks leave nothing in memory for Dask to spill.
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _without_main_module() -> Iterator[None]:
    """A spawned worker would otherwise run the user's script again, unless it has a main guard."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
