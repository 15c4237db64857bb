"""Summing boosted trees, with a thread for each voxel and class."""

from numba import cuda

from ...core.arrays import Array, Floats
from ..boosted_trees import Splits
from .launch import gpu_kernel, launch


def add_trees(features: Floats, splits: Splits, scores: Floats) -> None:
    box = len(scores), 1, scores.shape[1]
    launch(_add_trees, box, features, *splits.linked, splits.columns, splits.thresholds, splits.leaf_values, scores)


@gpu_kernel
def _add_trees(
    features: Floats, roots: Array, links: Array, columns: Array, thresholds: Floats, leaves: Floats, scores: Floats
) -> None:
    i, _, index = cuda.grid(3)
    if i < scores.shape[1]:
        total = scores[index, i]
        for tree in range(index, len(roots), len(scores)):
            link = roots[tree]
            while link >= 0:
                link = links[link, int(features[columns[link], i] >= thresholds[link])]
            total += leaves[~link]
        scores[index, i] = total
