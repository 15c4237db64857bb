"""Moving the borders between seeded objects to minimum cuts.

Growing decides locally, so a seed that is quick to cross a blunt joint can take half of a thin bone from the other side.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..core.arrays import Array

_SWEEPS = 3
_GAIN = 2
"""How many times cheaper a cut must be. Growth has weighed shapes too, so it is the better judge of close cases."""
_MOST_FLOW = 2**30


def recut(owners: Array, cores: Sequence[Array], pairs: Array, costs: Array, voxels: Array) -> Array:
    """Give each fragment's seed anew, for one pair of neighbouring objects after another.

    Parameters
    ----------
    owners : (fragment,) array
        The index of each one's seed, or -1.
    cores : arrays like `owners`
        The same at earlier stages of growth, the smallest first. The cheapest cut tends to hug a seed, so one is found
        between each two cores, and that with the least cost for the size of the smaller side wins.
    pairs, costs : (contact, 2) and (contact,) arrays
        The fragments that touch, and the cost of parting them.
    """
    owners, ends = owners.copy(), (pairs.ravel(), pairs[:, ::-1].ravel())
    links = sparse.csr_array((costs.repeat(2), ends), (len(owners),) * 2)
    order, seeds = np.argsort(owners, kind="stable"), np.arange(owners.max() + 1)
    members = np.split(order, np.searchsorted(owners[order], seeds))[1:]
    changed = set(seeds.tolist())
    for _ in range(_SWEEPS):
        sides, due, changed = np.sort(owners[pairs], axis=1), changed, set()
        for one, other in np.unique(sides[(sides[:, 0] >= 0) & (sides[:, 0] < sides[:, 1])], axis=0).tolist():
            if one in due or other in due:
                both = np.union1d(members[one], members[other])
                terminals = [(core[both] == one, core[both] == other) for core in cores]
                is_first = _best_cut(_among(links, both), owners[both] == one, terminals, voxels[both])
                if not np.array_equal(both[is_first], members[one]):
                    members[one], members[other], owners[both] = (
                        both[is_first],
                        both[~is_first],
                        np.where(is_first, one, other),
                    )
                    changed |= {one, other}
    return owners


def _among(links: sparse.csr_array, nodes: Array) -> tuple[Array, Array, Array]:
    """The starts, ends and costs of the links between these sorted nodes, by their places among them."""
    rows = links[nodes].tocoo()
    ends = np.searchsorted(nodes, rows.col).clip(max=len(nodes) - 1)
    is_inner = nodes[ends] == rows.col
    return rows.row[is_inner], ends[is_inner], rows.data[is_inner]


def _best_cut(
    links: tuple[Array, Array, Array], present: Array, terminals: Sequence[tuple[Array, Array]], voxels: Array
) -> Array:
    """Which nodes lie on the first side."""
    starts, ends, costs = links

    def cost_for_size(side: Array) -> float:
        return float(costs[side[starts] & ~side[ends]].sum() / min(voxels[side].sum(), voxels[~side].sum()) ** (2 / 3))

    cuts, last = [], None
    for sources, sinks in terminals:
        if last is None or (sources & ~last).any() or (sinks & last).any():  # Or the last cut is still the cheapest.
            cuts.append(last := _minimum_cut(starts, ends, costs, sources, sinks))
    best = min(cuts, key=cost_for_size)
    return best if _GAIN * cost_for_size(best) < cost_for_size(present) else present


def _minimum_cut(starts: Array, ends: Array, costs: Array, sources: Array, sinks: Array) -> Array:
    nodes = np.where(sources, 0, np.where(sinks, 1, 2 + np.arange(len(sources))))
    is_link = nodes[starts] != nodes[ends]
    # SciPy's flows are whole numbers of 32 bits.
    whole = np.ceil(costs[is_link] * min(1, _MOST_FLOW / (1 + costs.sum()))).astype(np.int32)
    capacities = sparse.csr_array((whole, (nodes[starts[is_link]], nodes[ends[is_link]])), (2 + len(nodes),) * 2)
    spare = (capacities - sparse.csgraph.maximum_flow(capacities, 0, 1).flow) > 0
    return np.isin(nodes, sparse.csgraph.breadth_first_order(spare, 0, return_predecessors=False))
