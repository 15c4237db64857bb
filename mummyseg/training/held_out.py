"""Scoring labels with models that never saw them, and choosing the clean-up by those scores."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.arrays import Array, Indexes, downloaded
from ..core.geometry import Box, as_shape
from ..core.planes import axis_and_index
from ..core.scores import HeldOutScores, Scores, confusion_matrix, mean_iou
from ..core.workers import Workers
from ..imaging.filters import trimmed
from ..kernels.decisions import decide
from ..model.history import CleanupTrial
from ..model.model import Model
from ..postprocessing.field import RandomField
from ..postprocessing.islands import Islands
from ..settings.presets import Settings
from .coverage import whole_slices
from .folds import Bands
from .labels import Labels, Patch
from .patches import ScanReader, choose_patches, class_counts
from .sampling import draw, quotas

_BUDGET = 2**27
# Of a class with more labelled voxels, a draw is scored. Rare classes' false positives need it to stay dense.
_PLENTY, _SPARSEST_DRAW = 500_000, 8
_PICTURES = 6
_ISLAND_REACH = 8
_REDRAWS = 400
_STRENGTHS, _ISLANDS, _HOLES = (0, 0.5, 1, 2), (0, 30, 150), (0, 500)
# In mean IoU: what a step must earn to be switched on.
_PRICE_OF_A_STEP = 0.1


@dataclass(frozen=True)
class Cleanup:
    smoothing: float
    islands: int
    holes: int

    @classmethod
    def options(cls, settings: Settings) -> list["Cleanup"]:
        """The first has every automatic step off."""
        return [
            cls(*option)
            for option in itertools.product(
                _STRENGTHS if settings.smoothing == "auto" else (settings.smoothing,),
                _ISLANDS if settings.islands == "auto" else (settings.islands,),
                _HOLES if settings.holes == "auto" else (settings.holes,),
            )
        ]

    def added_to(self, model: Model, fields: Mapping[float, RandomField]) -> Model:
        """`fields` are by strength."""
        field = fields[self.smoothing] if self.smoothing else None
        islands = Islands(islands=self.islands, holes=self.holes) if self.islands or self.holes else None
        return model.model_copy(update={"field": field, "islands": islands})


@dataclass(frozen=True)
class HeldOut:
    cleanup: Cleanup
    scores: HeldOutScores
    share: float
    trials: tuple[CleanupTrial, ...]
    pictures: dict[str, Array]
    """By the patch's box: its true and predicted class indexes (2, row, column), true being -1 where unlabelled."""


