"""A piece's length, its principal axes, and its extents along those."""

import numpy as np

from ..core.arrays import Array
from ..kernels.hulls import find_spans, on_outlines
from ..kernels.piece_sums import CENTRE, MOMENTS, VOXELS

LENGTH, EXTENTS, AXES = 0, slice(1, 4), slice(4, 13)


def fewer_corners(corners: Array) -> Array:
    """A corner of a hull is also one of its cuts along all three axes. Rows are (piece, z, y, x)."""
    for _ in range(3):
        corners = np.ascontiguousarray(corners[:, [0, 2, 3, 1]])
        corners = corners[np.lexsort(corners.T[::-1])]
        corners = corners[on_outlines(corners)]
    return corners


def shapes_of(sums: Array, corners: Array, steps: Array) -> Array:
    """(piece, column), in the units of `steps` (world axis, zyx). Each piece must have voxels.

    The axes are those of its inertia, from the longest on. Sizes are between voxels' centres, plus one voxel.
    """
    voxels = sums[:, VOXELS, None]
    centres = sums[:, CENTRE:MOMENTS] / voxels
    spread = (sums[:, MOMENTS:] / voxels)[:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]] - centres[:, None] * centres[..., None]
    # Rounded, so that where axes tie, the piece's place in the scan does not decide.
    spread = steps @ (spread.round(6) + np.eye(3) / 12) @ steps.T
    axes = np.linalg.eigh(spread)[1].mT[:, ::-1]
    axes = np.ascontiguousarray(axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(2)[..., None], 2)))
    spans, lengths = np.zeros((len(sums), 3)), np.zeros(len(sums))
    find_spans(corners, np.ascontiguousarray(centres), np.ascontiguousarray(steps), axes, spans, lengths)
    voxel = np.linalg.norm(axes @ steps, axis=2)
    extents = spans + voxel
    return np.column_stack([np.maximum(lengths + voxel[:, 0], extents.max(axis=1)), extents, axes.reshape(-1, 9) + 0])
