"""A Dask-CUDA cluster on this machine: one worker for each GPU."""

import sys
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..core.devices import GPU, gpu_count
from ..core.errors import MummysegError
from .base import own_scheduler
from .local import Local

if TYPE_CHECKING:
    from distributed import Client


class LocalCuda(Local):
    """`workers` counts the threads of all workers, each of which holds a block. While one thread has its turn on
    the GPU, the others read and write."""

    device = GPU

    @cached_property
    def _gpus(self) -> int:
        return gpu_count()

    def check_device(self) -> None:
        _ = self._gpus

    def _start(self, **options: Any) -> AbstractContextManager["Client"]:
        from dask_cuda import LocalCUDACluster

        processes = min(self._gpus, self.workers)
        threads = self.workers // processes
        return own_scheduler(LocalCUDACluster, n_workers=processes, threads_per_worker=threads, **options)


if __name__ == "__main__":  # A SLURM job asks this first, so that its log names the cause.
    try:
        gpu_count()
    except MummysegError as error:
        sys.exit(f"Error: {error.message}")
