"""Joining fragments into objects, the strongest bonds first."""

import numpy as np

from ..core.arrays import Array
from ..kernels.fragments import AREA, RIM, RIM_ENCLOSURE, SHUT
from ..kernels.runs import number_linked
from .graph import Graph

_ENCLOSURE_WEIGHT = 8.0
_LEAST_SHARE = 0.01
_WEAKEST_BOND = -5.5
_BOND_STEP = 0.2
_SMALLEST_PART = 30


class Regions:
    """Sets of fragments, with their contacts. Each fragment starts as one."""

    def __init__(self, graph: Graph) -> None:
        """The graph's keys must rise."""
        self.of_fragment = np.arange(len(graph.keys))
        self._voxels, self._surfaces = graph.voxels, graph.surfaces
        self._pairs, self._sums = np.searchsorted(graph.keys, graph.pairs), graph.sums
        self._join(np.zeros((0, 2), np.int64))

    def join_strong(self, seeds: Array) -> None:
        """Until only joints are left. No region gets two of the fragments in `seeds`."""
        self._grow(seeds, _WEAKEST_BOND, np.ones(len(self.of_fragment), bool))

    def join_to_seeds(self, seeds: Array, kept: Array) -> None:
        """Give each region that is connected to a seed to one of those, or to one of the `kept` fragments."""
        pieces = (number_linked(len(self._voxels), self._pairs) - 1)[self.of_fragment]
        self._grow(np.concatenate([seeds, kept]), -np.inf, np.isin(pieces, pieces[seeds]))

    def _grow(self, seeds: Array, weakest: float, may_join: Array) -> None:
        """In each round, every region without a seed joins its best neighbour, if their bond reaches the level."""
        level = np.inf
        while True:
            is_free = np.zeros(len(self._voxels), bool)
            is_free[self.of_fragment[may_join]] = True
            is_free[self.of_fragment[seeds]] = False
            bonds = self._bonds(weakest)
            is_open = is_free[self._pairs].any(axis=1) & (bonds >= weakest)
            if not is_open.any():
                return
            level = min(level, np.floor(bonds[is_open].max() / _BOND_STEP) * _BOND_STEP - 1e-9)
            due = np.flatnonzero(is_open & (bonds >= level))
            pairs = self._pairs[due[np.argsort(-bonds[due], kind="stable")]]
            choosers, firsts = np.unique(pairs, return_index=True)
            self._join(pairs[firsts[is_free[choosers]] // 2])

    def _bonds(self, weakest: float) -> Array:
        """The logarithm of each contact's share of the smaller surface, less a toll for a rim that lies in a crease."""
        shares = self._sums[:, AREA] / self._surfaces[self._pairs].min(axis=1)
        enclosures = (self._sums[:, RIM_ENCLOSURE] / SHUT + 0.3 * 60) / (self._sums[:, RIM] + 60)
        bonds = np.log(shares + _LEAST_SHARE) - _ENCLOSURE_WEIGHT * enclosures
        is_speck = self._voxels[self._pairs].min(axis=1) < _SMALLEST_PART
        return np.where(is_speck, np.maximum(bonds, weakest + 1e-3 * shares), bonds)

    def _join(self, links: Array) -> None:
        groups = number_linked(len(self._voxels), links) - 1
        count, pairs = groups.max(initial=0) + 1, groups[self._pairs]
        is_inner = pairs[:, 0] == pairs[:, 1]
        hidden = totals(pairs[is_inner, 0], self._sums[is_inner, AREA], count)
        self._voxels, self._surfaces = totals(groups, self._voxels, count), totals(groups, self._surfaces, count)
        self._surfaces -= 2 * hidden
        pairs, sums = pairs[~is_inner], self._sums[~is_inner]
        codes, places = np.unique(np.minimum(*pairs.T) * count + np.maximum(*pairs.T), return_inverse=True)
        self._pairs = np.column_stack(np.divmod(codes, count))
        self._sums = np.column_stack([totals(places, column, len(codes)) for column in sums.T])
        self.of_fragment = groups[self.of_fragment]


def totals(groups: Array, values: Array, count: int) -> Array:
    """Each group's sum of whole numbers."""
    return np.bincount(groups, values, count).astype(np.int64)
