"""A scan with its labels, and the small jobs that read around labelled patches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..classifiers.base import Samples
from ..core.arrays import Floats, Indexes, downloaded
from ..core.devices import CPU, Device
from ..core.errors import InputError
from ..core.geometry import Box, Shape
from ..core.workers import Workers
from ..features.tile import TileFeatures
from ..imaging.volumes import Levels, Volume
from ..model.grey import GreyMap, GreyScale, ScanGreys, steadiest_quantile
from ..model.model import Model
from .drift import levelling_helps
from .labels import Labels, Patch
from .sampling import draw, quotas, standing_for
from .scan import Scan

# Budgets in voxels to classify or describe, so that training time levels off for huge or dense labels.
_SURVEY_BUDGET = 2**24
_SAMPLING_BUDGET = 2**27
_SURVEY_SAMPLES = 200_000
_ENOUGH_PATCHES = 32
_SMALL_PATCH: Shape = (256, 256, 256)


@dataclass(frozen=True)
class ScanReader:
    """All that a worker needs to read the scan as the model sees it."""

    open_levels: Callable[[], Levels]
    grey: GreyMap
    device: Device = CPU

    def view(self, model: Model, box: Box) -> AbstractContextManager[Volume]:
        return model.view(self.open_levels(), self.grey, box, self.device)

    @contextmanager
    def features(self, model: Model, box: Box) -> Iterator[TileFeatures]:
        """Of a box that is no larger than a tile."""
        with self.view(model, box) as volume:
            ((_, features),) = model.voxel_predictor.features(volume, box, self.device)
            yield features


def class_counts(patches: Sequence[Patch], ids: Sequence[int]) -> Indexes:
    return np.array([[patch.counts.get(label, 0) for label in ids] for patch in patches])


def choose_patches(
    labels: Labels,
    budget: int,
    worked_on: Callable[[Box], Box] = lambda box: box,
    folds: Mapping[int, int] | None = None,
) -> list[Patch]:
    """All patches if the budget allows; if not, each class's richest in each fold, and a draw of the others."""
    chosen = _within_budget(labels.patches, labels.ids, budget, worked_on, folds or {})
    if len(chosen) >= min(len(labels.patches), _ENOUGH_PATCHES):
        return chosen
    # Smaller patches spend more on halos, but come from more places.
    wider = _within_budget(labels.patches, labels.ids, 16 * budget, worked_on, folds or {})
    parts = [part for patch in wider for part in patch.split(_SMALL_PATCH) if part.counts.keys() & set(labels.ids)]
    return _within_budget(parts, labels.ids, budget, worked_on, folds or {})


def _within_budget(
    patches: list[Patch], ids: list[int], budget: int, worked_on: Callable[[Box], Box], folds: Mapping[int, int]
) -> list[Patch]:
    counts, fold_of = class_counts(patches, ids), np.array([folds.get(patch.plane, 0) for patch in patches])
    richest = np.unique([(counts * (fold_of == fold)[:, None]).argmax(axis=0) for fold in np.unique(fold_of)])
    shuffled = np.random.default_rng(0).permutation(len(patches))
    order = np.concatenate([richest, shuffled[~np.isin(shuffled, richest)]])
    spent = np.cumsum([worked_on(patches[index].box).size for index in order])
    return [patches[index] for index in sorted(order[: max(len(richest), np.sum(spent <= budget))])]


@dataclass(frozen=True)
class GreySurvey:
    """Grey values of the labelled slices."""

    samples: Samples
    """Its columns are a voxel's value and that of its neighbour in the slice, and its `slices` are along z."""

    @classmethod
    def of(cls, workers: Workers, scan: Scan, labels: Labels) -> "GreySurvey":
        patches = choose_patches(labels, _SURVEY_BUDGET)
        counts = class_counts(patches, labels.ids)
        jobs = [
            partial(_grey_samples, scan.open_levels, patch, labels.ids, quota)
            for patch, quota in zip(patches, quotas(counts, _SURVEY_SAMPLES // len(labels.ids)), strict=True)
        ]
        samples = Samples.joined(workers.gather("survey", jobs))
        if not np.ptp(samples.features):
            raise InputError(f"The scan is blank wherever {labels.path} has labels. Check that they belong together.")
        return cls(standing_for(samples, counts.sum(axis=0)))

    def scale(self, greys: ScanGreys, drift: str | bool) -> GreyScale:
        profiles, samples = greys.profiles, self.samples
        quantile = steadiest_quantile(profiles)
        if drift == "auto":
            drift = levelling_helps(profiles, quantile, samples.features[:, 0], samples.slices, samples.classes)
        return GreyScale.of(greys, quantile if drift else None)

    def values(self, grey: GreyMap) -> Floats:
        """Values, with classes in their true proportions, on the model's scale."""
        chances = self.samples.weights.astype(np.float64)
        drawn = self.samples[np.random.default_rng(0).choice(len(chances), _SURVEY_SAMPLES, p=chances / chances.sum())]
        return (drawn.features[:, 0] - grey.offsets[drawn.slices]) * np.float32(grey.gain)

    def contrast(self, grey: GreyMap) -> float:
        """A step between neighbours that is larger than noise."""
        return 2 * grey.gain * float(np.abs(np.diff(self.samples.features)).mean()) or 1.0


def sample_features(workers: Workers, source: ScanReader, labels: Labels, model: Model, cap: int) -> Samples:
    """At most `cap` voxels per class, as the model's last pass sees them."""
    ids, shape = model.ids.tolist(), labels.shape
    patches = choose_patches(labels, _SAMPLING_BUDGET, lambda box: model.predictor.worked_on(box, shape))
    jobs = [
        partial(feature_samples, source, model, patch, labels.ids, quota)
        for patch, quota in zip(patches, quotas(class_counts(patches, labels.ids), cap), strict=True)
        if quota.any()
    ]
    samples = Samples.joined(workers.gather("features", jobs))
    samples = standing_for(samples, class_counts(labels.patches, labels.ids).sum(axis=0))
    classes = np.searchsorted(ids, labels.ids)[samples.classes]
    return replace(samples, classes=classes, class_count=len(ids))


def feature_samples(source: ScanReader, model: Model, patch: Patch, ids: list[int], quota: Indexes) -> Samples:
    with source.features(model, patch.box) as features:
        return _samples(patch, ids, quota, lambda voxels: downloaded(features.at(voxels)).T)


def _grey_samples(open_levels: Callable[[], Levels], patch: Patch, ids: list[int], quota: Indexes) -> Samples:
    grey = np.asarray(open_levels().read(0, patch.box), np.float32).ravel()
    samples = _samples(patch, ids, quota, lambda at: np.column_stack([grey[at], grey[at - 1]]))
    assert samples.positions is not None
    return replace(samples, slices=samples.positions[:, 0])


def _samples(patch: Patch, ids: list[int], quota: Indexes, describe: Callable[[Indexes], Floats]) -> Samples:
    classes = patch.classes(ids).ravel()
    voxels = draw(classes, quota, patch.box.start)
    return Samples(
        np.ascontiguousarray(describe(voxels)),
        classes[voxels].astype(np.int64),
        np.ones(len(voxels), np.float32),
        np.full(len(voxels), patch.plane),
        len(ids),
        positions_in(patch.box, voxels),
    )


def positions_in(box: Box, voxels: Indexes) -> Indexes:
    """(voxel, axis) in the scan, from places in the flattened box."""
    return np.asarray(np.column_stack(np.unravel_index(voxels, box.shape)) + box.start)