def hold_out(
    workers: Workers,
    source: ScanReader,
    labels: Labels,
    model: Model,
    options: list[Cleanup],
    fields: Mapping[float, RandomField],
    bands: Bands | None = None,
) -> HeldOut | None:
    """Of the wholly labelled slices, which `model` has not seen, or not in those `bands`. None if all are strokes."""
    if not (labels := labels.on(whole_slices(labels))).patches:
        return None
    variants = [option.added_to(model, fields) for option in options]

    def worked_on(box: Box) -> Box:
        return model.predictor.worked_on(_surroundings(variants[-1], box), labels.shape)

    patches = choose_patches(labels, _BUDGET, worked_on)
    shown = {patches[int(index)].box for index in np.linspace(0, len(patches) - 1, _PICTURES).round()}
    counts = class_counts(patches, labels.ids)
    drawn = quotas(counts, np.maximum(counts.sum(axis=0) // _SPARSEST_DRAW, _PLENTY))
    # Clean-up and deep networks need every voxel's neighbours.
    can_draw = not (model.network or variants[-1].field or variants[-1].islands) and (drawn < counts).any()
    jobs = [
        partial(_score, source, variants, patch, labels.ids, bands, patch.box in shown, quota if can_draw else None)
        for patch, quota in zip(patches, drawn, strict=True)
    ]
    results = workers.gather("held-out", jobs)
    pieces = np.stack([confusions for confusions, _ in results], axis=1)  # (option, patch, fold, true, predicted)
    labelled = np.zeros(len(model.classes))
    labelled[np.searchsorted(model.ids, labels.ids)] = class_counts(labels.patches, labels.ids).sum(axis=0)
    sizes = pieces[0].sum(axis=(0, 3))
    # A class with no telling voxels is scored on all that it has.
    counted = bands.telling | ~(bands.telling * sizes).any(axis=0) if bands else np.ones(sizes.shape, bool)
    # A draw favours rare classes, so each class is weighed back to its labelled size.
    pieces = pieces * (counted * labelled / np.maximum((counted * sizes).sum(axis=0), 1))[..., None]
    confusions = np.rint(pieces.sum(axis=(1, 2))).astype(np.int64)
    means = [mean_iou(confusion) for confusion in confusions]
    steps = [sum(map(bool, vars(option).values())) for option in options]
    best = int(np.argmax(np.array(means) - _PRICE_OF_A_STEP * np.array(steps)))
    return HeldOut(
        options[best],
        HeldOutScores(
            **dict(Scores.of(confusions[best], model.classes)),
            mean_iou_spread=_spread(pieces[best].reshape(-1, *confusions[best].shape)),
            flatters=bool(bands and bands.flatter),
        ),
        float(sizes.sum() / labelled.sum()),
        tuple(
            CleanupTrial(**vars(option), mean_iou=round(mean, 2)) for option, mean in zip(options, means, strict=True)
        ),
        {str(patch.box): maps[[0, 1 + best]] for patch, (_, maps) in zip(patches, results, strict=True) if len(maps)},
    )


def _spread(pieces: Array) -> tuple[float, float] | None:
    """The middle 95% of the mean IoU, when the pieces' confusions are drawn again and again (the bootstrap)."""
    if (count := len(pieces := pieces[pieces.any(axis=(1, 2))])) < 2:
        return None
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _REDRAWS)
    low, high = np.percentile([mean_iou(np.tensordot(draw, pieces, 1)) for draw in draws], (2.5, 97.5)).round(2)
    return float(low), float(high)


def _surroundings(model: Model, box: Box) -> Box:
    reach = (_ISLAND_REACH if model.islands else 0) + (model.field.steps if model.field else 0)
    return box.grown((reach, reach, reach))


def _score(
    source: ScanReader,
    variants: list[Model],
    patch: Patch,
    ids: list[int],
    bands: Bands | None,
    shown: bool,
    quota: Indexes | None,
) -> tuple[Indexes, Array]:
    """Confusions (variant, fold, true, predicted), and any pictures. `quota` is how many voxels to draw, by class."""
    own = patch.classes(ids).squeeze(axis_and_index(patch.plane)[0])
    true, is_scored = np.where(own >= 0, np.searchsorted(variants[0].ids, ids)[own], -1), own >= 0
    if quota is not None:
        is_scored = np.zeros(own.shape, bool)
        is_scored.flat[draw(own.ravel(), quota, patch.box.start)] = True
    if quota is None or shown:
        predicted = predictions(source, variants, patch)
    else:
        predicted = [_predicted_at(source, variants[0], patch.box, np.flatnonzero(is_scored)).reshape(own.shape)]
    folds = bands.folds_in(patch.box).reshape(true.shape) if bands else 0
    parts = [is_scored & (folds == fold) for fold in range(bands.count if bands else 1)]
    count = len(variants[0].classes)
    confusions = [[confusion_matrix(true[part], each[part], count) for part in parts] for each in predicted]
    return np.array(confusions), np.array([true, *predicted] if shown else [], np.int16)


def _predicted_at(source: ScanReader, model: Model, box: Box, voxels: Indexes) -> Array:
    """Class indexes (z, y, x), of which only those of the `voxels` count."""
    with source.features(model, box) as features:
        probabilities = np.zeros((len(model.classes), *box.shape), np.float32, like=features.like)
        model.passes[-1].fill_in(probabilities, features, np.asarray(voxels, like=features.like))
        return downloaded(decide(probabilities)[0])


def predictions(source: ScanReader, variants: list[Model], patch: Patch) -> list[Array]:
    """Class indexes (row, column). The variants differ only in clean-up, the last having most. Islands are judged
    within a slab."""
    fullest = variants[-1]
    around = _surroundings(fullest, patch.box)
    margin = fullest.field.halo if fullest.field else (0, 0, 0)
    slab = around.grown(as_shape(-width for width in margin))
    with source.view(fullest, slab) as volume:
        probabilities = fullest.predictor.mirrored(volume, around, source.device)
        within = slab.clipped(volume.shape)
        winners = {}
        for field in {variant.field for variant in variants}:
            smoothed = (
                field.smooth(probabilities, volume.read(0, around), fullest.spacing)
                if field
                else trimmed(probabilities, (0, *margin))
            )
            winners[field] = downloaded(decide(smoothed)[0])[within.inside(slab)]
    results = []
    for variant in variants:
        labels = winners[variant.field]
        cleaned = variant.islands.clean(labels, Box.of(labels.shape)) if variant.islands else labels
        results.append(cleaned[patch.box.inside(within)].squeeze(axis_and_index(patch.plane)[0]))
    return results
