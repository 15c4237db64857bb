"""Decision trees as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, Floats
from ..core.records import IndexVector, Matrix, Vector
from ..kernels.forest import NEVER, vote
from .base import Classifier, require, shares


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
            thresholds = np.where(splits, tree.thresholds[order], NEVER)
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
        out = np.empty((self.values.shape[1], columns.shape[1]), np.float32, like=columns)
        vote(columns, self.roots, self.children, self.columns, self.thresholds, self.values, self.early_exit, out)
        return out

    def check(self, column_count: int, class_count: int) -> None:
        nodes = np.arange(len(self.children))
        require(len(nodes) == len(self.columns) == len(self.thresholds))
        require(self.values.shape == (len(nodes), class_count))
        require(len(self.roots) > 1 and self.roots[0] == 0 and self.roots[-1] == len(nodes))
        sizes = np.diff(self.roots.tolist())
        require((sizes > 0).all() and self.columns.max() < column_count == len(self.gains))
        leaves = (self.children == nodes) & (self.thresholds == NEVER)
        require((leaves | (self.children > nodes) & (self.children < np.repeat(self.roots[1:], sizes) - 1)).all())

    def importances(self, column_count: int) -> Array:
        return shares(self.gains)

    def shifted(self, shifts: Array) -> Classifier:
        """No vote grows past 1, which the early exit counts on."""
        return self.replaced(values=self.values * np.exp(shifts - shifts.max()))
