"""The one block runner: submit, retry, record, resume."""

import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from distributed import Client, as_completed

from ..errors import MummysegError
from ..io.store import use_one_thread
from .ledger import Done, Failed, Ledger, Plan
from .local import allocated_cores, allocated_memory, local_client, worker_count
from .progress import progress

_RETRIES = 2
_TASKS_IN_FLIGHT_PER_WORKER = 2

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Written:
    files: Sequence[Path]
    notes: Any = None


@dataclass(frozen=True)
class Block:
    name: str
    key: str
    """A digest of everything that the block's content depends on."""
    work: Callable[[], Written]
    """Carries paths and coordinates only, and may safely run twice."""


class Runner:
    """Its workers start when there first is work for them, and end with the `with` block."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = worker_count(workers)
        self.threads = min(self.workers, allocated_cores())
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @cached_property
    def client(self) -> Client:
        client = self._resources.enter_context(local_client(self.workers))
        client.register_worker_callbacks(use_one_thread)
        return client

    def check_memory(self, per_worker: int) -> None:
        if (fitting := allocated_memory() // per_worker) < self.workers:
            mend = f"Give `--workers {fitting}`" if fitting else "Ask for more memory"
            raise MummysegError(
                f"Each of {self.workers} workers would need {per_worker / 2**30:.1f} GiB, and this job has "
                f"{allocated_memory() / 2**30:.1f} in all. {mend}, or give a smaller --block-size."
            )

    def gather(self, name: str, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """The results of jobs that write nothing, in their order."""
        results = {}
        with progress(name, len(jobs)) as advance:
            for index, result in self.stream(jobs):
                if isinstance(result, Exception):
                    raise result
                results[index] = result
                advance()
        return [results[index] for index in range(len(jobs))]

    def stream(
        self, jobs: Iterable[Callable[[], Result]], per_worker: int = _TASKS_IN_FLIGHT_PER_WORKER
    ) -> Iterator[tuple[int, Result | Exception]]:
        """Each job's index with its result or last error, as they finish. Jobs are drawn only when due."""
        waiting, indexes = enumerate(jobs), dict[Any, int]()
        finished = as_completed(loop=self.client.loop)
        try:
            while True:
                for index, job in itertools.islice(waiting, per_worker * self.workers - len(indexes)):
                    future = self.client.submit(_call, _Opaque(job), pure=False, retries=_RETRIES, priority=-index)
                    indexes[future] = index
                    finished.add(future)
                if not indexes:
                    return
                future = next(finished)
                try:
                    result = future.result()
                except Exception as error:
                    result = error
                future.release()
                yield indexes.pop(future), result
        finally:
            self.client.cancel(list(indexes))

    def write_blocks(self, ledger: Ledger, root: Path, phases: Sequence[Sequence[Block]], needs: dict[str, str]) -> int:
        """Run the blocks that have no valid record, phase after phase, and return how many those were.

        A failing block does not stop the others of its phase. The caller finishes the ledger.
        """
        keys = keys_of(phases)
        kept = ledger.holding(keys, root)
        ledger.begin(Plan(total=len(keys), needs=needs), kept)
        with progress(ledger.stage, len(keys), len(kept)) as advance:
            for phase in phases:
                due = [block for block in phase if block.name not in ledger.done]
                for index, outcome in self.stream(_Recorded(block, root) for block in due) if due else ():
                    if isinstance(outcome, Exception):
                        ledger.add(Failed(block=due[index].name, error=_explain(outcome)))
                    else:
                        ledger.add(outcome)
                    advance()
                if ledger.failed:
                    block, cause = min(ledger.failed.items())
                    raise MummysegError(
                        f"{cause}\n{len(ledger.failed)} of {len(keys)} {ledger.stage} blocks failed, such as "
                        f"{block} (z,y,x). The rest are kept: mend the cause and run the command again."
                    )
        return len(keys) - len(kept)


def keys_of(phases: Sequence[Sequence[Block]]) -> dict[str, str]:
    return {block.name: block.key for phase in phases for block in phase}


def is_current(ledger: Ledger, root: Path, keys: dict[str, str], needs: dict[str, str]) -> bool:
    """Whether the stage is whole, for exactly these blocks and inputs, with all its files in place."""
    whole = bool(ledger.whole) and ledger.plan == Plan(total=len(keys), needs=needs)
    return whole and len(ledger.holding(keys, root)) == len(keys)


@dataclass(frozen=True)
class _Recorded:
    block: Block
    root: Path

    def __call__(self) -> Done:
        started = time.process_time()
        written = self.block.work()
        seconds = time.process_time() - started
        return Done.of(self.block.name, self.block.key, self.root, written.files, seconds, written.notes)


class _Opaque:
    """Keeps Dask from searching a job's arguments for tasks, and rebuilding them."""

    def __init__(self, job: Callable[[], Any]) -> None:
        self.job = job


def _call(wrapped: _Opaque) -> Any:
    return wrapped.job()


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, MummysegError | OSError) else f"{type(error).__name__}: {error}"
