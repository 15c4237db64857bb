"""The minimum cut of a grid, by the maximum flow of Boykov and Kolmogorov (2004).

A node has a link for each direction, and `link ^ 1` is the opposite one. A tree grows from the source and another from
the sink. Where they meet, flow is sent, and the nodes that this cuts off look for new parents.
"""

import numpy as np

from ..core.arrays import Array, Floats
from .compiled import inlined, kernel

# Whole numbers keep the flow exact.
_UNITS = 64
SOURCE, _FREE, _SINK = 1, 0, -1
# In place of the link to a parent.
_ROOT, _ORPHAN = -1, -2
_FAR = 2**30


@kernel
def grid_graph(
    gains: Floats, weights: Floats, is_free: Array, places: Array, strides: Array
) -> tuple[Array, Array, Array]:
    """Of a flattened grid's free nodes, which lie at `places`: by (node, link), the neighbour or -1, and the capacity;
    and by node, the capacity from the source, which is negative for one to the sink.

    `weights` is (axis, node), to the next node along each axis, and 0 where there is none. A node that is not free
    pulls its neighbours to the side of its gain.
    """
    numbers, shape = np.empty(len(gains), np.int32), (len(places), 2 * len(strides))
    for node, place in enumerate(places):
        numbers[place] = node
    neighbours, capacities, pulls = np.empty(shape, np.int32), np.empty(shape, np.int32), np.empty(shape[0], np.int32)
    for node, place in enumerate(places):
        pull = gains[place]
        for link in range(neighbours.shape[1]):
            other = place - strides[link >> 1] if link & 1 else place + strides[link >> 1]
            weight = weights[link >> 1, min(place, other)] if other >= 0 else np.float32(0)
            neighbours[node, link] = -1
            if not weight:
                continue
            if is_free[other]:
                neighbours[node, link], capacities[node, link] = numbers[other], np.rint(_UNITS * weight)
            else:
                pull += weight if gains[other] > 0 else -weight
        pulls[node] = np.rint(_UNITS * pull)
    return neighbours, capacities, pulls


@kernel
def final_trees(neighbours: Array, capacities: Array, pulls: Array) -> Array:
    """Each node's tree. That of `SOURCE` is the least that a minimum cut leaves with it. The graph is used up."""
    count, links = neighbours.shape
    trees, parents = np.empty(count, np.int8), np.empty(count, np.int8)
    # A node's distance from its root, and when that was last known to hold.
    depths, times, now = np.empty(count, np.int32), np.empty(count, np.int32), 0
    # A ring of the nodes from which a tree may yet grow.
    active, is_active, head, tail = np.empty(count + 1, np.int32), np.empty(count, np.int8), 0, count
    orphans = np.empty(count, np.int32)
    for node in range(count):
        trees[node], parents[node], depths[node], times[node] = np.sign(pulls[node]), _ROOT, 1, now
        active[node], is_active[node] = node, True
    while head != tail:
        node, bridge = int(active[head]), -1
        for link in range(links if trees[node] else 0):
            other = neighbours[node, link]
            if other < 0 or trees[other] == trees[node] or not _spare(capacities, trees[node], node, link, other):
                continue
            if trees[other]:
                bridge = link
                break
            trees[other], parents[other] = trees[node], link ^ 1
            depths[other], times[other] = depths[node] + 1, times[node]
            tail = _activate(active, is_active, tail, other)
        if bridge < 0:
            is_active[node], head = False, head + 1 if head < count else 0
            continue
        if trees[node] == _SINK:
            node, bridge = neighbours[node, bridge], bridge ^ 1
        waiting = _send(neighbours, capacities, pulls, parents, node, bridge, orphans)
        now += 1
        while waiting:
            waiting -= 1
            node = orphans[waiting]
            tree, nearest = trees[node], _FAR
            for link in range(links):
                other = neighbours[node, link]
                if other >= 0 and trees[other] == tree and _spare(capacities, tree, other, link ^ 1, node):
                    depth = _depth(neighbours, parents, depths, times, now, other)
                    if depth < nearest:
                        nearest, bridge = depth, link
            if nearest < _FAR:
                parents[node], depths[node], times[node] = bridge, nearest + 1, now
                continue
            trees[node] = _FREE
            for link in range(links):
                other = neighbours[node, link]
                if other >= 0 and trees[other] == tree:
                    if _spare(capacities, tree, other, link ^ 1, node):
                        tail = _activate(active, is_active, tail, other)
                    if parents[other] == link ^ 1:
                        parents[other], orphans[waiting], waiting = _ORPHAN, other, waiting + 1
    return trees


@inlined
def _spare(capacities: Array, tree: int, parent: int, link: int, child: int) -> int:
    """What could still flow between the two: down the source's tree, or up the sink's."""
    spare: int = capacities[parent, link] if tree == SOURCE else capacities[child, link ^ 1]
    return spare


@inlined
def _activate(active: Array, is_active: Array, tail: int, node: int) -> int:
    if is_active[node]:
        return tail
    active[tail], is_active[node] = node, True
    return tail + 1 if tail < len(is_active) else 0


@inlined
def _send(
    neighbours: Array, capacities: Array, pulls: Array, parents: Array, start: int, bridge: int, orphans: Array
) -> int:
    """As much as fits from the source to `start`, over its link `bridge`, and on to the sink. It gives
    the number of orphans that this makes."""
    end, flow, waiting = neighbours[start, bridge], capacities[start, bridge], 0
    for tree in (SOURCE, _SINK):
        node = start if tree == SOURCE else end
        while parents[node] != _ROOT:
            parent = neighbours[node, parents[node]]
            flow, node = min(flow, _spare(capacities, tree, parent, parents[node] ^ 1, node)), parent
        flow = min(flow, tree * pulls[node])
    capacities[start, bridge] -= flow
    capacities[end, bridge ^ 1] += flow
    for tree in (SOURCE, _SINK):
        node = start if tree == SOURCE else end
        while parents[node] != _ROOT:
            link = parents[node]
            parent = neighbours[node, link]
            capacities[node, link] += tree * flow
            capacities[parent, link ^ 1] -= tree * flow
            if not _spare(capacities, tree, parent, link ^ 1, node):
                parents[node], orphans[waiting], waiting = _ORPHAN, node, waiting + 1
            node = parent
        pulls[node] -= tree * flow
        if not pulls[node]:
            parents[node], orphans[waiting], waiting = _ORPHAN, node, waiting + 1
    return waiting


@inlined
def _depth(neighbours: Array, parents: Array, depths: Array, times: Array, now: int, start: int) -> int:
    """`_FAR` if an orphan lies on the way to the root. Otherwise the nodes on the way note theirs."""
    node, steps = start, 0
    while times[node] != now and parents[node] >= 0:
        node, steps = neighbours[node, parents[node]], steps + 1
    if parents[node] == _ORPHAN:
        return _FAR
    depth, node = steps + int(depths[node]), start
    for step in range(steps):
        depths[node], times[node] = depth - step, now
        node = neighbours[node, parents[node]]
    return depth
