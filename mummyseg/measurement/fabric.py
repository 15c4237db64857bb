"""How a structure is aligned, from its mean intercept length in about 40 directions (Harrigan and Mann, 1984)."""

import itertools

import numpy as np
from scipy import spatial

from ..core.arrays import Array
from ..core.geometry import Box, as_shape

_LONGEST_STEP = 2.5
"""In a voxel's longest sides. A long step may jump over a thin part."""
_MOST_VOXELS = 12
_APART = np.cos(np.radians(16))
_FEWEST_INTERCEPTS = 100
_HIGHEST_DEGREE = 10
"""Past this, the longest intercept is lost in the error of the fit."""


def directions_for(steps: Array) -> Array:
    """(direction, zyx): short steps between voxels that spread about evenly in the world."""
    sides = np.linalg.norm(steps, axis=0)
    farthest = np.minimum(_LONGEST_STEP * sides.max() / sides, _MOST_VOXELS).astype(int)
    moves = np.array(
        [each for each in itertools.product(*(range(-most, most + 1) for most in farthest)) if each > (0, 0, 0)]
    )
    lengths, chosen = np.linalg.norm(moves @ steps.T, axis=1), list[int]()
    units = moves @ steps.T / lengths[:, None]
    for index in np.argsort((lengths / sides.max()).round(5), kind="stable"):
        if lengths[index] <= _LONGEST_STEP * sides.max() and (np.abs(units[chosen] @ units[index]) < _APART).all():
            chosen.append(index)
    return np.asarray(moves[chosen])


def count_crossings(mask: Array, region: Array, box: Box, directions: Array) -> Array:
    """(2, direction): the steps from a voxel of `box` that stay in the region, and those of them that cross the mask's
    surface. Both arrays are (z, y, x), and reach a step past the box."""
    counts = np.zeros((2, len(directions)), np.int64)
    for index, direction in enumerate(directions):
        here, there = box.slices, box.moved(as_shape(direction)).slices
        inside = region[here] & region[there]
        counts[:, index] = np.count_nonzero(inside), np.count_nonzero(inside & (mask[here] != mask[there]))
    return counts


def surface_area(crossings: Array, steps: Array) -> float:
    """Of a mask, from the second row of `count_crossings`. `steps` is (world axis, zyx)."""
    vectors = directions_for(steps) @ steps.T
    return float(2 * abs(np.linalg.det(steps)) * _weights(vectors) @ (crossings / np.linalg.norm(vectors, axis=1)))


def anisotropy(counts: Array, steps: Array) -> tuple[float, Array] | None:
    """The longest axis of the intercepts' ellipsoid over its shortest, and the longest as a unit vector in the world.

    None if the surface is too small to tell, or if intercepts along some direction have next to no end.
    """
    (pairs, crossings), vectors = counts, directions_for(steps) @ steps.T
    if not pairs.all() or crossings.mean() < _FEWEST_INTERCEPTS:
        return None
    lengths, weights = np.linalg.norm(vectors, axis=1), np.sqrt(_weights(vectors))
    units = vectors / lengths[:, None]
    # The last term takes up the short intercepts that long steps jump over.
    terms = np.column_stack([(units[:, :, None] * units[:, None, :]).reshape(-1, 9), (lengths / lengths.max()) ** 2])
    tensor = np.linalg.lstsq(terms * weights[:, None], weights * (crossings / pairs / lengths) ** 2)[0]
    values, axes = np.linalg.eigh(tensor[:9].reshape(3, 3))
    if values[0] * _HIGHEST_DEGREE**2 < values[-1]:
        return None
    longest = axes[:, 0] * np.sign(axes[np.abs(axes[:, 0]).argmax(), 0])
    return float(np.sqrt(values[-1] / values[0])), longest


def _weights(vectors: Array) -> Array:
    """The share of all directions that each stands for."""
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(
        spatial.SphericalVoronoi(np.vstack([units, -units])).calculate_areas()[: len(units)] / (2 * np.pi)
    )
