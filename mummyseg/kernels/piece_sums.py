"""Summing up the voxels and the surface of each piece of a label volume, whose grid may be sheared."""

import math

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Shape
from .compiled import inlined, kernel

HALO = 2
VOXELS, GREY, SURFACE, CENTRE = 0, 1, 2, 3
MOMENTS = CENTRE + 3
"""The sums of zz, zy, zx, yy, yx and xx."""
SUM_COLUMNS = MOMENTS + 6
WORLD = 3
BOUND_COLUMNS = WORLD + 3
_SMOOTH, _SLOPE = np.array([1, 4, 6, 4, 1]), np.array([-1, -2, 0, 2, 1])
# Three filters over 5×5 voxels, each in its own 16 bits, so that one sum gives all. They are in 256ths.
_FILTERS = np.outer(_SMOOTH, _SMOOTH) + (np.outer(_SLOPE, _SMOOTH) << 16) + (np.outer(_SMOOTH, _SLOPE) << 32)


@kernel
def sum_voxels(pieces: Array, grey: Array, start: Shape, steps: Array, sums: Array, bounds: Array) -> None:
    """For the voxels of `grey`, with which `pieces` starts. They lie from `start` on, and `steps` is (world axis, zyx).

    By piece, add to `sums`, and widen `bounds`: the lowest and highest centre of a voxel along z, y and x, and from
    the column `WORLD` on, along the world's axes. Only the ends of a run along x can be either.
    """
    for z in range(grey.shape[0]):
        for y in range(grey.shape[1]):
            x = 0
            while x < grey.shape[2]:
                piece, first, total = pieces[z, y, x], x, 0.0
                while x < grey.shape[2] and pieces[z, y, np.uint64(x)] == piece:
                    total += float(np.float32(grey[z, y, np.uint64(x)]))
                    x += 1
                sums[piece, VOXELS] += x - first
                sums[piece, GREY] += total
                _add_moments(sums[piece], start[0] + z, start[1] + y, start[2] + first, x - first)
                for end in (first, x - 1):
                    place = (start[0] + z, start[1] + y, start[2] + end)
                    for axis in range(3):
                        sums[piece, CENTRE + axis] += place[axis] * (x - first) / 2
                        along = steps[axis, 0] * place[0] + steps[axis, 1] * place[1] + steps[axis, 2] * place[2]
                        _widen(bounds, piece, axis, place[axis])
                        _widen(bounds, piece, WORLD + axis, along)


@inlined
def _add_moments(sums: Array, z: int, y: int, x: int, count: int) -> None:
    """Of a run that starts there. They are whole numbers, so the order of adding does not matter."""
    of_x = count * x + count * (count - 1) // 2
    sums[MOMENTS] += count * z * z
    sums[MOMENTS + 1] += count * z * y
    sums[MOMENTS + 2] += z * of_x
    sums[MOMENTS + 3] += count * y * y
    sums[MOMENTS + 4] += y * of_x
    sums[MOMENTS + 5] += count * x * (x + count - 1) + (count - 1) * count * (2 * count - 1) // 6


@inlined
def _widen(bounds: Array, piece: int, column: int, value: float) -> None:
    bounds[piece, 0, column] = min(bounds[piece, 0, column], value)
    bounds[piece, 1, column] = max(bounds[piece, 1, column], value)


@kernel
def sum_surfaces(
    classes: Array,
    halo: int,
    shift: tuple[int, int],
    pieces: Array,
    faces: Array,
    roles: Array,
    sums: Array,
    contacts: Array,
) -> None:
    """For the voxels of `classes` within its halo, with which `pieces` starts.

    A voxel's neighbour in the next slice lies `shift` further along y and x. `faces` is (zyx, zyx): the dot products
    of a voxel's faces, each as its normal times its area. Add each piece's surface to `sums`, and to `contacts[a, b]`
    the surface of the classes whose role is a that touches those whose role is b.
    """
    flat, (depth, height, width) = classes.ravel(), classes.shape
    strides = ((height + shift[0]) * width + shift[1], width, 1)
    on_border = np.empty(width - 2 * halo, np.bool_)
    for z in range(depth - 2 * halo):
        for y in range(height - 2 * halo):
            row = ((z + halo) * height + y + halo) * width + halo
            # Most voxels touch no other class. Whole rows tell that in vectors.
            own = flat[row:]
            on_border[:] = False
            for stride in strides:
                before, after = flat[row - stride :], flat[row + stride :]
                for x in range(len(on_border)):
                    on_border[x] |= (before[x] != own[x]) | (after[x] != own[x])
            has_border = False
            for x in range(len(on_border)):
                has_border |= on_border[x]
            for x in range(len(on_border) * has_border):
                if not on_border[x]:
                    continue
                for axis in range(3):
                    for step in (-strides[axis], strides[axis]):
                        other = flat[row + x + step]
                        if other != own[x]:
                            area = _area(flat, row + x, step, axis, strides, faces)
                            sums[pieces[z, y, x], SURFACE] += area
                            contacts[roles[own[x]], roles[other]] += area


@inlined
def _area(flat: Array, at: int, step: int, axis: int, strides: tuple[int, int, int], faces: Array) -> float:
    """What a voxel's face stands for: a plane's area over its number of faces, at the slope that is seen around it."""
    one, other = (axis + 1) % 3, (axis + 2) % 3
    own, near, far = flat[np.uint64(at)], 0, 0
    for i in range(5):
        for j in range(5):
            place = at + (i - HALO) * strides[one] + (j - HALO) * strides[other]
            near += _FILTERS[i, j] * (flat[np.uint64(place)] == own)
            far += _FILTERS[i, j] * (flat[np.uint64(place + step)] == own)
    across, along_one, along_other = np.int16(near - far), np.int16(near + far >> 16), near + far + 2**31 >> 32
    # On a sheared grid, a slope and its opposite have different areas, so the signs count.
    a, b, c = int(across if step < 0 else -across) / 256, int(along_one) / 256, along_other / 256
    if not (a or b or c):
        a = 1.0
    square = a * a * faces[axis, axis] + b * b * faces[one, one] + c * c * faces[other, other]
    square += 2 * (a * b * faces[axis, one] + a * c * faces[axis, other] + b * c * faces[one, other])
    return math.sqrt(square) / (abs(a) + abs(b) + abs(c))
