"""Counting codes in a sliding window."""

import cupy
import numpy as np
from numba import cuda

from ...arrays import Array, Bytes, Floats
from .launch import gpu_kernel, launch

# More at a time would take more memory than a tile sets aside.
_CODES_AT_ONCE = 8


def count_codes(codes: Bytes, out: Floats) -> None:
    """Running sums along z and y. Along x, each window is summed anew, so that neighbours read neighbours."""
    for first in range(0, len(out), _CODES_AT_ONCE):
        part = out[first : first + _CODES_AT_ONCE]
        kinds, depth, height, _ = part.shape
        along_z = cupy.empty((kinds, depth, *codes.shape[1:]), np.uint8)
        launch(_along_z, (kinds, *codes.shape[1:]), codes, first, along_z)
        along_zy = cupy.empty((kinds, depth, height, codes.shape[2]), np.uint16)
        launch(_along_y, (kinds, depth, codes.shape[2]), along_z, along_zy)
        launch(_along_x, part.shape[1:], along_zy, part)


@gpu_kernel
def _along_z(codes: Bytes, first: int, out: Bytes) -> None:
    x, y, kind = cuda.grid(3)
    if y < out.shape[2] and x < out.shape[3]:
        span, count = codes.shape[0] - out.shape[1], 0
        for z in range(-span, out.shape[1]):
            count += int(codes[z + span, y, x] == first + kind)
            if z >= 0:
                out[kind, z, y, x] = count
                count -= int(codes[z, y, x] == first + kind)


@gpu_kernel
def _along_y(counts: Bytes, out: Array) -> None:
    x, z, kind = cuda.grid(3)
    if z < out.shape[1] and x < out.shape[3]:
        span, count = counts.shape[2] - out.shape[2], 0
        for y in range(-span, out.shape[2]):
            count += int(counts[kind, z, y + span, x])
            if y >= 0:
                out[kind, z, y, x] = count
                count -= int(counts[kind, z, y, x])


@gpu_kernel
def _along_x(counts: Array, out: Floats) -> None:
    x, y, z = cuda.grid(3)
    if y < out.shape[2] and x < out.shape[3]:
        for kind in range(out.shape[0]):
            count = np.float32(0)
            for at in range(x, x + 1 + counts.shape[3] - out.shape[3]):
                count += np.float32(counts[kind, z, y, np.uint64(at)])
            out[kind, z, y, x] = count
