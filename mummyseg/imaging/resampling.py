"""Seeing a scan on a grid with other voxels, whose axes may be swapped and reversed, and coming back from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, Floats, Indexes
from ..core.geometry import Box, Shape, as_shape
from .pyramid import level_count
from .volumes import Volume, mirror

# Variances of blurs, in square voxels: that of a voxel itself, and what each halving adds to a pyramid.
_OF_A_VOXEL, _OF_A_HALVING = 1 / 12, 1.5**2
# A narrower Gaussian falls between the voxels.
_NARROWEST_SIGMA = 0.45


@dataclass(frozen=True)
class Taps:
    """Along one axis, each new voxel is a weighted sum of old ones."""

    places: Indexes
    weights: Floats
    """Both are (new voxel, tap)."""

    @classmethod
    def around(cls, centres: Array, reach: float, length: int, profile: Callable[[Array], Array]) -> Self:
        """`centres` lie along an axis of this `length`, which is mirrored at its ends."""
        places = np.floor(centres - reach).astype(np.int64)[:, None] + np.arange(1, math.ceil(2 * reach) + 1)
        weights = profile(np.abs(places - centres[:, None]))
        return cls(mirror(places, length), (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))

    @classmethod
    def blurring(cls, centres: Array, sigma: float, length: int) -> Self:
        if sigma < _NARROWEST_SIGMA:
            return cls.around(centres, 2, length, _cubic)
        return cls.around(centres, 3 * sigma, length, lambda distances: np.exp(-0.5 * (distances / sigma) ** 2))

    @classmethod
    def linear(cls, centres: Array, width: float, length: int) -> Self:
        return cls.around(centres, width, length, lambda distances: np.maximum(width - distances, 0))

    def applied(self, values: Array, axis: int, first: int) -> Floats:
        """`values` start at the old voxel `first`. The taps are summed in their own order, wherever that lies."""
        from scipy.sparse import csr_array

        (count, taps), lines = self.places.shape, np.ascontiguousarray(np.moveaxis(values, axis, 0), np.float32)
        parts = self.weights.ravel(), self.places.ravel() - first, np.arange(count + 1) * taps
        sums = csr_array(parts, shape=(count, len(lines))) @ lines.reshape(len(lines), -1)
        return np.moveaxis(sums.reshape(count, *lines.shape[1:]), 0, axis)


def _cubic(distances: Array) -> Array:
    """Catmull and Rom's spline, which keeps noise and edges nearly as they are."""
    near, far = (1.5 * distances - 2.5) * distances**2 + 1, -0.5 * (distances - 1) * (distances - 2) ** 2
    return np.where(distances < 1, near, far * (distances < 2))


def source_of(taps: Sequence[Taps]) -> Box:
    return Box(as_shape(each.places.min() for each in taps), as_shape(each.places.max() + 1 for each in taps))


def _applied(taps: Sequence[Taps], values: Array) -> Floats:
    """To the last three axes of `values`, which are those of the taps' source."""
    for axis, (each, first) in enumerate(zip(taps, source_of(taps).start, strict=True)):
        values = each.applied(values, axis - 3, first)
    return values


@dataclass(frozen=True)
class Grid:
    """It fills the same space as the scan."""

    scan_shape: Shape
    shape: Shape
    axes: Shape = (0, 1, 2)
    """For each of its axes, the scan's."""
    reversed: tuple[bool, ...] = (False, False, False)
    """By its own axis."""

    @property
    def steps(self) -> Array:
        """The sides of its voxels, by its own axis, in voxels of the scan."""
        return np.asarray(np.take(self.scan_shape, self.axes) / self.shape)

    def reads(self, level: int, box: Box) -> tuple[int, Box]:
        """The level and box of the scan from which a box of one of the grid's levels is made."""
        source, taps = self._from_scan(level, box)
        return source, source_of(taps)

    def read(self, scan: Volume, level: int, box: Box) -> Floats:
        source, taps = self._from_scan(level, box)
        return np.ascontiguousarray(_applied(taps, scan.read(source, source_of(taps))).transpose(self.axes))

    def under(self, box: Box) -> Box:
        """The voxels of the grid from which those of a box of the scan are interpolated."""
        return source_of(self._to_scan(box))

    def on_scan(self, values: Floats, box: Box) -> Floats:
        """(column, z, y, x) of a box of the scan, from the values `under` it."""
        return np.ascontiguousarray(_applied(self._to_scan(box), values).transpose(0, *1 + np.argsort(self.axes)))

    def _from_scan(self, level: int, box: Box) -> tuple[int, list[Taps]]:
        """By the scan's axis. The source is its coarsest level that is sharp enough, blurred as much as it lacks."""
        wanted, taps = _variance(level) * self.steps**2, {}
        source = sum(_variance(each) <= wanted.min() * (1 + 1e-6) for each in range(1, level_count(self.scan_shape)))
        for own, axis in enumerate(self.axes):
            length = self.scan_shape[axis]
            voxels = mirror(np.arange(*box.ranges[own]), -(-self.shape[own] >> level))
            places = (voxels + 0.5) * 2**level * self.steps[own]
            centres = (length - places if self.reversed[own] else places) / 2**source - 0.5
            sigma = math.sqrt(max(wanted[own] - _variance(source), 0)) / 2**source
            taps[axis] = Taps.blurring(centres, sigma, -(-length >> source))
        return source, [taps[axis] for axis in range(3)]

    def _to_scan(self, box: Box) -> list[Taps]:
        """By the grid's axis."""
        taps = []
        for axis, is_reversed, step, length in zip(self.axes, self.reversed, self.steps, self.shape, strict=True):
            places = (np.arange(*box.ranges[axis]) + 0.5) / step
            taps.append(Taps.linear((length - places if is_reversed else places) - 0.5, max(1 / step, 1), length))
        return taps


def _variance(level: int) -> float:
    return float(_OF_A_VOXEL + _OF_A_HALVING * (4**level - 1) / 3)


class Resampled:
    """A scan on a grid, as a volume."""

    def __init__(self, scan: Volume, grid: Grid) -> None:
        self.shape, self._scan, self._grid = grid.shape, scan, grid

    def read(self, level: int, box: Box) -> Array:
        return self._grid.read(self._scan, level, box)
