"""Reading a level's columns (column, z, y, x) at the voxels of a finer tile.

Whole slices and single voxels take the same linear steps in the same order (x, z, y), so they agree
to the last bit.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Floats, Indexes
from .compiled import LANES, SQUARE, copy_transposed, fma, inlined, kernel, load, splat, store, twinned

Neighbours = Sequence[tuple[Indexes, Floats]]
"""Along z, y and x: for each fine position, the coarse voxel before it and the weight of the one after.
Empty if the level is the tile's own."""

SlabFiller = Callable[[int, Floats], None]
"""Fills (column, z, y, x) with the slices from this one on. On the CPU, a slab is one slice."""

VoxelFiller = Callable[[Indexes, Indexes, Floats], None]
"""Fills (column, voxel), given the voxels' places in the flattened tile and their coordinates (axis, voxel)."""


@twinned
def slab_filler(values: Floats, neighbours: Neighbours, columns: Indexes) -> SlabFiller:
    if not neighbours:
        return lambda first, out: _copy_plane(values, columns, first, out[:, 0])
    z, y, x = neighbours
    wide = np.empty((len(columns), *values.shape[1:3], len(x[0])), np.float32)
    _widen(values, columns, *x, wide)
    return lambda first, out: _blend_rows(wide, z[0][first], z[1][first], *y, out[:, 0])


@twinned
def voxel_filler(values: Floats, neighbours: Neighbours) -> VoxelFiller:
    flat = values.reshape(len(values), -1)
    if not neighbours:
        return lambda voxels, _, out: _take(flat, voxels, out)
    (z, y, x), (height, width) = neighbours, values.shape[2:]
    columns_last = np.empty(values.size + LANES, np.float32)
    columns_last[-LANES:] = 0  # The last vector reads past the end.
    _transpose(flat.ravel(), *flat.shape, flat.shape[1], columns_last, 0, len(flat))
    return lambda _, coordinates, out: _interpolate(columns_last, height, width, *z, *y, *x, coordinates, out)


def of_voxels(columns: Floats, voxels: Indexes) -> Floats:
    """As `columns[:, voxels]`, which is slower."""
    out = np.empty((len(columns), len(voxels)), np.float32, like=columns)
    voxel_filler(columns, [])(voxels, voxels, out)
    return out


@inlined
def between(first: Any, second: Any, weight: Any, minus_one: Any) -> Any:
    return fma(weight, fma(first, minus_one, second), first)


@kernel
def _copy_plane(values: Floats, columns: Indexes, z: int, out: Floats) -> None:
    for index in range(len(columns)):
        source, target = values[columns[index], z].ravel(), out[index].ravel()
        for i in range(len(target)):
            target[i] = source[i]


@kernel
def _widen(values: Floats, columns: Indexes, before: Indexes, weights: Floats, out: Floats) -> None:
    # On level 1, which has the most rows, places come in pairs between the same neighbours. That loop vectorises.
    width, first = len(before), int(len(before) > 1 and before[0] != before[1])
    pairs = (width - first) // 2 if width > 4 and before[4] == before[0] + 2 else 0
    for index in range(len(columns)):
        for z in range(out.shape[1]):
            for y in range(out.shape[2]):
                row, target = values[columns[index], z, y], out[index, z, y]
                if pairs:
                    source, paired, near, far = row[before[first] :], target[first:], weights[first], weights[first + 1]
                    for i in range(pairs):
                        left, rise = source[i], source[i + 1] - source[i]
                        paired[2 * i], paired[2 * i + 1] = fma(near, rise, left), fma(far, rise, left)
                for x in range(0, width, width - 1 if pairs else 1):
                    left, right = row[np.uint64(before[x])], row[np.uint64(before[x] + 1)]
                    target[np.uint64(x)] = fma(weights[np.uint64(x)], right - left, left)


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
def _take(values: Floats, voxels: Indexes, out: Floats) -> None:
    for column in range(len(out)):
        source, target = values[column], out[column]
        for i in range(len(voxels)):
            target[i] = source[np.uint64(voxels[i])]


@kernel
def _transpose(source: Floats, rows: int, columns: int, pitch: int, out: Floats, first: int, out_pitch: int) -> None:
    """out[first + column * out_pitch + row] is source[row * pitch + column]."""
    if min(rows, columns) < SQUARE:
        for column in range(columns):
            for row in range(rows):
                out[first + column * out_pitch + row] = source[row * pitch + column]
        return
    for band in range(0, columns, 8 * SQUARE):
        for top in range(0, rows, SQUARE):
            for left in range(band, min(band + 8 * SQUARE, columns), SQUARE):
                row, column = min(top, rows - SQUARE), min(left, columns - SQUARE)  # The last overlaps the one before.
                copy_transposed(source, row * pitch + column, pitch, out, first + column * out_pitch + row, out_pitch)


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
                store(batch, i * pitch + column, between(upper, lower, wy, minus_one))
        _transpose(batch, size, columns, pitch, out.reshape(-1), start, voxels)


@inlined
def _across(values: Floats, at: int, dx: int, dz: int, wx: Any, wz: Any, minus_one: Any) -> Any:
    near = between(load(values, at), load(values, at + dx), wx, minus_one)
    far = between(load(values, at + dz), load(values, at + dz + dx), wx, minus_one)
    return between(near, far, wz, minus_one)


@inlined
def blended(corners: tuple[Any, ...], wz: Any, wy: Any, wx: Any) -> Any:
    """One voxel from its eight neighbours in (z, y, x) order."""
    a, b, c, d, e, f, g, h = corners
    minus_one = np.float32(-1)
    upper = between(between(a, b, wx, minus_one), between(e, f, wx, minus_one), wz, minus_one)
    lower = between(between(c, d, wx, minus_one), between(g, h, wx, minus_one), wz, minus_one)
    return between(upper, lower, wy, minus_one)
