"""Decision trees as flat arrays, and the compiled walker that lets a forest of them vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array, Floats
from ..compiled import kernel
from ..components import IndexVector, Matrix, Vector
from .base import Classifier, require, shares

_NEVER = np.finfo(np.float32).max
_BATCH = 1024
_TREES_BETWEEN_EXITS = 4


@dataclass(frozen=True)
class Tree:
    """A tree as libraries keep it: node 0 is the root, and a leaf's children are negative."""

    left: Array
    right: Array
    columns: Array
    thresholds: Floats
    """A voxel goes right when its value is greater."""
    values: Array
    """(node, class)"""

    def breadth_first(self) -> Array:
        """The nodes in an order that puts each right child just after its sibling."""
        levels = [np.zeros(1, np.int64)]
        while len(splits := levels[-1][self.left[levels[-1]] >= 0]):
            levels.append(np.column_stack([self.left[splits], self.right[splits]]).ravel())
        return np.concatenate(levels)


class Forest(Classifier):
    """The mean of the trees' class shares.

    The nodes of all trees lie end to end. A leaf is its own left child, and sends no voxel right.
    """

    kind: str = "forest"
    roots: IndexVector
    children: IndexVector
    columns: IndexVector
    thresholds: Vector
    values: Matrix
    gains: Vector
    early_exit: bool
    """Stop once the trees still to vote could not change the winner. Shares are then of those that did."""

    @classmethod
    def of(cls, trees: Sequence[Tree], gains: Array, early_exit: bool) -> Self:
        roots, parts = [0], []
        for tree in trees:
            order = tree.breadth_first()
            splits = tree.left[order] >= 0
            children = np.where(splits, 2 * np.cumsum(splits) - 1, np.arange(len(order))) + roots[-1]
            thresholds = np.where(splits, tree.thresholds[order], _NEVER)
            parts.append((children, tree.columns[order] * splits, thresholds, tree.values[order] * ~splits[:, None]))
            roots.append(roots[-1] + len(order))
        children, columns, thresholds, values = map(np.concatenate, zip(*parts, strict=True))
        return cls(
            roots=np.array(roots),
            children=children,
            columns=columns,
            thresholds=thresholds,
            values=values,
            gains=gains,
            early_exit=early_exit,
        )

    def probabilities(self, columns: Floats) -> Floats:
        out = np.empty((self.values.shape[1], columns.shape[1]), np.float32)
        _vote(
            columns,
            self.roots,
            self.children,
            self.columns,
            self.thresholds,
            self.values,
            self.early_exit,
            out,
        )
        return out

    def check(self, column_count: int, class_count: int) -> None:
        nodes = np.arange(len(self.children))
        require(len(nodes) == len(self.columns) == len(self.thresholds))
        require(self.values.shape == (len(nodes), class_count))
        require(len(self.roots) > 1 and self.roots[0] == 0 and self.roots[-1] == len(nodes))
        sizes = np.diff(self.roots.tolist())
        require((sizes > 0).all() and self.columns.max() < column_count == len(self.gains))
        leaves = (self.children == nodes) & (self.thresholds == _NEVER)
        require((leaves | (self.children > nodes) & (self.children < np.repeat(self.roots[1:], sizes) - 1)).all())

    def importances(self, column_count: int) -> Array:
        return shares(self.gains)


@kernel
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
                rows[np.uint64(i * column_count + column)] = min(source[i], _NEVER)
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
            if early_exit and 2 * left < trees and left % _TREES_BETWEEN_EXITS == 3:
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
        kept += int(best - second <= trees_left + 0.01)  # The spare hundredth covers rounding.
    return kept
