"""A tile's features. They stay at their own pyramid levels, and are interpolated only where asked for.

Whole planes and single voxels take the same linear steps in the same order (x, z, y), so they agree
to the last bit.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, Indexes
from ..compiled import LANES, fma, inlined, kernel, load, splat, store
from ..geometry import Box

Neighbours = tuple[Indexes, Floats]
"""For each fine position along an axis, the coarse voxel before it and the weight of the one after."""


def support(box: Box, level: int) -> Box:
    """The voxels of `level` between which those of `box` lie."""
    return box.coarser(level).grown((1, 1, 1)) if level else box


class LevelTile:
    def __init__(self, values: Floats, tile: Box, level: int) -> None:
        """`values` is (column, z, y, x) over the tile's support."""
        self.values, self.tile, self.level = values, tile, level

    @cached_property
    def _neighbours(self) -> list[Neighbours]:
        result = []
        for span, origin in zip(self.tile.ranges, support(self.tile, self.level).start, strict=True):
            position = (np.arange(*span) + 0.5) / 2**self.level - 0.5 - origin
            result.append((position.astype(np.int64), (position % 1).astype(np.float32)))
        return result

    @cached_property
    def _columns_last(self) -> Floats:
        result = np.empty(self.values.size + LANES, np.float32)
        result[-LANES:] = 0  # The last vector reads past the end.
        _transpose(self.values.reshape(len(self.values), -1), result)
        return result

    def planes(self, columns: Indexes, out: Floats) -> Iterator[None]:
        """Each step fills `out` (column, y, x) with the tile's next slice."""
        if self.level:
            z, y, x = self._neighbours
            wide = np.empty((len(columns), *self.values.shape[1:3], out.shape[2]), np.float32)
            _widen(self.values, columns, *x, wide)
        for index in range(self.tile.shape[0]):
            if self.level:
                _blend_rows(wide, z[0][index], z[1][index], *y, out)
            else:
                _copy_plane(self.values, columns, index, out)
            yield

    def fill_at(self, voxels: Indexes, coordinates: Indexes, out: Floats) -> None:
        if self.level:
            (z, y, x), (height, width) = self._neighbours, self.values.shape[2:]
            _interpolate(self._columns_last, height, width, *z, *y, *x, coordinates, out)
        else:
            self.values.reshape(len(out), -1).take(voxels, 1, out, "clip")


class TileFeatures:
    def __init__(self, levels: Sequence[LevelTile]) -> None:
        self.levels, self.shape = levels, levels[0].tile.shape
        self._starts = np.cumsum([0, *(len(level.values) for level in levels)])

    def planes(self, columns: Sequence[int] | None = None) -> Iterator[Floats]:
        """(column, voxel) for each slice, of all columns or a rising choice. The next slice reuses the array."""
        chosen = np.arange(self._starts[-1]) if columns is None else np.array(columns)
        plane = np.empty((len(chosen), *self.shape[1:]), np.float32)
        ends = np.searchsorted(chosen, self._starts)
        fillers = [
            level.planes(chosen[first:last] - start, plane[first:last])
            for level, start, first, last in zip(self.levels, self._starts, ends, ends[1:], strict=False)
            if last > first
        ]
        for _ in zip(*fillers, strict=True):
            yield plane.reshape(len(plane), -1)

    def at(self, voxels: Indexes) -> Floats:
        """(column, voxel) for voxels given by their place in the flattened tile."""
        out = np.empty((self._starts[-1], len(voxels)), np.float32)
        coordinates = np.array(np.unravel_index(voxels, self.shape), order="C")
        for level, part in zip(self.levels, np.split(out, self._starts[1:-1]), strict=True):
            level.fill_at(voxels, coordinates, part)
        return out


@inlined
def _between(first: Any, second: Any, weight: Any, minus_one: Any) -> Any:
    return fma(weight, fma(first, minus_one, second), first)


@kernel
def _copy_plane(values: Floats, columns: Indexes, z: int, out: Floats) -> None:
    for index in range(len(columns)):
        source, target = values[columns[index], z].ravel(), out[index].ravel()
        for i in range(len(target)):
            target[i] = source[i]


@kernel
def _widen(values: Floats, columns: Indexes, before: Indexes, weights: Floats, out: Floats) -> None:
    for index in range(len(columns)):
        for z in range(out.shape[1]):
            for y in range(out.shape[2]):
                row = values[columns[index], z, y]
                for x in range(len(before)):
                    left, right = row[np.uint64(before[x])], row[np.uint64(before[x] + 1)]
                    out[index, z, y, x] = fma(weights[x], right - left, left)


@kernel
def _blend_rows(wide: Floats, z: int, z_weight: float, rows: Indexes, weights: Floats, out: Floats) -> None:
    width = out.shape[2]
    plane = np.empty(wide.shape[2] * width, np.float32)
    for column in range(len(out)):
        near, far = wide[column, z].ravel(), wide[column, z + 1].ravel()
        for i in range(len(plane)):
            plane[i] = fma(z_weight, far[i] - near[i], near[i])
        for y in range(len(rows)):
            upper, lower, weight = plane[rows[y] * width :], plane[(rows[y] + 1) * width :], weights[y]
            for x in range(width):
                out[column, y, x] = fma(weight, lower[x] - upper[x], upper[x])


@kernel
def _transpose(values: Floats, out: Floats) -> None:
    columns, voxels = values.shape
    for start in range(0, voxels, 64):
        for column in range(columns):
            run = values[column, start : start + 64]
            for i in range(len(run)):
                out[np.uint64((start + i) * columns + column)] = run[i]


@kernel
def _interpolate(
    values: Floats,
    height: int,
    width: int,
    z_before: Indexes,
    z_weights: Floats,
    y_before: Indexes,
    y_weights: Floats,
    x_before: Indexes,
    x_weights: Floats,
    coordinates: Indexes,
    out: Floats,
) -> None:
    """`values` has the columns innermost, so that one voxel's are interpolated together."""
    columns, voxels = out.shape
    dx, dy, dz, minus_one = columns, width * columns, height * width * columns, splat(-1)
    pitch = columns + LANES
    batch = np.empty(64 * pitch, np.float32)
    for start in range(0, voxels, 64):
        size = min(64, voxels - start)
        for i in range(size):
            z, y, x = coordinates[0, start + i], coordinates[1, start + i], coordinates[2, start + i]
            wz, wy, wx = splat(z_weights[z]), splat(y_weights[y]), splat(x_weights[x])
            for column in range(0, columns, LANES):
                at = z_before[z] * dz + y_before[y] * dy + x_before[x] * dx + column
                upper = _across(values, at, dx, dz, wx, wz, minus_one)
                lower = _across(values, at + dy, dx, dz, wx, wz, minus_one)
                store(batch, i * pitch + column, _between(upper, lower, wy, minus_one))
        for column in range(columns):
            target = out[column, start:]
            for i in range(size):
                target[i] = batch[np.uint64(i * pitch + column)]


@inlined
def _across(values: Floats, at: int, dx: int, dz: int, wx: Any, wz: Any, minus_one: Any) -> Any:
    near = _between(load(values, at), load(values, at + dx), wx, minus_one)
    far = _between(load(values, at + dz), load(values, at + dz + dx), wx, minus_one)
    return _between(near, far, wz, minus_one)
