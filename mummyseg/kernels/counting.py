"""Counting codes in a sliding window, at a cost that does not depend on the window's size."""

import numpy as np

from ..core.arrays import Array, Bytes, Floats
from .compiled import LANES, inlined, kernel, load, running_sum, splat, store, twinned

# A window's side then fits 8 bits, its face 16, and its volume a float32 exactly.
LARGEST_RADIUS = 127


@twinned
@kernel
def count_codes(codes: Bytes, out: Floats) -> None:
    """out[code, z, y, x] counts `code` in the window that starts at codes[z, y, x].

    The window is as much larger than one voxel as `codes` is larger than `out`. Three running
    sums, along z, y and x, each add what enters and take away what leaves.
    """
    kinds, depth, height, width = out.shape
    span_z, span_y, span_x = codes.shape[0] - depth, codes.shape[1] - height, codes.shape[2] - width
    padded_height, padded_width = codes.shape[1:]
    along_z = np.zeros((padded_height, kinds * padded_width), np.uint8)
    along_zy = np.empty(kinds * padded_width, np.uint16)
    sums = np.zeros(kinds * padded_width + LANES, np.float32)
    for z in range(-span_z, depth):
        _tally(codes[z + span_z], along_z, 1)
        if z < 0:
            continue
        along_zy[:] = 0
        for y in range(-span_y, height):
            entering = along_z[y + span_y]
            for i in range(len(along_zy)):
                along_zy[i] += entering[i]
            if y < 0:
                continue
            _slide(along_zy, span_x + 1, sums)
            for code in range(kinds):
                source, target = sums[code * padded_width + span_x :], out[code, z, y]
                for x in range(width):
                    target[x] = source[x]
            leaving = along_z[y]
            for i in range(len(along_zy)):
                along_zy[i] -= leaving[i]
        _tally(codes[z], along_z, -1)


@inlined
def _tally(plane: Bytes, counts: Bytes, change: int) -> None:
    height, width = plane.shape
    for y in range(height):
        for x in range(width):
            counts[y, np.uint64(plane[y, x] * width + x)] += change


@inlined
def _slide(counts: Array, window: int, sums: Floats) -> None:
    """Sum the window that ends at each place. It runs on from one code's row into the next, harmlessly."""
    for i in range(window):
        sums[i] = counts[i]
    entering, changes = counts[window:], sums[window:]
    for i in range(len(entering)):
        changes[i] = np.float32(entering[i]) - np.float32(counts[i])
    sums[len(counts) :] = 0
    lanes = splat(0)
    for i in range(0, len(counts), LANES):
        lanes = running_sum(load(sums, i), lanes)
        store(sums, i, lanes)
