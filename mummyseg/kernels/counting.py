"""Counting codes in a sliding window, at a cost that hardly depends on the window's size."""

import numpy as np

from ..core.arrays import Array, Bytes, Floats
from .compiled import inlined, kernel, twinned

# A window's side then fits 8 bits, its face 16, and its volume a float32 exactly.
LARGEST_RADIUS = 127


@twinned
@kernel
def count_codes(codes: Bytes, out: Floats) -> None:
    """out[code, z, y, x] counts `code` in the window that starts at codes[z, y, x].

    The window is as much larger than one voxel as `codes` is larger than `out`. Along z and y, running sums add
    what enters and take away what leaves. Along x they would not vectorise, so sums double in length there.
    """
    kinds, depth, height, width = out.shape
    span_z, span_y, span_x = codes.shape[0] - depth, codes.shape[1] - height, codes.shape[2] - width
    pitch, planes = codes.shape[2], codes.reshape(len(codes), -1)
    along_z, along_zx = np.empty(planes.shape[1], np.uint8), np.empty((3, planes.shape[1]), np.uint16)
    total = np.empty(width, np.int32)
    for code in range(kinds):
        along_z[:] = 0
        for z in range(-span_z, depth):
            _tally(planes[z + span_z], np.uint8(code), np.uint8(1), along_z)
            if z < 0:
                continue
            rows = _window_sums(along_z, span_x + 1, along_zx)
            total[:] = 0
            for y in range(span_y):
                entering = rows[y * pitch :]
                for x in range(width):
                    total[x] += entering[x]
            for y in range(height):
                entering, leaving, target = rows[(y + span_y) * pitch :], rows[y * pitch :], out[code, z, y]
                for x in range(width):
                    count = np.int32(total[x] + entering[x])
                    target[x], total[x] = count, count - leaving[x]
            _tally(planes[z], np.uint8(code), np.uint8(255), along_z)


@inlined
def _tally(plane: Bytes, code: np.uint8, change: np.uint8, counts: Bytes) -> None:
    """A change of 255 takes one away."""
    for i in range(len(plane)):
        counts[i] += change if plane[i] == code else np.uint8(0)


@inlined
def _window_sums(counts: Bytes, window: int, room: Array) -> Array:
    """Of the window that starts at each place. It runs on from one row into the next, harmlessly."""
    singles, doublings = room[2], 0
    for i in range(len(counts)):
        singles[i] = counts[i]
    while window >> (doublings + 1):
        doublings += 1
    sums = singles
    for bit in range(doublings - 1, -1, -1):
        half, length = window >> (bit + 1), window >> bit
        doubled, second, last = room[bit % 2], sums[half:], singles[length - 1 :]
        odd = np.uint16(length % 2 * 0xFFFF)
        for i in range(len(counts) - length + 1):
            doubled[i] = sums[i] + second[i] + (last[i] & odd)
        sums = doubled
    summed: Array = sums
    return summed
