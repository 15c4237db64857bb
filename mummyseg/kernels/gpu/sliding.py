"""Sliding windows along one axis after another."""

import functools
from collections.abc import Sequence

import cupy
import numpy as np
from numba import cuda

from ...core.arrays import Array, Floats, flattened
from ..sliding import MAXIMUM, MINIMUM, SUM, combine
from .launch import gpu_helper, gpu_kernel, launch

# Slices for each thread. With one, too few loads are under way to fill the memory's bandwidth.
_RUN = 8


def slide(volume: Array, taps: Sequence[Floats], operation: int, step: int, out: Floats | None) -> Floats:
    # The last axis is swept even by a single tap if there is no other.
    axes = [axis for axis, weights in enumerate(taps) if len(weights) > 1 or step > 1] or [2]
    for axis in axes:
        volume = _along(volume, axis, taps[axis], operation, step, out if axis == axes[-1] else None)
    return volume


def _along(volume: Array, axis: int, taps: Floats, operation: int, step: int, out: Floats | None) -> Floats:
    source, *strides = *flattened(volume), 1
    shape = list(volume.shape)
    shape[axis], stride = (shape[axis] - len(taps)) // step + 1, strides[axis]
    strides[axis] *= step
    filtered: Floats = cupy.empty(shape, np.float32) if out is None else out
    box = -(-shape[0] // _RUN), *shape[1:]
    launch(_filter_axis, box, source, *strides, stride, _lasting(taps.tobytes()), operation, filtered)
    return filtered


@functools.lru_cache(maxsize=1024)
def _lasting(taps: bytes) -> Floats:
    """Features make their taps anew for each tile. As one array, they go up once."""
    return np.frombuffer(taps, np.float32)


@gpu_kernel
def _filter_axis(
    source: Floats, dz: int, dy: int, dx: int, stride: int, taps: Floats, operation: int, out: Floats
) -> None:
    x, y, run = cuda.grid(3)
    values = cuda.local.array(_RUN, np.float32)
    if y < out.shape[1] and x < out.shape[2]:
        z = run * _RUN
        at, last = z * dz + y * dy + x * dx, out.shape[0] - 1 - z
        # Each call is compiled for its own operation.
        if operation == SUM:
            _slide(SUM, source, at, dz, last, stride, taps, values)
        elif operation == MINIMUM:
            _slide(MINIMUM, source, at, dz, last, stride, taps, values)
        else:
            _slide(MAXIMUM, source, at, dz, last, stride, taps, values)
        for k in range(_RUN):
            if k <= last:
                out[z + k, y, x] = values[k]


@gpu_helper
def _slide(
    operation: int, source: Floats, at: int, dz: int, last: int, stride: int, taps: Floats, values: Floats
) -> None:
    for k in range(_RUN):
        values[k] = 0 if operation == SUM else np.inf if operation == MINIMUM else -np.inf
    for tap in range(len(taps)):
        for k in range(_RUN):
            value = source[np.uint64(at + tap * stride + min(k, last) * dz)]
            values[k] = combine(operation, values[k], value, taps[tap])
