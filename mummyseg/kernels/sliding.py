"""A weighted sum, minimum or maximum in a window that slides along one axis."""

import math
from typing import Any

import numpy as np

from ..core.arrays import Array, Floats, Indexes, packed
from .compiled import LANES, fma, inlined, kernel, larger, load, smaller, splat, store, twinned

SUM, MINIMUM, MAXIMUM = range(3)


@twinned
def filterable(volume: Array) -> Floats:
    """As `filter_axis` takes it, copied only if it must be."""
    return packed(volume, np.float32)


@twinned
def filter_axis(volume: Floats, axis: int, taps: Floats, operation: int, step: int, out: Floats | None) -> Floats:
    """Every `step`-th window that lies whole in the volume. A packed `out` can take them if `step` is 1."""
    shape = list(volume.shape)
    length, stride = shape[axis], math.prod(shape[axis + 1 :])
    starts = np.arange(math.prod(shape[:axis])) * (length * stride)
    shape[axis] = length - len(taps) + 1
    if step > 1 and axis < 2:
        kept = np.arange(0, shape[axis], step)
        starts, shape[axis] = np.add.outer(starts, kept * stride).ravel(), len(kept)
    filtered = np.empty(shape, np.float32) if out is None else out
    _filter_axis(volume.ravel(), starts, stride, taps, operation, filtered.reshape(len(starts), -1))
    return filtered[:, :, ::step] if axis == 2 and step > 1 else filtered


@kernel
def _filter_axis(source: Floats, starts: Indexes, stride: int, taps: Floats, operation: int, out: Floats) -> None:
    """out[row, i] combines source[starts[row] + i + tap * stride] over all taps."""
    rows, width = out.shape
    for row in range(rows):
        if width < LANES:
            for i in range(width):
                value = np.float32(0) if operation == SUM else source[starts[row] + i]
                for tap in range(len(taps)):
                    value = combine(operation, value, source[starts[row] + i + tap * stride], taps[tap])
                out[row, i] = value
            continue
        for run in range(0, width, LANES):
            i = min(run, width - LANES)  # The last run overlaps the one before.
            at = starts[row] + i
            lanes = splat(0) if operation == SUM else load(source, at)
            for tap in range(len(taps)):
                lanes = combine(operation, lanes, load(source, at + tap * stride), splat(taps[tap]))
            store(out, row * width + i, lanes)


@inlined
def combine(operation: int, so_far: Any, value: Any, weight: Any) -> Any:
    if operation == SUM:
        return fma(value, weight, so_far)
    return smaller(so_far, value) if operation == MINIMUM else larger(so_far, value)
