"""Finding, in the full-size labels, the specks, threads and sheets that a coarse level has voted away.

A cell is one voxel of the coarse level.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import cc3d
import numpy as np

from ..core.arrays import Array
from ..core.geometry import Shape
from ..imaging.filters import correlate, maximum, trimmed
from .surfaces import Surface

HALO = 2
# With fewer cells among the 27 around it, a cell's surface shrinks to next to nothing.
_LEAST_NEIGHBOURS = 4
_WIDEST_SPECK = 3
_CORNERS = np.vstack([np.eye(3), -np.eye(3)])
_FACES = np.array(
    [(z, y, x) if (z + y + x) % 2 == 0 else (z, x, y) for z, y, x in itertools.product((0, 3), (1, 4), (2, 5))],
    np.int32,
)


@dataclass(frozen=True)
class SmallObjects:
    """Of one class."""

    flipped: Array
    """(cell, zyx): where the coarse mask must change, to gain the threads and sheets, and to lose the specks."""
    specks: Array
    """(speck, 4): the centre along z, y and x, and the volume, in cells."""


def small_objects(fine: Array, coarse: Array, level: int, origin: Shape) -> SmallObjects:
    """`fine` is a class's mask on level 0, in whole cells from `origin` on. `coarse` is the same with `HALO` around."""
    counts: Array = fine.view(np.uint8)
    for done in range(1, level + 1):
        counts = counts.astype(np.min_scalar_type(8**done), copy=False)
        counts = counts[::2] + counts[1::2]
        counts = counts[:, ::2] + counts[:, 1::2]
        counts = counts[..., ::2] + counts[..., 1::2]
    neighbours = correlate(coarse, [np.ones(3, np.float32)] * 3)
    is_near_solid = maximum(trimmed(coarse, (1, 1, 1)) & (neighbours >= _LEAST_NEIGHBOURS), (1, 1, 1)) > 0
    is_loose = np.asarray((counts > 0) & ~is_near_solid)
    if not is_loose.any():
        return SmallObjects(np.zeros((0, 3), np.int32), np.zeros((0, 4), np.float32))
    cells, voxels = np.argwhere(is_loose), counts[is_loose]
    pieces = cc3d.connected_components(is_loose)[is_loose].astype(np.intp) - 1
    low, high = np.full((pieces.max() + 1, 3), max(counts.shape)), np.zeros((pieces.max() + 1, 3), np.intp)
    np.minimum.at(low, pieces, cells)
    np.maximum.at(high, pieces, cells)
    is_compact = (high - low).max(axis=1)[pieces] < _WIDEST_SPECK
    # Cells with too little for a thread are scattered specks, which must not merge into a solid.
    is_thin = ~is_compact & (2 * voxels.astype(np.int64) >= 2**level)
    _, numbers = np.unique(np.where(is_compact, pieces, -1 - np.arange(len(pieces)))[~is_thin], return_inverse=True)
    weights = voxels[~is_thin] / 8**level
    volumes = np.bincount(numbers, weights)
    centres = [np.bincount(numbers, weights * along) / volumes for along in (cells[~is_thin] + origin).T]
    given, thin = trimmed(coarse, (HALO,) * 3), np.zeros_like(is_loose)
    thin[is_loose] = is_thin
    wanted = given & ~is_loose
    if is_thin.any():  # With the cells that join them to a solid part.
        wanted |= thin | (is_near_solid & (counts > 0) & (maximum(np.pad(thin, 1), (1, 1, 1)) > 0))
    flipped = np.argwhere(wanted != given) + origin
    return SmallObjects(flipped.astype(np.int32), np.column_stack([*centres, volumes]).astype(np.float32))


def largest_specks(parts: Sequence[Array], count: int) -> Array:
    """At most `count` rows of these `SmallObjects.specks`, whatever their order."""
    specks = np.concatenate(parts)
    return np.asarray(specks[np.lexsort(specks.T)[::-1][:count]])


def octahedra(specks: Array) -> Surface:
    """One for each speck, in its place and of its volume."""
    radii = np.cbrt(0.75 * specks[:, 3])
    vertices = specks[:, None, :3] + radii[:, None, None] * _CORNERS
    faces = _FACES + len(_CORNERS) * np.arange(len(specks), dtype=np.int32)[:, None, None]
    return Surface(vertices.reshape(-1, 3), faces.reshape(-1, 3))
