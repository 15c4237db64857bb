"""Find deleted, truncated and altered files, and queue their blocks for retry."""

from functools import partial
from pathlib import Path

from pydantic import BaseModel

from ..core.files import is_writable
from ..core.readable import MOST_LISTED, Lines, Readable
from ..driver.staged import StagedCommand
from ..execution.ledger import Done, Failed, Ledger
from ..execution.runner import Runner
from ..project.edits import Edits
from ..project.folder import Project
from ..project.published_record import published_ledger
from ..project.status import all_ledgers, live_status, result_of

_SECONDS_PER_BYTE = 2e-9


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


def verify(project: Project, runner: Runner) -> Verification:
    records: list[tuple[str, Ledger, Done, tuple[Path, ...]]] = []
    edited, queued = dict[str, int](), is_writable(project.root)
    for ledger in all_ledgers(project):
        if not (result := result_of(project, ledger.stage)):
            records += [(ledger.stage, ledger, done, (project.root,)) for done in _recorded(ledger)]
            continue
        published = published_ledger(result, ledger)
        if published is not ledger:
            records += [(ledger.stage, ledger, done, (result.staging.root, project.root)) for done in _recorded(ledger)]
        edits = Edits.of(result, published)
        sound = edits.sound
        records += [(ledger.stage, published, done.without(sound), (project.root,)) for done in _recorded(published)]
        edited |= {result.result: len(edits.edited)} if edits.edited else {}
    jobs = [partial(_fault, done, places) for *_, done, places in records]
    stored = sum(size for *_, done, _ in records for size, _ in done.files.values())
    causes = dict(runner.spread("verify", jobs, _SECONDS_PER_BYTE * stored))
    damaged = []
    for index, (stage, ledger, done, _) in enumerate(records):
        if cause := causes[index]:
            damaged.append(Damage(stage=stage, block=done.block, cause=cause))
            if queued:
                ledger.add(Failed(block=done.block, error=cause))
    complete = not damaged and live_status(project).complete
    return Verification(blocks=len(records), damaged=damaged, complete=complete, edited=edited, queued=queued)


def _recorded(ledger: Ledger) -> list[Done]:
    return [*ledger.done.values(), *([ledger.whole.metadata] if ledger.whole and ledger.whole.metadata else [])]


def _fault(done: Done, places: tuple[Path, ...]) -> str | None:
    """A resumed run takes a block from the first place that has it."""
    return done.fault(next((place for place in places if done.is_present(place)), places[-1]))
