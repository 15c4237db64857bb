"""Counting codes in a sliding window. Eight codes are counted at once, in the bytes of a 64-bit number."""

from typing import Any

import cupy
import numpy as np
from numba import cuda

from ...core.arrays import Array, Bytes, Floats
from .launch import gpu_helper, gpu_kernel, launch

_AT_ONCE = 8
_NONE, _ONE, _BYTE, _EVEN_BYTES, _TWO_BYTES = np.array([0, 1, 8, 0x00FF00FF00FF00FF, 0xFFFF], np.uint64)


def count_codes(codes: Bytes, out: Floats) -> None:
    """Running sums along z and y. Along x, each window is summed anew, so that neighbours read neighbours."""
    _, depth, _, width = out.shape
    along_z = cupy.empty((depth, *codes.shape[1:]), np.uint64)
    for first in range(0, len(out), _AT_ONCE):
        launch(_along_z, codes.shape[1:], codes, first, along_z)
        launch(_along_y_and_x, (depth, width), along_z, out[first : first + _AT_ONCE])


@gpu_kernel
def _along_z(codes: Bytes, first: int, out: Array) -> None:
    x, y, _ = cuda.grid(3)
    if y < out.shape[1] and x < out.shape[2]:
        span, counts = codes.shape[0] - out.shape[0], _NONE
        for z in range(span):
            counts += _counted_once(codes[z, y, x], first)
        for z in range(out.shape[0]):
            entering, leaving = codes[z + span, y, x], codes[z, y, x]
            counts += _counted_once(entering, first)
            out[z, y, x] = counts
            counts -= _counted_once(leaving, first)


@gpu_helper
def _counted_once(code: int, first: int) -> Any:
    place = np.int64(code) - first
    return _ONE << np.uint64(8 * place) if 0 <= place < _AT_ONCE else _NONE


@gpu_kernel
def _along_y_and_x(counts: Array, out: Floats) -> None:
    x, z, _ = cuda.grid(3)
    totals = cuda.local.array(_AT_ONCE, np.float32)
    if z < out.shape[1] and x < out.shape[3]:
        span, window = counts.shape[1] - out.shape[2], 1 + counts.shape[2] - out.shape[3]
        for kind in range(_AT_ONCE):
            totals[kind] = 0
        for y in range(-span, out.shape[2]):
            _add_row(counts[z, y + span], x, window, np.float32(1), totals)
            if y >= 0:
                for kind in range(_AT_ONCE):
                    if kind < len(out):
                        out[kind, z, y, x] = totals[kind]
                _add_row(counts[z, y], x, window, np.float32(-1), totals)


@gpu_helper
def _add_row(row: Array, x: int, window: int, sign: float, totals: Floats) -> None:
    even = odd = _NONE  # A face of the window needs two bytes for each code.
    for step in range(window):
        counts = row[np.uint64(x + step)]
        even += counts & _EVEN_BYTES
        odd += counts >> _BYTE & _EVEN_BYTES
    for kind in range(_AT_ONCE):
        count = (odd if kind % 2 else even) >> np.uint64(kind // 2 * 16) & _TWO_BYTES
        totals[kind] += sign * np.float32(np.int32(count))
