"""Each voxel's nearest voxel outside a mask, within a short reach, on a grid that may be sheared.

It takes one pass for each axis. A voxel's word holds the squared distance in its upper bits, and below that which
move it took in each pass. So one minimum of integers finds both, in vectors, and breaks ties alike in any block.
"""

import numpy as np

from ..core.arrays import Array
from .compiled import inlined, kernel

MOVE_BITS = 6
DISTANCE_SHIFT = 3 * MOVE_BITS
FAR = 2**13 - 1
"""The squared distance of all that is out of reach. The sum of two still fits a word."""
_MOVES_BETWEEN_CHECKS = 4


@kernel
def take_nearer(words: Array, moves: Array, costs: Array, out: Array) -> None:
    """One pass over (z, y, x) uint32 words. `moves` is (move, zyx), by rising `costs`, and starts with no move."""
    depth, height, width = words.shape
    for z in range(depth):
        for y in range(height):
            row, own, worst = out[z, y], words[z, y], np.uint32(0)
            for x in range(width):
                row[x] = own[x]
            for move in range(1, len(moves)):
                if move % _MOVES_BETWEEN_CHECKS == 1:
                    worst = _largest(row)
                if costs[move] >= worst:
                    break
                at_z, at_y, shift = z + moves[move, 0], y + moves[move, 1], moves[move, 2]
                if 0 <= at_z < depth and 0 <= at_y < height:
                    cost, first, source = costs[move], np.uint64(max(-shift, 0)), np.uint64(max(shift, 0))
                    other = words[at_z, at_y]
                    for step in range(np.uint64(max(width - abs(shift), 0))):
                        row[first + step] = min(row[first + step], np.uint32(other[source + step] + cost))


@inlined
def _largest(row: Array) -> np.uint32:
    largest = np.uint32(0)
    for x in range(len(row)):
        largest = max(largest, row[x])
    return largest


@inlined
def nearest_of(word: int, moves: Array, axis: int) -> int:
    """How far the nearest voxel lies along an axis. `moves` is (pass, move, zyx)."""
    last = 2**MOVE_BITS - 1
    return int(
        moves[0, word & last, axis]
        + moves[1, word >> MOVE_BITS & last, axis]
        + moves[2, word >> 2 * MOVE_BITS & last, axis]
    )
