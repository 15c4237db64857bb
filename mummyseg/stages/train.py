"""Training a model from the labelled slices, or updating one with another specimen's."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from ..core.errors import MummysegError
from ..core.files import replacing
from ..core.keys import digest, file_digest
from ..core.scores import Scores
from ..execution.ledger import Done, Ledger, Plan
from ..execution.runner import Runner
from ..model.file import load_model
from ..model.grey import GreyChoice
from ..model.history import History
from ..model.model import Model
from ..project.folder import Project
from ..project.kept_models import clear_scratch, replace_model
from ..project.own_labels import adopt_edits, keep_training_labels, with_edits
from ..project.scan import Scan
from ..settings.presets import Settings
from ..training.labels import Labels
from ..training.network import fit_network
from ..training.training_set import TRAINING_VERSION, Trained, LabelledScan, TrainingSet
from ..training.voxel_model import check_update, fit_voxel_model


class TrainResult(BaseModel):
    output: Path
    computed: bool
    """False if the model was already there for these inputs."""
    labelled_slices: int
    overlaps: int
    """Voxels that were left out because they were given several classes."""
    validation_slices: int
    """If there are any, `held_out` is of these."""
    held_out: Scores | None
    scored_slices: int
    """Those that `held_out` is of."""
    why_no_score: str | None = None
    """If `held_out` is None: the cause, and what to do instead."""
    earlier: Path | None = None
    """Where the model that this one replaced is kept."""


@dataclass(frozen=True)
class Update:
    """A model whose settings, features, grey scale and kept samples the new one takes over."""

    model: Model
    history: History
    digest: str
    grey: GreyChoice

    @classmethod
    def of(cls, path: Path, grey: GreyChoice) -> "Update":
        model = load_model(path)
        if model.network:
            raise InputError(f"{path} is a deep network, which keeps no samples. Train on both scans with --also.")
        if not model.history:
            raise InputError(f"{path} holds no training samples. Give the model file that `train` wrote.")
        return cls(model, model.history, file_digest(path), grey)


def fit(runner: Runner, data: TrainingSet, settings: Settings, scratch: Path) -> Trained:
    """`scratch` is a folder for these inputs alone. Keep it until the result is saved: a network resumes."""
    scratch.mkdir(parents=True, exist_ok=True)
    return (fit_network if settings.network else fit_voxel_model)(runner, data, settings, scratch)


def train(
    project: Project,
    runner: Runner,
    labels: Labels,
    settings: Settings,
    update: Update | None = None,
    validation: Labels | None = None,
    others: Sequence[LabelledScan] = (),
    grey: GreyChoice = "check",
    before_work: Callable[[], None] = lambda: None,
) -> TrainResult:
    """`before_work` is called, and may refuse, if the project does not hold the model for these inputs already."""
    started, scan, ledger = time.monotonic(), Scan.whole(project), Ledger(project.records, "train")
    adopt_edits(project)
    from_files, labels = labels, with_edits(project, labels)
    scans = (*others, LabelledScan(scan, labels))
    data = TrainingSet(scans, validation, update.grey if update else grey, update.model if update else None)
    inputs = (
        TRAINING_VERSION,
        labels.digest,
        labels.ids,
        scan.digest_near(labels.slices),
        scan.info.voxel_size_um,
        update and (update.digest, update.grey),
        *([[each.model_dump() for each in labels.classes]] if labels.classes else []),
        *([LabelledScan(scan, validation).digest] if validation else []),
        *([(grey, [each.digest for each in others])] if others else []),
    )
    key, needs = digest(settings.model_dump(mode="json"), inputs), scan.needs
    kept = [done for done in ledger.holding({"model": key}, project.root) if done.is_intact(project.root)]
    if computed := not kept:
        check_update(data)
        before_work()
    earlier = None
    with ledger.restored_if_refused():
        ledger.begin(Plan(total=1, needs=needs), kept)
        result = fit(runner, data, settings, project.training / key) if computed else None
    if result:
        with replacing(project.held_out_pictures) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **result.pictures)
        earlier = replace_model(project, result.model)
        keep_training_labels(project, from_files)
        ledger.add(Done.of("model", key, project.root, [project.model], time.monotonic() - started, None))
        clear_scratch(project, key)
    elif not project.training_labels.exists():
        keep_training_labels(project, from_files)
    ledger.finish(started, computed)
    history = load_model(project.model).history
    assert history
    return TrainResult(
        output=project.model,
        computed=computed,
        labelled_slices=len(labels.slices),
        overlaps=labels.overlaps,
        validation_slices=history.specimens[-1].validation_slices,
        held_out=history.held_out,
        scored_slices=history.scored_slices,
        why_no_score=history.why_no_score,
        earlier=earlier,
    )
