"""Training a model from the labelled slices, or updating one with another specimen's."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from ..classes import MOST_CLASSES, ClassName, LabelClass, merged
from ..cluster.ledger import Done, Ledger, Plan
from ..cluster.runner import Runner
from ..digests import digest, file_digest
from ..errors import MummysegError
from ..io.files import replacing
from ..io.labels.patches import Labels
from ..io.model_file import load_model, save_model
from ..io.project import Project
from ..model.grey import GreyChoice
from ..model.history import History, Specimen
from ..model.model import Model
from ..model.passes import Pass
from ..scores import Scores
from ..settings import Settings
from ..training.sampling import assign_folds
from .fitting import Fitted
from .held_out import Cleanup, HeldOut, hold_out
from .labelled import GreySurvey, Source
from .scan import Scan
from .shortcut import add_shortcut

_PROBABILITY_RANGE = np.linspace(0, 1, 1001, dtype=np.float32)

logger = logging.getLogger(__name__)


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
        if not model.history:
            raise MummysegError(f"{path} holds no training samples. Give the model file that `train` wrote.")
        return cls(model, model.history, file_digest(path), grey)


def train(
    project: Project,
    runner: Runner,
    labels: Labels,
    settings: Settings,
    update: Update | None = None,
    validation: Labels | None = None,
) -> TrainResult:
    started, scan, ledger = time.monotonic(), Scan.whole(project), Ledger(project.records, "train")
    inputs = (
        labels.digest,
        labels.ids,
        scan.digest_near(labels.slices),
        scan.info.voxel_size_um,
        update and (update.digest, update.grey),
        *([[each.model_dump() for each in labels.classes]] if labels.classes else []),
        *([(validation.digest, validation.ids, scan.digest_near(validation.slices))] if validation else []),
    )
    key, needs = digest(settings.model_dump(mode="json"), inputs), scan.needs
    kept = [done for done in ledger.holding({"model": key}, project.root) if done.is_intact(project.root)]
    if (computed := not kept) and update:
        _check_update(scan, labels, update)
    ledger.begin(Plan(total=1, needs=needs), kept)
    if computed:
        model, held_out = _fit(runner, scan, labels, settings, update, validation)
        with replacing(project.held_out_pictures) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **(held_out.pictures if held_out else {}))
        save_model(model, project.model)
        ledger.add(Done.of("model", key, project.root, [project.model], time.monotonic() - started, None))
    ledger.finish(started, computed)
    history = load_model(project.model).history
    scores = history.held_out if history else None
    return TrainResult(
        output=project.model,
        computed=computed,
        labelled_slices=len(labels.slices),
        overlaps=labels.overlaps,
        validation_slices=len(validation.slices) if validation else 0,
        held_out=scores,
    )


def _check_update(scan: Scan, labels: Labels, update: Update) -> None:
    update.model.check_voxel_size(scan.info.voxel_size_um)
    update.model.grey.map_for(scan.profiles, update.grey)
    if any(map(scan.is_that_of, update.history.specimens)):
        raise MummysegError(
            f"The model has already learnt from the scan in {scan.project.root}. To correct its labels, train "
            "without --update, or update the model that came before."
        )
    if len(update.model.passes) > 1 and (new := set(labels.ids) - set(update.model.ids.tolist())):
        raise MummysegError(
            f"{labels.path} has the new class {min(new)}, which a two-pass model cannot take on. Train anew."
        )


def untrained_model(scan: Scan, labels: Labels, settings: Settings, survey: GreySurvey) -> Model:
    scale = survey.scale(scan.profiles, settings.drift)
    values = survey.values(scale.map_for(scan.profiles, "same"))
    first = Pass(features=tuple(feature.fitted(values) for feature in settings.features))
    return Model(
        classes=_classes(labels.ids, labels.classes, settings.classes),
        voxel_size_um=scan.info.voxel_size_um,
        grey=scale,
        passes=(first,),
    )


def _fit(
    runner: Runner, scan: Scan, labels: Labels, settings: Settings, update: Update | None, validation: Labels | None
) -> tuple[Model, HeldOut | None]:
    survey = GreySurvey.of(runner, scan, labels)
    if update:
        old, classes = update.model, _classes(labels.ids, update.model.classes, labels.classes, settings.classes)
        first = Pass(features=old.passes[0].features)
        model = Model(classes=classes, voxel_size_um=old.voxel_size_um, grey=old.grey, passes=(first,))
    else:
        model = untrained_model(scan, labels, settings, survey)
    if model.grey.drift_quantile is not None:
        logger.info("train: levelling the brightness of the slices")
    grey: GreyChoice = "match" if update and update.grey == "match" else "same"
    source = Source(scan.project.volume, model.grey.map_for(scan.profiles, grey), runner.device)
    folded = settings.model_copy(update={"folds": 0}) if validation and not settings.second_pass else settings
    fitted = _fit_passes(runner, source, labels, folded, model, update, scan.project.samples)
    options, contrast = Cleanup.options(settings), survey.contrast(source.grey)
    if validation:
        held_out: HeldOut | None = hold_out(runner, source, validation, lambda _: fitted.model, options, contrast)
    else:
        held_out = hold_out(runner, source, labels, fitted.blind_to, options, contrast) if fitted.folds else None
    model = (held_out.cleanup if held_out else options[0]).added_to(fitted.model, contrast)
    # Smoothing and a second pass would carry a shortcut's changes beyond what is measured.
    if settings.shortcut and len(model.passes) == 1 and not model.field:
        earlier = update.history.kept[0].features if update else None
        model = add_shortcut(runner, source, labels, model, settings.shortcut, earlier)
    specimen = Specimen(
        name=scan.info.source.name,
        scan=scan.digest_near(labels.slices),
        slices=labels.slices,
        unlabelled=labels.unlabelled,
        overlaps=labels.overlaps,
        validation_slices=len(validation.slices) if validation else 0,
        grey=grey,
    )
    history = History(
        settings=settings,
        specimens=(*(update.history.specimens if update else ()), specimen),
        held_out=held_out.scores if held_out else None,
        held_out_share=held_out.share if held_out else 0,
        cleanup_trials=held_out.trials if held_out else (),
        kept=fitted.kept,
    )
    return model.model_copy(update={"history": history}), held_out


def _fit_passes(
    runner: Runner,
    source: Source,
    labels: Labels,
    settings: Settings,
    model: Model,
    update: Update | None,
    scratch: Path,
) -> Fitted:
    earlier = iter(update.history.kept if update else ())
    fitted = Fitted.untrained(model, assign_folds(list(labels.slices), settings.folds))
    fitted = fitted.fit_last_pass(runner, source, labels, settings, settings.classifier, next(earlier, None), scratch)
    if not settings.second_pass:
        return fitted
    if not fitted.folds:
        logger.warning("Left out the second pass: it needs two labelled slices, and `folds` of 2 or more.")
        return fitted
    context = tuple(feature.fitted(_PROBABILITY_RANGE) for feature in settings.second_pass.context)
    fitted = fitted.followed_by(Pass(features=model.passes[0].features, context=context))
    return fitted.fit_last_pass(
        runner, source, labels, settings, settings.second_pass.classifier, next(earlier, None), scratch
    )


def _classes(ids: list[int], *names: Iterable[ClassName | LabelClass]) -> tuple[LabelClass, ...]:
    """A class that is named but not labelled keeps its place in the legend."""
    named = merged([ClassName(id=label) for label in ids], *names)
    if len(named) > MOST_CLASSES:
        raise MummysegError(f"The labels and their names make {len(named)} classes. Name at most {MOST_CLASSES}.")
    return tuple(LabelClass.unnamed(each.id).model_copy(update=each.model_dump(exclude_none=True)) for each in named)
