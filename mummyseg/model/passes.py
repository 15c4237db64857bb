"""One pass over a tile: features in, class probabilities out."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, SerializeAsAny

from ..classifiers.base import Classifier, require
from ..core.arrays import Array, Floats
from ..core.classes import LabelClass
from ..core.geometry import Box, Shape, Spacing
from ..core.records import Record
from ..features.bank import FeatureBank
from ..features.base import Feature
from ..features.tile import TileFeatures
from ..imaging.filters import correlate
from ..imaging.volumes import Volume
from ..kernels.decisions import decide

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
        return _slab_by_slab(self.student, features, self.columns)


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

    def trained(self, classifier: Classifier) -> Self:
        return self.model_copy(update={"classifier": classifier})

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
            return _slab_by_slab(self.classifier, features, None)
        result = self.shortcut.guess(features)
        winners, leads = decide(result)
        unsure = np.flatnonzero(leads < np.asarray(self.shortcut.leads, np.float32, like=leads).take(winners))
        for start in range(0, len(unsure), features.batch):
            voxels = unsure[start : start + features.batch]
            for row, values in zip(result, self.classifier.probabilities(features.at(voxels)), strict=True):
                row.ravel()[voxels] = values
        return result

    def check(self, classes: Sequence[LabelClass], spacing: Spacing) -> None:
        column_count = len(self.columns(classes, spacing))
        require(self.classifier)
        assert self.classifier
        self.classifier.check(column_count, len(classes))
        if self.shortcut:
            columns = self.shortcut.columns
            require(list(columns) == sorted(set(columns) & set(range(column_count))))
            require(len(self.shortcut.leads) == len(classes))
            self.shortcut.student.check(len(columns), len(classes))


def _slab_by_slab(classifier: Classifier, features: TileFeatures, columns: Sequence[int] | None) -> Floats:
    slabs = [classifier.probabilities(slab) for slab in features.slabs(columns)]
    return np.concatenate(slabs, axis=1).reshape(-1, *features.shape)
