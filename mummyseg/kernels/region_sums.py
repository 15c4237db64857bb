"""Summing up the voxels and the surface of each piece of a label volume."""

import math

import numpy as np

from ..core.arrays import Array
from .compiled import inlined, kernel

HALO = 2
VOXELS, GREY, SURFACE, CENTRE = 0, 1, 2, 3
SUM_COLUMNS = CENTRE + 3
_SMOOTH = np.array([1, 4, 6, 4, 1], np.float32) / 16
_SLOPE = np.array([-1, -2, 0, 2, 1], np.float32) / 8


@kernel
def sum_regions(
    classes: Array, pieces: Array, grey: Array, sides: Array, sums: Array, bounds: Array, contacts: Array
) -> None:
    """For the voxels of `grey`, with which `pieces` starts. `classes` has `HALO` all round.

    By piece, add to `sums`, and widen `bounds`: the first and last voxel along each axis. Add to `contacts[a, b]`
    the surface of class a that touches class b.
    """
    flat, strides = classes.ravel(), (classes.shape[1] * classes.shape[2], classes.shape[2], 1)
    for z in range(grey.shape[0]):
        for y in range(grey.shape[1]):
            for x in range(grey.shape[2]):
                piece, at = pieces[z, y, x], (z + HALO) * strides[0] + (y + HALO) * strides[1] + x + HALO
                sums[piece, VOXELS] += 1
                sums[piece, GREY] += grey[z, y, x]
                for axis, place in enumerate((z, y, x)):
                    sums[piece, CENTRE + axis] += place
                    bounds[piece, 0, axis] = min(bounds[piece, 0, axis], place)
                    bounds[piece, 1, axis] = max(bounds[piece, 1, axis], place)
                    for step in (-strides[axis], strides[axis]):
                        if flat[at + step] != flat[at]:
                            area = _area(flat, at, step, axis, strides, sides)
                            sums[piece, SURFACE] += area
                            contacts[flat[at], flat[at + step]] += area


@inlined
def _area(flat: Array, at: int, step: int, axis: int, strides: tuple[int, int, int], sides: Array) -> float:
    """What a voxel's face stands for: a plane's area over its number of faces, at the slope that is seen around it."""
    one, other = (axis + 1) % 3, (axis + 2) % 3
    across = along_one = along_other = np.float32(0)
    for i in range(5):
        for j in range(5):
            place = at + (i - HALO) * strides[one] + (j - HALO) * strides[other]
            near, far = (
                np.float32(flat[np.uint64(place)] == flat[at]),
                np.float32(flat[np.uint64(place + step)] == flat[at]),
            )
            across += _SMOOTH[i] * _SMOOTH[j] * (near - far)
            along_one += _SLOPE[i] * _SMOOTH[j] * (near + far)
            along_other += _SMOOTH[i] * _SLOPE[j] * (near + far)
    a, b, c = abs(across), abs(along_one) / 2, abs(along_other) / 2
    if not a + b + c:
        a = np.float32(1)
    length = math.sqrt((a / sides[axis]) ** 2 + (b / sides[one]) ** 2 + (c / sides[other]) ** 2)
    return float(sides[0] * sides[1] * sides[2] * length / (a + b + c))
