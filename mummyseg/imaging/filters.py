"""Separable filters. Each returns only the voxels whose whole window lies in the input."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array, Floats
from ..core.geometry import Shape
from ..kernels.sliding import MAXIMUM, MINIMUM, SUM, filter_axis, filterable

_GAUSSIAN_REACH = 3.0


def gaussian_radius(sigma: float) -> int:
    return int(_GAUSSIAN_REACH * sigma + 0.5)


def gaussian_taps(sigma: float) -> Floats:
    radius = gaussian_radius(sigma)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2) if radius else np.ones(1)
    return np.asarray(taps / taps.sum(), np.float32)


def trimmed(volume: Array, margin: Sequence[int]) -> Array:
    return volume[tuple(slice(width, side - width) for width, side in zip(margin, volume.shape, strict=True))]


def correlate(volume: Array, taps: Sequence[Floats], step: int = 1) -> Floats:
    """Weigh each axis with its own taps, keeping every `step`-th voxel."""
    return _separable(volume, taps, SUM, step)


def minimum(volume: Array, radii: Shape, out: Floats | None = None) -> Floats:
    return _separable(volume, [np.ones(2 * radius + 1, np.float32) for radius in radii], MINIMUM, 1, out)


def maximum(volume: Array, radii: Shape, out: Floats | None = None) -> Floats:
    return _separable(volume, [np.ones(2 * radius + 1, np.float32) for radius in radii], MAXIMUM, 1, out)


def _separable(volume: Array, taps: Sequence[Floats], operation: int, step: int, out: Floats | None = None) -> Floats:
    # The last axis is swept even by a single tap if that fills `out`.
    axes = [axis for axis, weights in enumerate(taps) if len(weights) > 1 or step > 1] or [2] * (out is not None)
    result = filterable(volume)
    for axis in axes:
        result = filter_axis(result, axis, taps[axis], operation, step, out if axis == axes[-1] else None)
    return result
