"""Holding out bands of the labelled slices.

A whole held-out slice lies a full gap from the other labels, and may take a class with it. The scan's voxels lie a
quarter of a gap away on average, and so do those in a band as wide as the gap. Scores on bands are thus like the
scan's own (distance matching, Milà et al., 2022).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from pydantic import InstanceOf

from ..classifiers.base import Samples
from ..core.arrays import Array, Floats, Indexes, downloaded
from ..core.geometry import Box, Spacing
from ..core.planes import axis_and_index
from ..features.tile import TileFeatures
from ..model.passes import Pass
from .patches import positions_in

# Across the slices, and then within them. Bands slant, so that neighbouring slices hold out the same part and those a
# gap apart do not.
_SLANT = 2.8, 0.6, 0.8
# Labels beside a voxel in its own slice tell more than those as far away in the next, so bands are wider than the gap.
_WIDENING = 1.25
_NARROWEST, _LEAST_WIDTH = 4, 0.4
_MOST_HELD = 2 / 3


@dataclass(frozen=True)
class Bands:
    """Parallel slabs through the scan, which go to the folds in turn."""

    count: int
    steps: Array
    """By axis: how many bands further each voxel lies."""
    start: float
    flatter: bool
    """The labels lie too close together for bands of nearly the width that would match the scan."""
    telling: Array = field(default_factory=lambda: np.zeros((0, 0), bool))
    """By (fold, class): whether those held-out voxels tell how the whole model will do. They do not if most of the
    class went with them."""

    @classmethod
    def across(cls, count: int, positions: Indexes, planes: Sequence[int], distance: float, spacing: Spacing) -> Self:
        """For labels at `positions` (voxel, axis), from which the scan lies `distance` away on average."""
        axis = int(np.bincount([axis_and_index(plane)[0] for plane in planes]).argmax())
        direction = np.roll(_SLANT, axis) * spacing
        along, wanted = positions @ direction, max(_WIDENING * (4 * distance - 2), _NARROWEST)
        width = min(wanted, float(np.ptp(along)) / (count - 0.5) or 1)
        return cls(count, direction / width, float(along.min()) / width - 0.25, width < _LEAST_WIDTH * wanted)

    def fold_at(self, positions: Indexes) -> Indexes:
        return np.asarray(np.floor(positions @ self.steps - self.start).astype(np.int64) % self.count)

    def folds_in(self, box: Box) -> Indexes:
        """(z, y, x)"""
        return self.fold_at(np.moveaxis(np.indices(box.shape), 0, -1) + box.start)

    def knowing(self, samples: Samples) -> Self:
        """With `telling`, from samples whose `slices` are folds."""
        sizes = np.zeros((self.count, samples.class_count))
        np.add.at(sizes, (samples.slices, samples.classes), samples.weights)
        is_split = np.count_nonzero(sizes, axis=0) > 1
        return replace(self, telling=(sizes <= _MOST_HELD * sizes.sum(axis=0)) & is_split)


def distances_from(planes: Sequence[int], positions: Indexes, spacing: Spacing) -> Array:
    """From each voxel to the nearest of the labelled slices, in the shortest side of a voxel."""
    nearest = np.full(len(positions), np.inf)
    for axis, index in map(axis_and_index, planes):
        nearest = np.minimum(nearest, np.abs(positions[:, axis] - index) * spacing[axis])
    return nearest


class BlindPass(Pass):
    """Each voxel is classified by the copy that has not seen its band. It is never stored."""

    bands: InstanceOf[Bands]
    copies: tuple[Pass, ...]
    class_count: int

    def probabilities(self, features: TileFeatures) -> Floats:
        result = np.empty((self.class_count, *features.shape), np.float32, like=features.like)
        self.fill_in(result, features, np.asarray(np.arange(features.tile.size), like=features.like))
        return result

    def fill_in(self, result: Floats, features: TileFeatures, voxels: Indexes) -> None:
        own = downloaded(voxels)
        folds = self.bands.fold_at(positions_in(features.tile, own))
        for fold, copy in enumerate(self.copies):
            copy.fill_in(result, features, np.asarray(own[folds == fold], like=features.like))
