"""Summing boosted trees, by applying each split to many voxels at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array, Bytes, Floats, Indexes
from .binning import bin_values
from .compiled import kernel, twinned

_BATCH = 2048


@dataclass(frozen=True)
class Splits:
    """The arrays of `BoostedTrees`, and the forms in which the kernels read them."""

    counts: Array
    parents: Array
    columns: Array
    thresholds: Floats
    leaf_values: Floats
    column_count: int

    @cached_property
    def binned(self) -> tuple[Floats, Indexes, Bytes, Bytes]:
        """All columns' distinct thresholds, where each column's start, and each split's bin and parent."""
        pairs, index = np.unique(np.column_stack([self.columns, self.thresholds]), axis=0, return_inverse=True)
        starts = np.searchsorted(pairs[:, 0], np.arange(self.column_count + 1))
        bins = index.ravel() - starts[self.columns]
        return pairs[:, 1].astype(np.float32), starts, bins.astype(np.uint8), self.parents.astype(np.uint8)

    @cached_property
    def linked(self) -> tuple[Array, Array]:
        """For a walk: each tree's first split, and after each split, the next for a voxel that stays and for one
        that moves. A leaf is the complement of its place in `leaf_values`."""
        roots, links, first = [], np.empty((len(self.parents), 2), np.int32), 0
        for tree, count in enumerate(self.counts.tolist()):
            ahead = [~(first + tree + leaf) for leaf in range(count + 1)]
            for split in reversed(range(first, first + count)):
                links[split] = ahead[self.parents[split]], ahead[split - first + 1]
                ahead[self.parents[split]] = split
            roots.append(ahead[0])
            first += count
        return np.array(roots, np.int32), links


@twinned
def add_trees(features: Floats, splits: Splits, scores: Floats) -> None:
    _add_trees(features, *splits.binned, splits.columns, splits.counts, splits.leaf_values, scores)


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
