"""Sliding windows along one axis."""

import cupy
import numpy as np
from numba import cuda

from ...arrays import Floats
from ..sweeps import SUM, combine
from .launch import gpu_kernel, launch


def sweep(volume: Floats, axis: int, taps: Floats, operation: int, step: int) -> Floats:
    shape, strides = list(volume.shape), [volume.shape[1] * volume.shape[2], volume.shape[2], 1]
    shape[axis], stride = (shape[axis] - len(taps)) // step + 1, strides[axis]
    strides[axis] *= step
    out: Floats = cupy.empty(shape, np.float32)
    launch(_sweep, shape, volume.ravel(), *strides, stride, taps, operation, out)
    return out


@gpu_kernel
def _sweep(source: Floats, dz: int, dy: int, dx: int, stride: int, taps: Floats, operation: int, out: Floats) -> None:
    x, y, z = cuda.grid(3)
    if y < out.shape[1] and x < out.shape[2]:
        at = z * dz + y * dy + x * dx
        value = np.float32(0) if operation == SUM else source[at]
        for tap in range(len(taps)):
            value = combine(operation, value, source[np.uint64(at + tap * stride)], taps[tap])
        out[z, y, x] = value
