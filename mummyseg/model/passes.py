"""One pass over a tile: features in, class probabilities out."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field, SerializeAsAny

from ..classifiers.base import Classifier, require
from ..core.arrays import Array, Floats, Indexes
from ..core.classes import LabelClass
from ..core.geometry import Box, Shape, Spacing
from ..core.records import Record
from ..features.bank import FeatureBank
from ..features.base import Feature
from ..features.tile import TileFeatures
from ..imaging.filters import correlate
from ..imaging.volumes import Volume
from ..kernels.decisions import short_of_lead
from .air import Air
from .nearness import Nearness

_PAIR_MEAN = np.array([0.5, 0.5], np.float32)


class Shortcut(Record):
    """A small student on a few columns decides the voxels that it is sure of."""

    columns: tuple[int, ...] = Field(min_length=1)
    student: SerializeAsAny[Classifier]
    leads: tuple[float, ...]
    """By class: the lead over the runner-up from which the student's word is taken."""
    passed_on: float = 0
    """The share of held-out voxels that went on to the full classifier."""
    changed: tuple[float, ...] = ()
    """By class: 100 - IoU between the labels with and without the shortcut, on held-out voxels."""

    def guess(self, features: TileFeatures) -> Floats:
        return slab_by_slab(self.student.probabilities, features, self.columns)


class ClassMap:
    """One class's probability in a box, as a volume whose coarse levels are means."""

    def __init__(self, values: Floats, box: Box, shape: Shape) -> None:
        self.shape, self._values, self._box = shape, values, box

    def read(self, level: int, box: Box) -> Array:
        values = self._values[box.finer(level).inside(self._box)]
        for _ in range(level):
            values = correlate(values, [_PAIR_MEAN] * 3, step=2)
        return values


class Pass(Record):
    features: tuple[SerializeAsAny[Feature], ...] = Field(min_length=1)
    context: tuple[SerializeAsAny[Feature], ...] = ()
    """Computed on each class's probability from the pass before."""
    classifier: SerializeAsAny[Classifier] | None = None
    """None only until it is trained."""
    shortcut: Shortcut | None = None
    nearness: Nearness | None = Field(default=None, exclude_if=lambda nearness: nearness is None)
    """It bears on the voxels that the classifier decides."""
    air: Air | None = Field(default=None, exclude_if=lambda air: air is None)

    def columns(self, classes: Sequence[LabelClass], spacing: Spacing) -> list[str]:
        context = FeatureBank(self.context, spacing).columns
        own = FeatureBank(self.features, spacing).columns
        return own + [f"{name} of {each.name}" for each in classes for name in context]

    def context_box(self, box: Box, spacing: Spacing) -> Box:
        """Where the pass before must have run. It may reach outside the volume."""
        needed = box
        for level, read in FeatureBank(self.context, spacing).reads(box).items():
            needed = needed.joined(read.finer(level))
        return needed

    def tile_features(self, volume: Volume, maps: Sequence[Volume], tile: Box, spacing: Spacing) -> TileFeatures:
        levels = FeatureBank(self.features, spacing).compute(volume, tile)
        for class_map in maps:
            levels += FeatureBank(self.context, spacing).compute(class_map, tile)
        return TileFeatures(levels)

    def probabilities(self, features: TileFeatures) -> Floats:
        """(class, z, y, x)"""
        assert self.classifier
        if not self.shortcut:
            result = slab_by_slab(self.classifier.probabilities, features)
            return _weighed(result, slab_by_slab(np.copy, self.nearness.factors(features))) if self.nearness else result
        result = self.shortcut.guess(features)
        self.fill_in(result, features, short_of_lead(result, self.shortcut.leads))
        return result

    def fill_in(self, result: Floats, features: TileFeatures, voxels: Indexes) -> None:
        """Write the classifier's probabilities for some voxels, given by their place in the flattened tile."""
        assert self.classifier
        factors = self.nearness.factors(features) if self.nearness and len(voxels) else None
        for start in range(0, len(voxels), features.batch):
            batch = voxels[start : start + features.batch]
            found = self.classifier.probabilities(features.at(batch))
            for row, values in zip(result, _weighed(found, factors.at(batch)) if factors else found, strict=True):
                row.ravel()[batch] = values

    def check(self, classes: Sequence[LabelClass], spacing: Spacing) -> None:
        column_count = len(self.columns(classes, spacing))
        require(self.classifier)
        assert self.classifier
        self.classifier.check(column_count, len(classes))
        require(not self.nearness or self.nearness.fits(classes))
        require(not self.air or self.air.index < len(self.air.class_greys) == len(classes))
        if self.shortcut:
            columns = self.shortcut.columns
            require(set(columns) <= set(range(column_count)))
            require(len(self.shortcut.leads) == len(classes))
            self.shortcut.student.check(len(columns), len(classes))


def slab_by_slab(
    work: Callable[[Floats], Floats], features: TileFeatures, columns: Sequence[int] | None = None
) -> Floats:
    done = 0
    for slab in features.slabs(columns):
        part = work(slab)
        if not done:
            result = np.empty((len(part), features.tile.size), np.float32, like=part)
        result[:, done : done + part.shape[1]] = part
        done += part.shape[1]
    return result.reshape(-1, *features.shape)


def _weighed(probabilities: Floats, factors: Floats) -> Floats:
    probabilities *= factors
    probabilities /= functools.reduce(np.add, probabilities)  # `sum` would change its order with the array's shape.
    return probabilities
