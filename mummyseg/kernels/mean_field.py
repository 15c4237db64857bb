"""One mean-field step: each voxel hears its six neighbours, the less the more their grey values differ."""

from typing import Any

import numpy as np

from ..core.arrays import Floats
from .compiled import inlined, kernel, twinned

# The axis of each, and its place in an array that is one voxel larger all round.
NEIGHBOURS = ((0, 0, 1, 1), (0, 2, 1, 1), (1, 1, 0, 1), (1, 1, 2, 1), (2, 1, 1, 0), (2, 1, 1, 2))


@twinned
@kernel
def add_neighbours(beliefs: Floats, grey: Floats, margin: int, pair_weights: Floats, scores: Floats) -> None:
    """`beliefs` is one voxel larger than `scores` all round, and `grey` another `margin`."""
    classes, depth, height, width = scores.shape
    weights = np.empty(width, np.float32)
    for z in range(depth):
        for y in range(height):
            here = grey[z + margin + 1, y + margin + 1, margin + 1 :]
            for axis, dz, dy, dx in NEIGHBOURS:
                there, pair_weight = grey[z + margin + dz, y + margin + dy, margin + dx :], pair_weights[axis]
                for x in range(width):
                    weights[x] = weakened(pair_weight, there[x] - here[x])
                for index in range(classes):
                    neighbour, row = beliefs[index, z + dz, y + dy, dx:], scores[index, z, y]
                    for x in range(width):
                        row[x] += weights[x] * neighbour[x]


@inlined
def weakened(pair_weight: Any, step: Any) -> Any:
    return pair_weight / (np.float32(1) + step * step)
