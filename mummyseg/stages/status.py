"""How far a project has come, from its done records alone."""

from pydantic import BaseModel

from ..cluster.ledger import Ledger
from ..io.project import Project

STAGES = ("ingest", "pyramid", "train", "segment")


class StageStatus(BaseModel):
    total: int = 0
    done: int = 0
    failed: int = 0
    complete: bool = False
    outdated: bool = False
    """What it was made from has changed since."""
    seconds: float | None = None
    failures: dict[str, str] = {}


class Status(BaseModel):
    complete: bool
    """The labels are published, and made from the present scan and model."""
    stages: dict[str, StageStatus]


def status(project: Project) -> Status:
    project.info()
    ledgers = {stage: Ledger(project.records, stage) for stage in STAGES}
    stages = {stage: _stage_status(project, ledger, ledgers) for stage, ledger in ledgers.items()}
    return Status(complete=all(stages[stage].complete for stage in STAGES if stage != "train"), stages=stages)


def _stage_status(project: Project, ledger: Ledger, ledgers: dict[str, Ledger]) -> StageStatus:
    if not ledger.plan:
        return StageStatus()
    if any(ledgers[stage].result != result for stage, result in ledger.plan.needs.items() if stage in ledgers):
        return StageStatus(total=ledger.plan.total, outdated=True)
    done = sum(each.is_present(project.root) for each in ledger.done.values()) if ledger.whole else len(ledger.done)
    return StageStatus(
        total=ledger.plan.total,
        done=done,
        failed=len(ledger.failed),
        complete=bool(ledger.whole) and done == ledger.plan.total,
        seconds=ledger.whole.seconds if ledger.whole else None,
        failures=ledger.failed,
    )
