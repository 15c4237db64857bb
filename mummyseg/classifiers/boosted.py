"""Boosted trees as lists of splits, and the compiled kernel that applies each split to many voxels at once."""

from functools import cached_property

import numpy as np

from ..arrays import Array, Bytes, Floats, Indexes
from ..binning import bin_values
from ..compiled import kernel
from ..components import IndexVector, Vector
from .base import Classifier, require, shares
from .decisions import softmax

MOST_LEAVES = 256
_BATCH = 2048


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
    def _binned(self) -> tuple[Floats, Indexes, Bytes, Bytes]:
        """All columns' distinct thresholds, where each column's start, and each split's bin and parent."""
        pairs, index = np.unique(np.column_stack([self.columns, self.thresholds]), axis=0, return_inverse=True)
        starts = np.searchsorted(pairs[:, 0], np.arange(len(self.gains) + 1))
        bins = index.ravel() - starts[self.columns]
        return pairs[:, 1].astype(np.float32), starts, bins.astype(np.uint8), self.parents.astype(np.uint8)

    def probabilities(self, columns: Floats) -> Floats:
        scores = np.zeros((self.class_count, columns.shape[1]), np.float32)
        _add_trees(columns, *self._binned, self.columns, self.split_counts, self.leaf_values, scores)
        return softmax(scores)

    def check(self, column_count: int, class_count: int) -> None:
        require(self.class_count == class_count and len(self.gains) == column_count)
        require(self.split_counts.sum() == len(self.parents) == len(self.columns) == len(self.thresholds))
        require(len(self.leaf_values) == len(self.parents) + len(self.split_counts))
        require((self.split_counts < MOST_LEAVES).all() and (self.columns < column_count).all())
        counts = self.split_counts.astype(np.int64)
        require((self.parents <= np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)).all())
        require(np.diff(self._binned[1]).max() < 256)

    def importances(self, column_count: int) -> Array:
        return shares(self.gains)


@kernel
def _add_trees(
    features: Floats,
    edges: Floats,
    edge_starts: Indexes,
    bins: Bytes,
    parents: Bytes,
    columns: Array,
    split_counts: Array,
    leaf_values: Floats,
    scores: Floats,
) -> None:
    codes = np.zeros((len(features), _BATCH), np.uint8)
    leaves = np.empty(_BATCH, np.uint8)
    for start in range(0, features.shape[1], _BATCH):
        size = min(_BATCH, features.shape[1] - start)
        padded = (size + 127) // 128 * 128  # Whole vectors are faster than a remainder.
        for column in range(len(features)):
            own_edges = edges[edge_starts[column] : edge_starts[column + 1]]
            bin_values(features[column, start : start + size], own_edges, codes[column])
        split = 0
        for tree in range(len(split_counts)):
            values = leaf_values[split + tree :]
            leaves[:] = 0
            for leaf in range(1, split_counts[tree] + 1):
                column, parent, bin_, new = columns[split], parents[split], bins[split], np.uint8(leaf)
                for i in range(padded):
                    moves = (leaves[i] == parent) & (codes[column, i] > bin_)
                    leaves[i] = max(leaves[i], new if moves else np.uint8(0))
                split += 1
            sums = scores[tree % len(scores), start:]
            for i in range(size):
                sums[i] += values[leaves[i]]
