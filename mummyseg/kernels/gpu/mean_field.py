"""One mean-field step."""

from numba import cuda

from ...core.arrays import Floats
from ..mean_field import NEIGHBOURS, weakened
from .launch import gpu_kernel, launch


def add_neighbours(beliefs: Floats, grey: Floats, margin: int, pair_weights: Floats, scores: Floats) -> None:
    launch(_add_neighbours, scores.shape[1:], beliefs, grey, margin, pair_weights, scores)


@gpu_kernel
def _add_neighbours(beliefs: Floats, grey: Floats, margin: int, pair_weights: Floats, scores: Floats) -> None:
    x, y, z = cuda.grid(3)
    if y < scores.shape[2] and x < scores.shape[3]:
        here = grey[z + margin + 1, y + margin + 1, x + margin + 1]
        for axis, dz, dy, dx in NEIGHBOURS:
            weight = weakened(pair_weights[axis], grey[z + margin + dz, y + margin + dy, x + margin + dx] - here)
            for index in range(len(scores)):
                scores[index, z, y, x] += weight * beliefs[index, z + dz, y + dy, x + dx]
