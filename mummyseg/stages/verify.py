"""Find deleted, truncated and altered files, and queue their blocks for retry."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from ..core.files import is_writable
from ..core.lazy import Lazy
from ..core.readable import MOST_LISTED, Lines, Readable
from ..driver.staged import StagedCommand
from ..execution.ledger import Done, Failed, Ledger
from ..execution.runner import Runner
from ..project.edits import Edits
from ..project.folder import Project
from ..project.published_record import published_ledger
from ..project.status import all_ledgers, live_status, result_of

_SECONDS_PER_BYTE = 2e-9
_BYTES_OF_A_JOB = 2**24
_MOST_RECORDS_OF_A_JOB = 100

_Fault = tuple[int, str, str]
"""The number of a group of records, a block of it, and the cause."""


class Damage(BaseModel):
    stage: str
    block: str
    cause: str


class Verification(Readable):
    blocks: int
    damaged: list[Damage]
    complete: bool
    edited: dict[str, int]
    """By result, the shards that a user has edited. They are no damage."""
    queued: bool = True
    """Whether `retry` knows of the damage. In a read-only project it cannot be recorded."""

    def lines(self) -> Lines:
        for each in self.damaged[:MOST_LISTED]:
            yield f"{each.stage}, block {each.block}: {each.cause}"
        for name, shards in self.edited.items():
            yield f"The result {name} holds edits, in {shards} of its shards. They are no damage."
        if self.damaged:
            first = "" if self.queued else "The project is read-only. Where it is not, `mummyseg verify` and then "
            yield f"{len(self.damaged)} of {self.blocks} blocks are damaged. {first}`mummyseg retry` recomputes them."
        else:
            yield f"All {self.blocks} recorded blocks are intact."
            if not self.complete:
                yield "The labels are not complete: see `mummyseg status`."

    def exit_status(self) -> int:
        return int(bool(self.damaged))


class Verify(StagedCommand):
    """
    Examples
    --------
    >>> mummyseg.verify("project").damaged
    []
    """

    @property
    def writes(self) -> bool:
        return is_writable(self.project)

    def work(self, runner: Runner) -> Verification:
        return verify(self.folder, runner)


@dataclass(frozen=True)
class _Records:
    """Those of one ledger, and where their files may be."""

    stage: str
    ledger: Ledger
    places: tuple[Path, ...]
    edited: Collection[str] = ()
    """Files that are not to be checked."""

    def __iter__(self) -> Iterator[Done]:
        for done in self.ledger.done.values():
            yield done.without(self.edited) if self.edited else done
        if self.ledger.whole and self.ledger.whole.metadata:
            yield self.ledger.whole.metadata

    def batches(self) -> Iterator[list[Done]]:
        """A job for each small block would cost more than reading it."""
        batch, size = list[Done](), 0
        for done in self:
            batch.append(done)
            size += done.size
            if size >= _BYTES_OF_A_JOB or len(batch) == _MOST_RECORDS_OF_A_JOB:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def verify(project: Project, runner: Runner) -> Verification:
    groups, edited, queued = list[_Records](), dict[str, int](), is_writable(project.root)
    for ledger in all_ledgers(project):
        if not (result := result_of(project, ledger.stage)):
            groups.append(_Records(ledger.stage, ledger, (project.root,)))
            continue
        published = published_ledger(result, ledger)
        if published is not ledger:
            groups.append(_Records(ledger.stage, ledger, (result.staging.root, project.root)))
        edits = Edits.of(result, published)
        groups.append(_Records(ledger.stage, published, (project.root,), edits.sound))
        edited |= {result.result: len(edits.edited)} if edits.edited else {}
    blocks, damaged = _damage(groups, runner)
    for number, block, cause in damaged if queued else ():
        groups[number].ledger.add(Failed(block=block, error=cause))
    return Verification(
        blocks=blocks,
        damaged=[Damage(stage=groups[number].stage, block=block, cause=cause) for number, block, cause in damaged],
        complete=not damaged and live_status(project).complete,
        edited=edited,
        queued=queued,
    )


def _damage(groups: list[_Records], runner: Runner) -> tuple[int, list[_Fault]]:
    """How many records there are, and the faults in their order."""
    count = blocks = stored = 0
    for batch in (batch for group in groups for batch in group.batches()):
        count, blocks, stored = count + 1, blocks + len(batch), stored + sum(done.size for done in batch)

    def jobs() -> Iterator[Callable[[], list[_Fault]]]:
        for number, group in enumerate(groups):
            for batch in group.batches():
                yield partial(_faults, number, batch, group.places)

    outcomes = runner.spread("verify", Lazy(count, jobs), _SECONDS_PER_BYTE * stored)
    found = {index: faults for index, faults in outcomes if faults}
    return blocks, [fault for index in sorted(found) for fault in found[index]]


def _faults(group: int, records: list[Done], places: tuple[Path, ...]) -> list[_Fault]:
    """A resumed run takes a block from the first place that has it."""
    faults = []
    for done in records:
        if cause := done.fault(next((place for place in places[:-1] if done.is_present(place)), places[-1])):
            faults.append((group, done.block, cause))
    return faults
