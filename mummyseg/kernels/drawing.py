"""Pictures of labels: a slice on a page's pixels, and a solid as a ray from each pixel meets it."""

import math

import numpy as np

from ..core.arrays import Array, Floats
from .compiled import inlined, kernel

CELL = 4
"""The side, in voxels, of the cells by which rays skip empty space."""
SURFACE = 127.5
DEPTH, RIGHT, DOWN, AWAY, ENCLOSED = range(5)
_STEP, _HALVINGS = 0.5, 4


@kernel
def sample_slice(grey: Floats, labels: Array, to_voxels: Array, greys: Floats, ids: Array) -> None:
    """Fill the pixels (row, column) of `greys` and `ids` from a slice. `to_voxels` (2, 3) takes (row, column, 1).

    Greys are interpolated, and a pixel gets the label that weighs most among the four voxels around it. Pixels
    outside the slice are left as they are.
    """
    height, width = grey.shape
    for row in range(greys.shape[0]):
        for column in range(greys.shape[1]):
            y = to_voxels[0, 0] * row + to_voxels[0, 1] * column + to_voxels[0, 2]
            x = to_voxels[1, 0] * row + to_voxels[1, 1] * column + to_voxels[1, 2]
            if not (-0.5 <= y <= height - 0.5 and -0.5 <= x <= width - 0.5):
                continue
            y, x = min(max(y, 0.0), height - 1.0), min(max(x, 0.0), width - 1.0)
            top, left = int(y), int(x)
            bottom, right, down, across = min(top + 1, height - 1), min(left + 1, width - 1), y - top, x - left
            weights = (1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across
            values = grey[top, left], grey[top, right], grey[bottom, left], grey[bottom, right]
            around = labels[top, left], labels[top, right], labels[bottom, left], labels[bottom, right]
            total, heaviest = 0.0, 0.0
            for corner in range(4):
                total += weights[corner] * values[corner]
                weight = 0.0
                for other in range(4):
                    weight += weights[other] * (around[other] == around[corner])
                if weight > heaviest:
                    heaviest, ids[row, column] = weight, around[corner]
            greys[row, column] = total


@inlined
def _between(volume: Array, z: float, y: float, x: float) -> float:
    """By trilinear interpolation, and constant beyond the border."""
    z = min(max(z, 0.0), volume.shape[0] - 1.001)
    y = min(max(y, 0.0), volume.shape[1] - 1.001)
    x = min(max(x, 0.0), volume.shape[2] - 1.001)
    k, j, i = int(z), int(y), int(x)
    total = 0.0
    for dz in range(2):
        for dy in range(2):
            along = volume[k + dz, j + dy, i] * (i + 1 - x) + volume[k + dz, j + dy, i + 1] * (x - i)
            total += along * (z - k if dz else k + 1 - z) * (y - j if dy else j + 1 - y)
    return total


@inlined
def _first_hit(
    field: Array, clearance: Array, start: tuple[float, float, float], ray: tuple[float, float, float]
) -> float:
    """How far along a ray of unit length the field first reaches the surface. Infinite if it never does."""
    near, far = -math.inf, math.inf
    for axis in range(3):
        last = field.shape[axis] - 1.0
        if abs(ray[axis]) > 1e-9:
            one, other = -start[axis] / ray[axis], (last - start[axis]) / ray[axis]
            near, far = max(near, min(one, other)), min(far, max(one, other))
        elif not 0 <= start[axis] <= last:
            return math.inf
    while near < far:
        z, y, x = start[0] + near * ray[0], start[1] + near * ray[1], start[2] + near * ray[2]
        cells = clearance[int(z + 0.5) // CELL, int(y + 0.5) // CELL, int(x + 0.5) // CELL]
        if cells > 1:
            near += (cells - 1) * CELL - 1.0
        elif not field[int(z + 0.5), int(y + 0.5), int(x + 0.5)] or _between(field, z, y, x) < SURFACE:
            near += _STEP
        else:
            step = _STEP / 2
            near -= step
            for _ in range(_HALVINGS):
                step /= 2
                value = _between(field, start[0] + near * ray[0], start[1] + near * ray[1], start[2] + near * ray[2])
                near += step if value < SURFACE else -step
            return near
    return math.inf


@kernel
def cast_rays(
    field: Array,
    smooth: Array,
    labels: Array,
    clearance: Array,
    crowding: Floats,
    camera: Array,
    hits: Floats,
    ids: Array,
) -> None:
    """Find where the parallel ray of each pixel (row, column) first meets a solid, and how it lies there.

    The solid is where `field` (z, y, x) exceeds `SURFACE`, and `smooth` gives its normals. By cell, `clearance` is the
    chessboard distance to the nearest cell with any of it, and `crowding` is its blurred share. The rows of `camera`
    are the steps, in voxels, of one pixel to the right, down and away, and the place of the first pixel.

    hits[DEPTH] is in pixels, or infinite. The outward normal is in `RIGHT`, `DOWN` and `AWAY`, and the crowding before
    the surface in `ENCLOSED`. `ids` gets the nearest of `labels` that is not 0.
    """
    pace = math.sqrt(camera[2, 0] ** 2 + camera[2, 1] ** 2 + camera[2, 2] ** 2)
    ray = camera[2, 0] / pace, camera[2, 1] / pace, camera[2, 2] / pace
    normal = np.empty(3)
    for row in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            z = camera[3, 0] + column * camera[0, 0] + row * camera[1, 0]
            y = camera[3, 1] + column * camera[0, 1] + row * camera[1, 1]
            x = camera[3, 2] + column * camera[0, 2] + row * camera[1, 2]
            distance = _first_hit(field, clearance, (z, y, x), ray)
            hits[DEPTH, row, column] = distance / pace
            if distance == math.inf:
                continue
            z, y, x = z + distance * ray[0], y + distance * ray[1], x + distance * ray[2]
            dz = _between(smooth, z - 0.5, y, x) - _between(smooth, z + 0.5, y, x)
            dy = _between(smooth, z, y - 0.5, x) - _between(smooth, z, y + 0.5, x)
            dx = _between(smooth, z, y, x - 0.5) - _between(smooth, z, y, x + 0.5)
            for axis in range(3):
                normal[axis] = camera[axis, 0] * dz + camera[axis, 1] * dy + camera[axis, 2] * dx
            length = math.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2) + 1e-9
            for axis in range(3):
                hits[RIGHT + axis, row, column] = normal[axis] / length
            out = 1.5 / (math.sqrt(dz**2 + dy**2 + dx**2) + 1e-9)
            hits[ENCLOSED, row, column] = _between(
                crowding,
                (z + 0.5) / CELL - 0.5 + out * dz,
                (y + 0.5) / CELL - 0.5 + out * dy,
                (x + 0.5) / CELL - 0.5 + out * dx,
            )
            nearest = math.inf
            for k in range(int(z), min(int(z) + 2, labels.shape[0])):
                for j in range(int(y), min(int(y) + 2, labels.shape[1])):
                    for i in range(int(x), min(int(x) + 2, labels.shape[2])):
                        apart = (k - z) ** 2 + (j - y) ** 2 + (i - x) ** 2
                        if labels[k, j, i] and apart < nearest:
                            nearest, ids[row, column] = apart, labels[k, j, i]
