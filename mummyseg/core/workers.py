"""What training needs of its workers, and workers that are threads of this process."""

import itertools
import operator
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol, TypeVar

from .devices import CPU, Device
from .progress import progress

Value = TypeVar("Value")

job_threads = ContextVar("job_threads", default=1)
"""How many threads the job at hand may use. A Dask worker sets it."""


class Workers(Protocol):
    """Threads, or the processes of a Dask cluster."""

    @property
    def device(self) -> Device: ...

    @property
    def threads(self) -> int:
        """For work in this process, while the workers wait."""

    @property
    def is_within_job(self) -> bool:
        """A Dask job has to report back now and then, so long training pauses there."""

    def gather(self, name: str, jobs: Sequence[Callable[[], Value]]) -> list[Value]:
        """The results of jobs that write nothing, in their order. Progress shows under `name`."""


@dataclass(frozen=True)
class Threads:
    """The kernels release Python's lock, so threads do keep several cores busy."""

    threads: int = 1
    device: Device = CPU
    is_within_job: bool = False

    def gather(self, name: str, jobs: Sequence[Callable[[], Value]]) -> list[Value]:
        return list(self.each(name, jobs))

    def each(self, name: str, jobs: Sequence[Callable[[], Value]]) -> Iterator[Value]:
        """As `gather`, but only a few results wait at a time."""
        if self.threads == 1:  # In the caller's thread, which may hold the turn on a GPU.
            return map(operator.call, jobs)
        return on_threads(name, jobs, self.threads)


def on_threads(name: str, jobs: Collection[Callable[[], Value]], count: int) -> Iterator[Value]:
    """The jobs' results in their order, from `count` new threads that keep only a little ahead."""
    with progress(name, len(jobs)) as advance, ThreadPoolExecutor(count) as threads:
        started, ahead = map(threads.submit, jobs), deque[Future[Value]]()
        ahead.extend(itertools.islice(started, 2 * count))
        while ahead:
            yield ahead.popleft().result()
            ahead.extend(itertools.islice(started, 1))
            advance()
