"""The cheapest two-class labelling of a grid, by a minimum cut."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...core.arrays import Array, Floats

# SciPy's maximum flow takes whole numbers.
_UNITS = 64


def neighbours(values: Array, axis: int) -> tuple[Array, Array]:
    """Views of the first and the second of each pair along an axis."""
    before = (slice(None),) * axis
    return values[(*before, slice(None, -1))], values[(*before, slice(1, None))]


def cheapest_labels(gains: Floats, pair_weights: Sequence[Floats], is_free: Array) -> Array:
    """A node that is True earns its gain, and neighbours that differ pay their weight, of which each axis has an array.

    A node that is not free is True if its gain is positive.
    """
    labels, count = gains > 0, int(is_free.sum())
    numbers, pulls = np.cumsum(is_free, dtype=np.int32).reshape(gains.shape) - 1, gains.copy()
    pinned, links = np.where(is_free, 0, np.where(labels, 1, -1)).astype(np.float32), []
    for axis, pair_weight in enumerate(pair_weights):
        for pull, other in zip(neighbours(pulls, axis), neighbours(pinned, axis)[::-1], strict=True):
            pull += pair_weight * other
        both = np.logical_and(*neighbours(is_free, axis))
        first, second = (each[both] for each in neighbours(numbers, axis))
        links += [(first, second, pair_weight[both]), (second, first, pair_weight[both])]
    source, sink, nodes, pulls = count, count + 1, np.arange(count, dtype=np.int32), pulls[is_free]
    links += [(np.full(count, source, np.int32), nodes, pulls), (nodes, np.full(count, sink, np.int32), -pulls)]
    starts, ends, amounts = map(np.concatenate, zip(*links, strict=True))
    units = np.rint(_UNITS * amounts).astype(np.int32)
    graph = sparse.csr_array((units[units > 0], (starts[units > 0], ends[units > 0])), (count + 2, count + 2))
    spare = (graph - csgraph.maximum_flow(graph, source, sink).flow) > 0
    labels[is_free] = np.isin(nodes, csgraph.breadth_first_order(spare, source, return_predecessors=False))
    return labels
