"""Letting a forest vote, with a thread for each voxel."""

from typing import Any

import numpy as np
from numba import cuda

from ...core.arrays import Array, Floats
from ..forest import NEVER, is_undecided, may_exit
from .launch import gpu_kernel, launch


def vote(features: Floats, *forest_and_out: Any) -> None:
    launch(_vote, features.shape[1:], features, *forest_and_out)


@gpu_kernel
def _vote(
    features: Floats,
    roots: Array,
    children: Array,
    columns: Array,
    thresholds: Floats,
    values: Floats,
    early_exit: bool,
    out: Floats,
) -> None:
    i, trees = cuda.grid(1), len(roots) - 1
    if i >= out.shape[1]:
        return
    for index in range(len(out)):
        out[index, i] = 0
    for tree in range(trees):
        node = roots[tree]
        while children[node] != node:
            node = np.uint32(children[node] + (min(features[columns[node], i], NEVER) > thresholds[node]))
        best = second = np.float32(0)
        for index in range(len(out)):
            votes = out[index, i] + values[node, index]
            out[index, i], best, second = votes, max(best, votes), max(second, min(best, votes))
        left = trees - 1 - tree
        if early_exit and may_exit(left, trees) and not is_undecided(best - second, left):
            break
    total = np.float32(0)
    for index in range(len(out)):
        total += out[index, i]
    for index in range(len(out)):
        out[index, i] /= total
