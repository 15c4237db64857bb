"""Boosted trees as lists of splits."""

from functools import cached_property

import numpy as np

from ..core.arrays import Array, Floats
from ..core.records import IndexVector, Vector
from ..kernels.boosted_trees import Splits, add_trees
from ..kernels.decisions import softmax
from .base import Classifier, require, shares

MOST_LEAVES = 256


class BoostedTrees(Classifier):
    """The softmax of summed leaf values; tree t adds to class t % class count.

    Every voxel starts in leaf 0 of a tree. Its k-th split moves those voxels of leaf `parents[k]` whose
    column reaches the threshold into the new leaf k + 1. So leaf numbers and binned values each fit a
    byte, and one instruction serves 32 voxels.
    """

    kind: str = "boosted"
    split_counts: IndexVector
    parents: IndexVector
    columns: IndexVector
    thresholds: Vector
    leaf_values: Vector
    class_count: int
    gains: Vector

    @cached_property
    def _splits(self) -> Splits:
        return Splits(self.split_counts, self.parents, self.columns, self.thresholds, self.leaf_values, len(self.gains))

    def probabilities(self, columns: Floats) -> Floats:
        return softmax(self.scores(columns))

    def scores(self, columns: Floats) -> Floats:
        scores = np.zeros((self.class_count, columns.shape[1]), np.float32, like=columns)
        add_trees(columns, self._splits, scores)
        return scores

    def check(self, column_count: int, class_count: int) -> None:
        require(self.class_count == class_count and len(self.gains) == column_count)
        require(self.split_counts.sum() == len(self.parents) == len(self.columns) == len(self.thresholds))
        require(len(self.leaf_values) == len(self.parents) + len(self.split_counts))
        require((self.split_counts < MOST_LEAVES).all() and (self.columns < column_count).all())
        counts = self.split_counts.astype(np.int64)
        require((self.parents <= np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)).all())
        require(np.diff(self._splits.binned[1]).max() < 256)

    def importances(self, column_count: int) -> Array:
        return shares(self.gains)

    def shifted(self, shifts: Array) -> Classifier:
        """Every voxel ends in one leaf of each class's first tree."""
        by_leaf, leaf_values = np.repeat(shifts, self.split_counts[: self.class_count] + 1), self.leaf_values.copy()
        leaf_values[: len(by_leaf)] += by_leaf
        return self.replaced(leaf_values=leaf_values)
