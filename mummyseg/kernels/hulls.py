"""The voxels that may be corners of a piece's convex hull, and the sizes that they decide.

Corners are rows of (piece, z, y, x), by rising piece.
"""

import math

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Shape
from .compiled import inlined, kernel


@kernel
def run_ends(runs: Array, owners: Array, count: int, shape: Shape, start: Shape) -> Array:
    """Both ends of each run, in rising order. They are runs of an array of this `shape` that lies from `start` on."""
    places = np.zeros(count + 1, np.int64)
    for run in range(len(runs)):
        places[owners[run] + 1] += 2
    for piece in range(count):
        places[piece + 1] += places[piece]
    ends, z, y, row = np.empty((2 * len(runs), 4), np.int32), 0, 0, 0
    for run in range(len(runs)):
        if runs[run, 0] > row + shape[2]:
            z, y = divmod(runs[run, 0] // (shape[2] + 1), shape[1] + 1)
            row = (z * (shape[1] + 1) + y) * (shape[2] + 1)
        for end in range(2):
            at = places[owners[run]] + end
            ends[at, 0], ends[at, 1], ends[at, 2] = owners[run], start[0] + z, start[1] + y
            ends[at, 3] = start[2] + runs[run, end] - end - row
        places[owners[run]] += 2
    return ends


@kernel
def on_outlines(corners: Array) -> Array:
    """Whether each is a corner of the hull of its piece within its slice. The rows must be in rising order.

    It is Andrew's monotone chain (1979), once for each side.
    """
    is_kept, chain, first = np.zeros(len(corners), np.bool_), np.empty(len(corners), np.int64), 0
    while first < len(corners):
        stop = first + 1
        while stop < len(corners) and corners[stop, 0] == corners[first, 0] and corners[stop, 1] == corners[first, 1]:
            stop += 1
        for side in (-1, 1):
            held = 0
            for at in range(first, stop):
                while held > 1 and side * _turn(corners, chain[held - 2], chain[held - 1], at) <= 0:
                    held -= 1
                chain[held], held = at, held + 1
            for link in range(held):
                is_kept[chain[link]] = True
        first = stop
    return is_kept


@inlined
def _turn(corners: Array, a: int, b: int, c: int) -> int:
    dy, dx = np.int64(corners[b, 2] - corners[a, 2]), np.int64(corners[b, 3] - corners[a, 3])
    turn: int = dy * (corners[c, 3] - corners[a, 3]) - dx * (corners[c, 2] - corners[a, 2])
    return turn


@kernel
def find_spans(corners: Array, centres: Array, steps: Array, axes: Array, spans: Array, lengths: Array) -> None:
    """For each piece, write how far its voxels' centres lie apart: at most, and along each of its `axes`.

    `centres` is (piece, zyx), `steps` is (world axis, zyx), and `axes` is (piece, axis, world axis).
    """
    offsets, radii, first = np.zeros((len(corners), 3)), np.zeros(len(corners)), 0
    for at in range(len(corners)):
        for world in range(3):
            for axis in range(3):
                offsets[at, world] += steps[world, axis] * (corners[at, 1 + axis] - centres[corners[at, 0], axis])
        radii[at] = math.sqrt(_dot(offsets[at], offsets[at]))
    while first < len(corners):
        piece, stop = corners[first, 0], first + 1
        while stop < len(corners) and corners[stop, 0] == piece:
            stop += 1
        for axis in range(3):
            low, high = math.inf, -math.inf
            for at in range(first, stop):
                along = _dot(offsets[at], axes[piece, axis])
                low, high = min(low, along), max(high, along)
            spans[piece, axis] = high - low
        lengths[piece], first = _diameter(offsets[first:stop], radii[first:stop]), stop


@kernel
def _diameter(offsets: Array, radii: Array) -> float:
    """Two points lie no farther apart than their radii together, which rules out nearly all pairs."""
    longest, outermost = 0.0, 0
    for at in range(len(radii)):
        outermost = at if radii[at] > radii[outermost] else outermost
    for at in range(len(radii)):
        longest = max(longest, _distance(offsets[at], offsets[outermost]))
    for one in range(len(radii)):
        for other in range(one if radii[one] + radii[outermost] > longest else 0):
            if radii[one] + radii[other] > longest:
                longest = max(longest, _distance(offsets[one], offsets[other]))
    return longest


@inlined
def _dot(one: Array, other: Array) -> float:
    return float(one[0] * other[0] + one[1] * other[1] + one[2] * other[2])


@inlined
def _distance(one: Array, other: Array) -> float:
    return math.sqrt((one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2 + (one[2] - other[2]) ** 2)
