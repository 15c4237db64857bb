"""The last search's trials, in a form that the report reads without Optuna."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from ..core.files import replacing
from ..core.readable import Lines, Readable
from .folder import Project

_FILE = "history.json"


class TrialSummary(BaseModel):
    number: int
    phase: Literal["global", "local"]
    pruned: bool
    mean_iou: float
    """On held-out slices; for a pruned trial, when trained on a part of the samples."""
    nanoseconds: int


class TuneResult(Readable):
    output: Path
    """The settings that `train` and `run` use."""
    settings: Path
    """The chosen ones: the same file, unless the user has edited that."""
    trials: int
    computed: int
    chosen: TrialSummary

    def lines(self) -> Lines:
        chosen = self.chosen
        yield f"Of {self.trials} trials, chose number {chosen.number}: held-out mean IoU {chosen.mean_iou:.2f}%."
        if chosen.number == 1:
            yield "No trial was clearly better than the first. More trials or more labels may help."
        yield f"Settings, which `train` and `run` now use: {self.output}"


class TuningLog(BaseModel):
    trials: list[TrialSummary]
    chosen: int

    @classmethod
    def load(cls, project: Project) -> Self | None:
        path = project.tuning / _FILE
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None

    def save(self, project: Project) -> None:
        with replacing(project.tuning / _FILE) as scratch:
            scratch.write_text(self.model_dump_json(), encoding="utf-8")
