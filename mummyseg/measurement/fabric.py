"""How a structure is aligned, from its mean intercept length in 13 directions (Harrigan and Mann, 1984)."""

import itertools

import numpy as np
from scipy import spatial

from ..core.arrays import Array
from ..core.geometry import Box, as_shape

_LONGEST_STEP = 4
_FEWEST_INTERCEPTS = 100
_HIGHEST_DEGREE = 10
"""Past this, the longest intercept is lost in the error of the fit."""


def directions_for(steps: Array) -> Array:
    """(direction, zyx), in voxels. They skip some along short sides, so that they spread evenly in the world."""
    sides = np.linalg.norm(steps, axis=0)
    neighbours = np.array([each for each in itertools.product((-1, 0, 1), repeat=3) if each > (0, 0, 0)])
    return np.asarray(neighbours * np.minimum(np.rint(sides.max() / sides), _LONGEST_STEP), int)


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
    products = (units[:, :, None] * units[:, None, :]).reshape(-1, 9)
    tensor = np.linalg.lstsq(products * weights[:, None], weights * (crossings / pairs / lengths) ** 2)[0]
    values, axes = np.linalg.eigh(tensor.reshape(3, 3))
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
