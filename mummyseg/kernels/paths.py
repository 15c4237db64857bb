"""Dijkstra's search on a grid, for each node's several nearest sources."""

import heapq

import numpy as np

from ..core.arrays import Array, Floats
from .compiled import kernel


@kernel
def mean_to_nearest(grey: Floats, is_source: Array, is_open: Array, count: int, toll: float) -> Floats:
    """The change of grey along the cheapest paths from the `count` nearest sources, averaged.

    A step to any of eight neighbours costs its change of grey, plus `toll` times its length. Nodes that are not open
    are never entered, and the outermost ones must be such.
    """
    width, values, may_enter = grey.shape[1], grey.ravel(), is_open.ravel()
    steps = np.array([-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1])
    tolls = toll * np.sqrt(np.array([2.0, 1, 2, 1, 1, 2, 1, 2]))
    # Each node's cheapest offers so far, in rising order and one for a source. The first `settled` are final.
    costs, changes = np.empty((grey.size, count)), np.empty((grey.size, count), np.float32)
    origins = np.empty((grey.size, count), np.int32)
    held, settled = np.zeros(grey.size, np.int32), np.zeros(grey.size, np.int32)
    to_beat = np.where(may_enter, np.inf, 0.0)
    waiting = [(0.0, node) for node in np.flatnonzero(is_source)]
    for _, node in waiting:
        costs[node, 0], changes[node, 0], origins[node, 0], held[node] = 0, 0, node, 1
    while waiting:
        cheapest, node = heapq.heappop(waiting)
        first = stop = settled[node]
        if first == held[node] or costs[node, first] != cheapest:
            continue
        # No later offer can undercut those within a toll of the cheapest, so they all go on together.
        while stop < held[node] and costs[node, stop] <= cheapest + toll:
            stop += 1
        settled[node] = stop
        if stop < held[node]:
            heapq.heappush(waiting, (costs[node, stop], node))
        for index in range(len(steps)):
            other = node + steps[index]
            step = np.float32(abs(values[other] - values[node]))
            for own in range(first, stop):
                offer, source = costs[node, own] + step + tolls[index], origins[node, own]
                if offer >= to_beat[other]:
                    break
                place = 0
                while place < held[other] and origins[other, place] != source:
                    place += 1
                if place == held[other]:
                    held[other] = min(place + 1, count)
                    place = held[other] - 1
                elif costs[other, place] <= offer:
                    continue
                while place and costs[other, place - 1] > offer:
                    costs[other, place], changes[other, place] = costs[other, place - 1], changes[other, place - 1]
                    origins[other, place] = origins[other, place - 1]
                    place -= 1
                costs[other, place], origins[other, place] = offer, source
                changes[other, place] = changes[node, own] + step
                if held[other] == count:
                    to_beat[other] = costs[other, count - 1]
                if place == settled[other]:
                    heapq.heappush(waiting, (offer, other))
    means = np.zeros(grey.size, np.float32)
    for at in range(grey.size):
        for place in range(held[at]):
            means[at] += changes[at, place]
        means[at] /= max(held[at], 1)
    return means.reshape(grey.shape)
