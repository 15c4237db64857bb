"""Letting a forest vote. Its arrays are those of `Forest`."""

from typing import Any

import numpy as np

from ..core.arrays import Array, Floats
from .compiled import inlined, kernel, twinned

NEVER = np.finfo(np.float32).max
_BATCH = 1024
_TREES_BETWEEN_EXITS = 4


@twinned
@kernel
def vote(
    features: Floats,
    roots: Array,
    children: Array,
    columns: Array,
    thresholds: Floats,
    values: Floats,
    early_exit: bool,
    out: Floats,
) -> None:
    """A tree at a time over a batch, and a step at a time over its voxels: the tree stays in the cache,
    and the processor overlaps the walks, with no branch to mispredict."""
    column_count, trees, classes = len(features), len(roots) - 1, len(out)
    rows = np.empty(_BATCH * column_count, np.float32)
    votes = np.empty((_BATCH, classes), np.float32)
    undecided, nodes = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint32)
    walking, leaves = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint32)
    for start in range(0, features.shape[1], _BATCH):
        size = count = min(_BATCH, features.shape[1] - start)
        for column in range(column_count):
            source = features[column, start:]
            for i in range(size):
                # Capped so that not even infinity can step beyond a leaf.
                rows[np.uint64(i * column_count + column)] = min(source[i], NEVER)
        votes[:] = 0
        for i in range(size):
            undecided[i] = i
        for tree in range(trees):
            for i in range(count):
                walking[i], nodes[i] = undecided[i], roots[tree]
            walkers = np.uint64(count)
            while walkers:
                kept = np.uint64(0)
                for i in range(walkers):
                    voxel, node = walking[i], nodes[i]
                    row = np.uint64(voxel) * np.uint64(column_count)
                    for _ in range(4):
                        node = np.uint32(children[node] + (rows[row + columns[node]] > thresholds[node]))
                    walking[kept], nodes[kept], leaves[voxel] = voxel, node, node
                    kept += np.uint64(children[node] != node)
                walkers = kept
            for i in range(count):
                voxel = undecided[i]
                for index in range(classes):
                    votes[voxel, index] += values[leaves[voxel], index]
            left = trees - 1 - tree
            if early_exit and may_exit(left, trees):
                count = _keep_undecided(votes, left, undecided, count)
        for i in range(size):
            total = np.float32(0)
            for index in range(classes):
                total += votes[i, index]
            for index in range(classes):
                out[index, start + i] = votes[i, index] / total


@kernel
def _keep_undecided(votes: Floats, trees_left: int, undecided: Array, count: int) -> int:
    kept = 0
    for i in range(count):
        voxel = undecided[i]
        best = second = np.float32(0)
        for index in range(votes.shape[1]):
            second = max(second, min(best, votes[voxel, index]))
            best = max(best, votes[voxel, index])
        undecided[kept] = voxel
        kept += int(is_undecided(best - second, trees_left))
    return kept


@inlined
def may_exit(trees_left: int, trees: int) -> bool:
    return 2 * trees_left < trees and trees_left % _TREES_BETWEEN_EXITS == 3


@inlined
def is_undecided(lead: Any, trees_left: int) -> Any:
    return lead <= trees_left + 0.01  # The spare hundredth covers rounding.
