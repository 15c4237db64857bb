"""Dijkstra's search on a grid, for each node's several nearest sources."""

import heapq

import numpy as np

from ..core.arrays import Array, Floats
from .compiled import inlined, kernel


@kernel
def mean_to_nearest(grey: Floats, is_source: Array, is_open: Array, count: int, toll: float) -> Floats:
    """The change of grey along the cheapest paths from the `count` nearest sources, averaged.

    A step to any of eight neighbours costs its change of grey, plus `toll` times its length. Nodes that are not open
    are never entered, and the outermost ones must be such.
    """
    width, values, may_enter = grey.shape[1], grey.ravel(), is_open.ravel()
    steps = np.array([-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1])
    tolls = toll * np.sqrt(np.array([2.0, 1, 2, 1, 1, 2, 1, 2]))
    # Each node's cheapest offers so far, one for a source.
    origins, costs = np.full((grey.size, count), -1, np.int32), np.full((grey.size, count), np.inf)
    reached, totals = np.zeros(grey.size, np.int32), np.zeros(grey.size, np.float32)
    waiting = [(0.0, np.int32(node), np.int32(node), np.float32(0)) for node in np.flatnonzero(is_source)]
    for _, node, _, _ in waiting:
        origins[node, 0], costs[node, 0] = node, 0
    while waiting:
        cost, node, source, change = heapq.heappop(waiting)
        place = _place(origins, costs, node, source)
        if origins[node, place] != source or costs[node, place] != cost:
            continue
        costs[node, place] = -1  # Settled, so no offer displaces it.
        reached[node] += 1
        totals[node] += change
        for index in range(len(steps)):
            neighbour = np.int32(node + steps[index])
            if may_enter[neighbour] and reached[neighbour] < count:
                step = np.float32(abs(values[neighbour] - values[node]))
                offer, place = cost + step + tolls[index], _place(origins, costs, neighbour, source)
                if offer < costs[neighbour, place]:
                    origins[neighbour, place], costs[neighbour, place] = source, offer
                    heapq.heappush(waiting, (offer, neighbour, source, np.float32(change + step)))
    return (totals / np.maximum(reached, 1)).astype(np.float32).reshape(grey.shape)


@inlined
def _place(origins: Array, costs: Array, node: np.int32, source: np.int32) -> int:
    """Of the source's offer to a node, or else of the dearest offer."""
    dearest = 0
    for place in range(origins.shape[1]):
        if origins[node, place] == source:
            return place
        dearest = place if costs[node, place] > costs[node, dearest] else dearest
    return dearest
