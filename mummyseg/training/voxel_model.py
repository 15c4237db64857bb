"""Training a voxel classifier with its features, clean-up and shortcut."""

import logging
from dataclasses import replace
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
from .passes import FittedPasses, PassFitter
from .patches import GreySurvey, ScanReader
from .shortcut import add_shortcut
from .smoothing import calibrated_fields
from .training_set import Trained, TrainingSet, classes_of

_PROBABILITY_RANGE = np.linspace(0, 1, 1001, dtype=np.float32)

logger = logging.getLogger(__name__)


def untrained_model(data: TrainingSet, settings: Settings, survey: GreySurvey) -> Model:
    scan, classes, old = data.scans[-1].scan, classes_of(data, settings), data.earlier
    if old:
        first = Pass(features=old.learnt_features)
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
        unfolded = settings.model_copy(
            update={"folds": settings.folds if settings.second_pass else 0, "nearness": False}
        )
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
    fitted = _fit_passes(PassFitter(workers, source, labels, settings, scratch / "samples.npz"), model, old)
    can_score = _can_score(labels, settings)
    options, contrast = Cleanup.options(settings), survey.contrast(source.grey)
    strengths = [each.smoothing for each in (options if validation or can_score else options[:1])]
    fields = calibrated_fields(workers, source, labels, fitted.model, strengths, contrast)
    if validation:
        held_out = hold_out(workers, source, validation, fitted.model, options, fields)
    else:
        held_out = hold_out(workers, source, labels, fitted.blind, options, fields, fitted.bands) if can_score else None
    model = fitted.model
    if settings.shortcut and len(model.passes) == 1:
        rows = old.history.kept[0].features if old and old.history else None
        model = add_shortcut(workers, source, labels, model, settings.shortcut, fitted.kept[0].features, rows)
    model = (held_out.cleanup if held_out else options[0]).added_to(model, fields)
    specimens = (*(old.history.specimens if old and old.history else ()), own.specimen(grey, validation))
    learnt = fitted.model.passes[0].features
    return Trained.of(model, settings, specimens, held_out, validation or labels, kept=fitted.kept, features=learnt)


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


def _fit_passes(fitter: PassFitter, model: Model, earlier: Model | None) -> FittedPasses:
    kept, settings = iter(earlier.history.kept if earlier and earlier.history else ()), fitter.settings
    second = settings.second_pass if _can_score(fitter.labels, settings) else None
    if settings.second_pass and not second:
        logger.warning("Left out the second pass: it needs two wholly labelled slices, and `folds` of 2 or more.")
    fitted = fitter.fit_last(FittedPasses(model, model), settings.classifier, next(kept, None), is_final=not second)
    if not second:
        return fitted
    context = tuple(feature.fitted(_PROBABILITY_RANGE) for feature in second.context)
    fitted = fitted.followed_by(Pass(features=model.passes[0].features, context=context))
    return fitter.fit_last(fitted, second.classifier, next(kept, None), is_final=True)


def _can_score(labels: Labels, settings: Settings) -> bool:
    return min(settings.folds, len(whole_slices(labels))) > 1
