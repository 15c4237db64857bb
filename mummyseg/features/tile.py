"""A tile's features. They stay at their own pyramid levels, and are interpolated only where asked for."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Indexes, on_gpu, packed
from ..core.devices import GPU_PIECE_COLUMNS
from ..core.geometry import Box
from ..kernels.interpolation import Neighbours, VoxelFiller, slab_filler, voxel_filler

_CPU_BATCH = 8192


def support(box: Box, level: int) -> Box:
    """The voxels of `level` between which those of `box` lie."""
    return box.coarser(level).grown((1, 1, 1)) if level else box


class LevelTile:
    def __init__(self, values: Floats, tile: Box, level: int) -> None:
        """`values` is (column, z, y, x) over the tile's support."""
        self.values, self.tile, self.level = values, tile, level

    @cached_property
    def neighbours(self) -> Neighbours:
        result = []
        for span, origin in zip(self.tile.ranges, support(self.tile, self.level).start, strict=True):
            position = (np.arange(*span) + 0.5) / 2**self.level - 0.5 - origin
            result.append((position.astype(np.int64), (position % 1).astype(np.float32)))
        return result if self.level else []

    @cached_property
    def fill_at(self) -> VoxelFiller:
        return voxel_filler(self.values, self.neighbours)


class TileFeatures:
    def __init__(self, levels: Sequence[LevelTile]) -> None:
        self.levels, self.tile, self.shape, self.like = levels, levels[0].tile, levels[0].tile.shape, levels[0].values
        self._starts: list[int] = np.cumsum([0, *(len(level.values) for level in levels)]).tolist()

    @property
    def batch(self) -> int:
        """How many voxels to ask of `at` at once."""
        on_a_gpu = GPU_PIECE_COLUMNS * math.prod(self.shape) // self._starts[-1]
        return max(_CPU_BATCH, on_a_gpu if on_gpu(self.like) else 0)

    def slabs(self, columns: Sequence[int] | None = None) -> Iterator[Floats]:
        """(column, voxel) for some slices at a time, of all columns or a choice. The array is reused."""
        chosen, fillers, first = range(self._starts[-1]) if columns is None else columns, [], 0
        for index, run in itertools.groupby(chosen, lambda column: bisect.bisect_right(self._starts, column) - 1):
            level, own = self.levels[index], np.array(list(run)) - self._starts[index]
            fillers.append((slab_filler(level.values, level.neighbours, own), slice(first, first := first + len(own))))
        depth, *face = self.shape
        step = math.ceil(depth / math.ceil(len(chosen) / GPU_PIECE_COLUMNS)) if on_gpu(self.like) else 1
        per_slice = len(chosen) * math.prod(face)
        room = np.empty(step * per_slice, np.float32, like=self.like)
        for z in range(0, depth, step):
            slab = room[: min(step, depth - z) * per_slice].reshape(len(chosen), -1, *face)
            for fill, rows in fillers:
                fill(z, slab[rows])
            yield slab.reshape(len(chosen), -1)

    def at(self, voxels: Indexes) -> Floats:
        """(column, voxel) for voxels given by their place in the flattened tile."""
        voxels = np.asarray(voxels, like=self.like)
        out = np.empty((self._starts[-1], len(voxels)), np.float32, like=self.like)
        coordinates = packed(np.stack(np.unravel_index(voxels, self.shape)))
        for level, first, last in zip(self.levels, self._starts, self._starts[1:], strict=False):
            level.fill_at(voxels, coordinates, out[first:last])
        return out
