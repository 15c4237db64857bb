"""Training a voxel classifier with its features, clean-up and shortcut."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import MismatchError
from ..core.workers import Workers
from ..model.grey import GreyChoice
from ..model.model import Model
from ..model.passes import Pass
from ..settings.presets import Settings
from .coverage import whole_slices
from .held_out import Cleanup, hold_out
from .labels import Labels
from .passes import FoldModels
from .patches import GreySurvey, ScanReader
from .sampling import assign_folds
from .shortcut import add_shortcut
from .smoothing import calibrated_fields
from .training_set import Trained, TrainingSet, classes_of

_PROBABILITY_RANGE = np.linspace(0, 1, 1001, dtype=np.float32)

logger = logging.getLogger(__name__)


def untrained_model(data: TrainingSet, settings: Settings, survey: GreySurvey) -> Model:
    scan, classes, old = data.scans[-1].scan, classes_of(data, settings), data.earlier
    if old:
        first = Pass(features=old.passes[0].features)
        return Model(
            classes=classes, voxel_size_um=old.voxel_size_um, grey=old.grey.knowing(scan.greys), passes=(first,)
        )
    scale = survey.scale(scan.greys, settings.drift)
    values = survey.values(scale.map_for(scan.greys, "same"))
    first = Pass(features=tuple(feature.fitted(values) for feature in settings.features))
    return Model(classes=classes, voxel_size_um=scan.voxel_size_um, grey=scale, passes=(first,))


def fit_voxel_model(workers: Workers, data: TrainingSet, settings: Settings, scratch: Path) -> Trained:
    """Of several scans, each updates the model of those before it."""
    *others, own = data.scans
    if others:
        unfolded = settings if settings.second_pass else settings.model_copy(update={"folds": 0})
        before = replace(data, scans=tuple(others), validation=None)
        earlier = fit_voxel_model(workers, before, unfolded.model_copy(update={"shortcut": None}), scratch).model
        data = replace(data, scans=(own,), earlier=earlier)
    check_update(data)
    scan, labels, validation, old = own.scan, own.labels, data.validation, data.earlier
    survey = GreySurvey.of(workers, scan, labels)
    model = untrained_model(data, settings, survey)
    if model.grey.drift_quantile is not None:
        logger.info("train: levelling the brightness of the slices")
    grey: GreyChoice = "match" if old and data.grey == "match" else "same"
    source = ScanReader(scan.open_levels, model.grey.map_for(scan.greys, grey), workers.device)
    fitted = _fit_passes(workers, source, labels, settings, model, old, scratch / "samples.npz")
    options, contrast = Cleanup.options(settings), survey.contrast(source.grey)
    strengths = [each.smoothing for each in (options if validation or fitted.folds else options[:1])]
    fields = calibrated_fields(workers, source, labels, fitted.model, strengths, contrast)
    if validation:
        held_out = hold_out(workers, source, validation, lambda _: fitted.model, options, fields)
    else:
        held_out = hold_out(workers, source, labels, fitted.blind_to, options, fields) if fitted.folds else None
    model = (held_out.cleanup if held_out else options[0]).added_to(fitted.model, fields)
    # Smoothing and a second pass would carry a shortcut's changes beyond what is measured.
    if settings.shortcut and len(model.passes) == 1 and not model.field:
        rows = old.history.kept[0].features if old and old.history else None
        model = add_shortcut(workers, source, labels, model, settings.shortcut, rows)
    specimens = (*(old.history.specimens if old and old.history else ()), own.specimen(grey, validation))
    return Trained.of(model, settings, specimens, held_out, validation or labels, kept=fitted.kept)


def check_update(data: TrainingSet) -> None:
    if not (old := data.earlier) or not old.history:
        return
    scan, labels = data.scans[0].scan, data.scans[0].labels
    old.check_voxel_size(scan.voxel_size_um)
    old.grey_map(scan.greys, data.grey)
    if any(map(scan.is_that_of, old.history.specimens)):
        raise MismatchError(
            f"The model has already learnt from the scan {scan.name}. To correct its labels, train "
            "without --update, or update the model that came before."
        )
    if len(old.passes) > 1 and (new := set(labels.ids) - set(old.ids.tolist())):
        raise MismatchError(
            f"{labels.path} has the new class {min(new)}, which a two-pass model cannot take on. Train anew."
        )


def _fit_passes(
    workers: Workers,
    source: ScanReader,
    labels: Labels,
    settings: Settings,
    model: Model,
    earlier: Model | None,
    scratch: Path,
) -> FoldModels:
    kept = iter(earlier.history.kept if earlier and earlier.history else ())
    fitted = FoldModels.untrained(model, assign_folds(whole_slices(labels), settings.folds))
    second = settings.second_pass if fitted.folds else None
    if settings.second_pass and not second:
        logger.warning("Left out the second pass: it needs two wholly labelled slices, and `folds` of 2 or more.")
    fit = partial(
        FoldModels.fit_last_pass, workers=workers, source=source, labels=labels, settings=settings, scratch=scratch
    )
    fitted = fit(fitted, learner=settings.classifier, earlier=next(kept, None), is_final=not second)
    if not second:
        return fitted
    context = tuple(feature.fitted(_PROBABILITY_RANGE) for feature in second.context)
    fitted = fitted.followed_by(Pass(features=model.passes[0].features, context=context))
    return fit(fitted, learner=second.classifier, earlier=next(kept, None), is_final=True)
