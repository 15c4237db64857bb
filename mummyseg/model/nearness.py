"""A voxel near labels of a class is more likely to be of that class. This holds only in the labelled scan."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from ..core.arrays import Array, Floats
from ..core.geometry import Box, Shape
from ..core.records import ByteVolumes, Record
from ..features.tile import LevelTile, TileFeatures, support

STEPS_PER_UNIT = 64


class Nearness(Record):
    """Each class's probability is multiplied by exp(-weight × remoteness), which a coarse grid holds for the scan."""

    shape: Shape
    """The scan's."""
    level: int = Field(ge=1, le=24)
    remoteness: ByteVolumes
    """(class, z, y, x) on that pyramid level: the logarithm of the distance to the class's labels, in steps."""
    weight: float = Field(default=1, gt=0, le=4)

    def factors(self, features: TileFeatures) -> TileFeatures:
        """For the same tile and device, with a column for each class."""
        tile, around = features.tile, support(features.tile, self.level)
        cells = (np.arange(*span).clip(0, side - 1) for span, side in zip(around.ranges, self.cells, strict=True))
        values = self._factors(self.remoteness[np.ix_(np.arange(len(self.remoteness)), *cells)])
        return TileFeatures([LevelTile(np.asarray(values, order="C", like=features.like), tile, self.level)])

    def scores_at(self, positions: Array) -> Floats:
        """(voxel, class): about what `factors` adds to the log probabilities of the voxels (voxel, axis)."""
        from scipy.ndimage import map_coordinates

        places = (positions.T + 0.5) / 2**self.level - 0.5
        factors = [map_coordinates(self._factors(each), places, order=1, mode="nearest") for each in self.remoteness]
        return np.asarray(np.log(np.column_stack(factors)))

    @property
    def cells(self) -> Shape:
        return Box.of(self.shape).coarser(self.level).shape

    def fits(self, classes: Sequence[object]) -> bool:
        return bool(self.remoteness.shape == (len(classes), *self.cells))

    def _factors(self, remoteness: Array) -> Floats:
        return np.asarray(np.exp(np.arange(256) * -self.weight / STEPS_PER_UNIT).astype(np.float32)[remoteness])
