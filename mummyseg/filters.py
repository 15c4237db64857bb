"""Separable filters. Each returns only the voxels whose whole window lies in the input."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Array, Floats, Indexes
from .compiled import LANES, fma, inlined, kernel, larger, load, smaller, splat, store
from .geometry import Shape

_SUM, _MINIMUM, _MAXIMUM = range(3)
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
    return _separable(volume, taps, _SUM, step)


def minimum(volume: Array, radii: Shape) -> Floats:
    return _separable(volume, [np.ones(2 * radius + 1, np.float32) for radius in radii], _MINIMUM, 1)


def maximum(volume: Array, radii: Shape) -> Floats:
    return _separable(volume, [np.ones(2 * radius + 1, np.float32) for radius in radii], _MAXIMUM, 1)


def _separable(volume: Array, taps: Sequence[Floats], operation: int, step: int) -> Floats:
    result = np.ascontiguousarray(volume, np.float32)
    for axis, weights in enumerate(taps):
        if len(weights) == 1 and step == 1:
            continue
        shape = list(result.shape)
        length, stride = shape[axis], math.prod(shape[axis + 1 :])
        starts = np.arange(math.prod(shape[:axis])) * (length * stride)
        shape[axis] = length - len(weights) + 1
        if step > 1 and axis < 2:
            kept = np.arange(0, shape[axis], step)
            starts, shape[axis] = np.add.outer(starts, kept * stride).ravel(), len(kept)
        filtered = np.empty(shape, np.float32)
        _sweep(result.ravel(), starts, stride, weights, operation, filtered.reshape(len(starts), -1))
        result = filtered
    return result[:, :, ::step]


@kernel
def _sweep(source: Floats, starts: Indexes, stride: int, taps: Floats, operation: int, out: Floats) -> None:
    """out[row, i] combines source[starts[row] + i + tap * stride] over all taps."""
    rows, width = out.shape
    for row in range(rows):
        if width < LANES:
            for i in range(width):
                value = np.float32(0) if operation == _SUM else source[starts[row] + i]
                for tap in range(len(taps)):
                    value = _combine(operation, value, source[starts[row] + i + tap * stride], taps[tap])
                out[row, i] = value
            continue
        for run in range(0, width, LANES):
            i = min(run, width - LANES)  # The last run overlaps the one before.
            at = starts[row] + i
            lanes = splat(0) if operation == _SUM else load(source, at)
            for tap in range(len(taps)):
                lanes = _combine(operation, lanes, load(source, at + tap * stride), splat(taps[tap]))
            store(out, row * width + i, lanes)


@inlined
def _combine(operation: int, so_far: Any, value: Any, weight: Any) -> Any:
    if operation == _SUM:
        return fma(value, weight, so_far)
    return smaller(so_far, value) if operation == _MINIMUM else larger(so_far, value)
