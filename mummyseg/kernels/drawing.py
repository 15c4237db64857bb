"""Pictures of labels: a slice on a page's pixels, and a solid as a ray from each pixel meets it."""

import math

import numpy as np

from ..core.arrays import Array, Floats
from .compiled import inlined, kernel

CELL = 4
"""The side, in voxels, of the cells by which rays skip empty space."""
_SURFACE, _STEP = 127.5, 0.5

_Vector = tuple[float, float, float]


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


@kernel
def overlay(grey: Array, ids: Array, colours: Array, opacity: float, outline: int, picture: Array) -> None:
    """Fill `picture` (row, column, RGB) with the greys, tinted by `colours` (id, RGBA) where those are not clear.

    Within `outline` pixels of another id the colour is pure. An id of -1 is outside the scan.
    """
    height, width = ids.shape
    for row in range(height):
        above, below = ids[max(row - outline, 0)], ids[min(row + outline, height - 1)]
        for column in range(width):
            own, weight = ids[row, column], 0.0
            if own >= 0 and colours[own, 3]:
                weight, left, right = opacity, max(column - outline, 0), min(column + outline, width - 1)
                for other in (above[column], below[column], ids[row, left], ids[row, right]):
                    if other != own and other >= 0:
                        weight = 1.0
            for channel in range(3):
                picture[row, column, channel] = (1 - weight) * grey[row, column] + weight * colours[own, channel] + 0.5


@inlined
def _between(volume: Array, z: float, y: float, x: float) -> float:
    """By trilinear interpolation, and constant beyond the border. Unsigned indexes spare Numba's tests of them."""
    z = min(max(z, 0.0), volume.shape[0] - 1.001)
    y = min(max(y, 0.0), volume.shape[1] - 1.001)
    x = min(max(x, 0.0), volume.shape[2] - 1.001)
    k, j, i = np.uint32(z), np.uint32(y), np.uint32(x)
    k1, j1, i1 = np.uint32(k + 1), np.uint32(j + 1), np.uint32(i + 1)
    z, y, x = z - k, y - j, x - i
    front = (1 - y) * ((1 - x) * volume[k, j, i] + x * volume[k, j, i1])
    front += y * ((1 - x) * volume[k, j1, i] + x * volume[k, j1, i1])
    back = (1 - y) * ((1 - x) * volume[k1, j, i] + x * volume[k1, j, i1])
    back += y * ((1 - x) * volume[k1, j1, i] + x * volume[k1, j1, i1])
    return float((1 - z) * front + z * back)


@inlined
def _first_hit(field: Array, clearance: Array, start: _Vector, ray: _Vector) -> float:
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
        k, j, i = np.uint32(z + 0.5), np.uint32(y + 0.5), np.uint32(x + 0.5)
        cells = clearance[np.uint32(k // CELL), np.uint32(j // CELL), np.uint32(i // CELL)]
        if cells > 1:
            near += (cells - 1) * CELL - _STEP
        elif not field[k, j, i]:  # The blur reaches over two voxels from the solid.
            near += 1.5
        else:
            value = _between(field, z, y, x)
            if value >= _SURFACE:
                before = _between(field, z - _STEP * ray[0], y - _STEP * ray[1], x - _STEP * ray[2])
                return near - _STEP * min((value - _SURFACE) / max(value - before, 1e-9), 1.0)
            near += _STEP
    return math.inf


@inlined
def _nearest_label(labels: Array, z: float, y: float, x: float) -> int:
    """Of the eight voxels around a place, and not 0."""
    nearest, label = math.inf, 0
    for k in range(int(z), min(int(z) + 2, labels.shape[0])):
        for j in range(int(y), min(int(y) + 2, labels.shape[1])):
            for i in range(int(x), min(int(x) + 2, labels.shape[2])):
                apart = (k - z) ** 2 + (j - y) ** 2 + (i - x) ** 2
                if labels[k, j, i] and apart < nearest:
                    nearest, label = apart, labels[k, j, i]
    return label


@inlined
def _lighting(right: float, down: float, away: float, crowding: float) -> tuple[float, float]:
    """The share of its colour that a surface with this outward normal shows, and its shine. The lamp is above the
    viewer's left shoulder, and crevices are darker."""
    openness = min(max(1.2 - 1.25 * crowding, 0.35), 1.0)
    lit = max(-0.4 * right - 0.55 * down - 0.73 * away, 0.0)
    mirrored = max(-0.215 * right - 0.296 * down - 0.93 * away, 0.0)
    return openness * (0.3 + 0.25 * abs(away) + 0.55 * lit), 45 * openness * mirrored**32


@kernel
def cast_rays(
    body: tuple[Array, ...], camera: Array, colours: Array, is_veil: bool, depths: Floats, picture: Array
) -> None:
    """Paint a solid into `picture` (row, column, RGB), where a pixel's parallel ray meets it before `depths`.

    `body` has five arrays (z, y, x). By voxel: a field in bytes that is over half within the solid, a smoother one for
    its normals, and its labels. By cell: the chessboard distance to the nearest with any of it, and its blurred share.
    The rows of `camera` are one pixel's steps to the right, down and away, and the first pixel's place, in voxels.
    """
    field, smooth, labels, clearance, crowding = body
    pace = math.sqrt(camera[2, 0] ** 2 + camera[2, 1] ** 2 + camera[2, 2] ** 2)
    ray = camera[2, 0] / pace, camera[2, 1] / pace, camera[2, 2] / pace
    for row in range(depths.shape[0]):
        for column in range(depths.shape[1]):
            z = camera[3, 0] + column * camera[0, 0] + row * camera[1, 0]
            y = camera[3, 1] + column * camera[0, 1] + row * camera[1, 1]
            x = camera[3, 2] + column * camera[0, 2] + row * camera[1, 2]
            distance = _first_hit(field, clearance, (z, y, x), ray)
            if distance / pace >= depths[row, column]:
                continue
            depths[row, column] = distance / pace
            z, y, x = z + distance * ray[0], y + distance * ray[1], x + distance * ray[2]
            dz = _between(smooth, z - 0.5, y, x) - _between(smooth, z + 0.5, y, x)
            dy = _between(smooth, z, y - 0.5, x) - _between(smooth, z, y + 0.5, x)
            dx = _between(smooth, z, y, x - 0.5) - _between(smooth, z, y, x + 0.5)
            right = camera[0, 0] * dz + camera[0, 1] * dy + camera[0, 2] * dx
            down = camera[1, 0] * dz + camera[1, 1] * dy + camera[1, 2] * dx
            away = camera[2, 0] * dz + camera[2, 1] * dy + camera[2, 2] * dx
            length, out = (
                math.sqrt(right**2 + down**2 + away**2) + 1e-9,
                1.5 / (math.sqrt(dz**2 + dy**2 + dx**2) + 1e-9),
            )
            shift = 0.5 / CELL - 0.5
            before = _between(
                crowding, z / CELL + shift + out * dz, y / CELL + shift + out * dy, x / CELL + shift + out * dx
            )
            light, shine = _lighting(right / length, down / length, away / length, before)
            # A veil is densest where it is seen from the side, which draws its outline.
            cover, label = (
                0.13 + 0.5 * (1 - abs(away) / length) ** 2 if is_veil else 1.0,
                _nearest_label(labels, z, y, x),
            )
            for channel in range(3):
                shaded = min(light * colours[label, channel] + shine, 255.0)
                picture[row, column, channel] = (1 - cover) * picture[row, column, channel] + cover * shaded + 0.5
