"""Turning values into bin numbers."""

import cupy
import numpy as np
from numba import cuda

from ...core.arrays import Bytes, Floats, flattened
from .launch import gpu_kernel, launch


def binned(values: Floats, edges: Floats) -> Bytes:
    codes: Bytes = cupy.empty(values.shape, np.uint8)
    launch(_bin, codes.shape, *flattened(values), edges, codes)
    return codes


@gpu_kernel
def _bin(values: Floats, dz: int, dy: int, edges: Floats, codes: Bytes) -> None:
    x, y, z = cuda.grid(3)
    if y < codes.shape[1] and x < codes.shape[2]:
        value, count = values[np.uint64(z * dz + y * dy + x)], 0
        for edge in edges:
            count += int(value >= edge)
        codes[z, y, x] = count
