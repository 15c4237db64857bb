"""A list of features, computed together on one tile."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Floats, packed
from ..core.geometry import Box, Shape, Spacing, as_shape
from ..imaging.filters import trimmed
from ..imaging.volumes import Volume
from .base import Feature
from .tile import LevelTile, support

# For a single slice along any axis. It can be much wider for the same memory, which spares halo.
SLICE_TILE: Shape = (512, 512, 512)
_SCRATCH_COPIES = 6


class FeatureBank:
    """Columns come level by level, from fine to coarse."""

    def __init__(self, features: Sequence[Feature], spacing: Spacing) -> None:
        self.spacing = spacing
        self.by_level = {
            level: [feature for feature in features if feature.scale == level]
            for level in sorted({feature.scale for feature in features})
        }
        self.halos = {
            level: as_shape(np.max([feature.halo(feature.own_spacing(spacing)) for feature in group], axis=0))
            for level, group in self.by_level.items()
        }
        self.columns = [
            name + (f" in {feature.axes}" if feature.axes != "xyz" else "") + (f" scale={level}" if level else "")
            for level, group in self.by_level.items()
            for feature in group
            for name in feature.columns()
        ]

    @property
    def column_scales(self) -> list[int]:
        return [level for level, group in self.by_level.items() for feature in group for _ in feature.columns()]

    def reads(self, box: Box) -> dict[int, Box]:
        """What the features of `box` read from each level."""
        return {level: support(box, level).grown(halo) for level, halo in self.halos.items()}

    def bytes_for(self, tile: Box) -> int:
        """The peak while a tile's features are computed and read out."""
        floats = _SCRATCH_COPIES * max(read.size for read in self.reads(tile).values())
        for level, group in self.by_level.items():
            # A coarse level is also kept transposed, and widened along x.
            copies = 2 + 2**level / 2 if level else 1
            floats += int(copies * support(tile, level).size * sum(len(feature.columns()) for feature in group))
        return 4 * floats

    def compute(self, volume: Volume, tile: Box) -> list[LevelTile]:
        return [LevelTile(self._values(volume, support(tile, level), level), tile, level) for level in self.by_level]

    def _values(self, volume: Volume, box: Box, level: int) -> Floats:
        halo, group = self.halos[level], self.by_level[level]
        padded = packed(volume.read(level, box.grown(halo)), np.float32)
        ends = np.cumsum([len(feature.columns()) for feature in group]).tolist()
        values = np.empty((ends[-1], *box.shape), np.float32, like=padded)
        for feature, out in zip(group, np.split(values, ends[:-1]), strict=True):
            spacing = feature.own_spacing(self.spacing)
            spare = np.subtract(halo, feature.halo(spacing)).tolist()
            feature.compute(trimmed(padded, spare), spacing, out)
        return values
