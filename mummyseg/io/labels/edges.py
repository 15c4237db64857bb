"""Telling edges that a soft brush, smoothing or resizing has blended from classes that are thin."""

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError, MummysegError

_FEWEST_BLENDS, _FEWEST_PIXELS, _MOST_PIXELS = 3, 12, 2**15
# Of a thin value's pixels, at least this share lies on edges. Of a scattered one's, at most that share is in lines.
_ON_EDGES, _IN_LINES = 0.95, 0.6
# Pixels of noise lie between their neighbours about half the time.
_BETWEEN, _OF_ALL_EDGES = 0.65, 0.1
_AROUND = [(0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)]


def soft_edges(image: Array) -> Array:
    """The values of a (y, x) image that are blends of others. It has none if its edges are hard.

    A blend fills no area, lies between a lower and a higher neighbour, and changes along its edge. A thin class
    runs on in a line. A few specks prove nothing, so there must be more thin values than solid ones.
    """
    none, is_edge = np.zeros(0, image.dtype), _edges(image)
    places = np.flatnonzero(is_edge)
    rows, columns = np.divmod(places[:: len(places) // _MOST_PIXELS | 1], image.shape[1])
    values, index, on_edges = np.unique(own := image[rows, columns], return_inverse=True, return_counts=True)
    if len(values) <= _FEWEST_BLENDS:
        return none
    y, x = (
        (at + np.array(steps)[:, None]).clip(0, side - 1)
        for at, steps, side in zip((rows, columns), zip(*_AROUND, strict=True), image.shape, strict=True)
    )
    around = image[y, x]
    # An area shows in the pixels just inside its edge.
    inside = np.bincount(index, ((around == own) & ~is_edge[y, x]).any(axis=0))
    is_thin = inside <= (1 - _ON_EDGES) * on_edges
    is_blend = is_thin & (np.bincount(index, (around == own).sum(axis=0) >= 2) < _IN_LINES * on_edges)
    low, high = np.minimum(around[0:4:2], around[1:4:2]), np.maximum(around[0:4:2], around[1:4:2])
    # A slice along another axis shows here as a line between unlabelled pixels, and its layers as steps.
    is_between = ((low < own) & (own < high) & (high[::-1] != 0)).any(axis=0)[is_blend[index]]
    is_soft = (
        is_blend.sum() >= _FEWEST_BLENDS
        and 0 < np.sum(~is_thin) <= is_thin.sum()
        and len(is_between) >= _FEWEST_PIXELS
        and is_between.mean() >= _BETWEEN
        and on_edges[is_thin].sum() >= _OF_ALL_EDGES * len(own)
    )
    return values[is_blend] if is_soft else none


def soft_edges_error(name: object, blends: Array) -> MummysegError:
    return InputError(
        f"{name} has soft edges: {len(blends)} values lie only between others, and would each become a class. Paint "
        "with hard edges and resize by nearest neighbour, or list the values in --classes if they are classes."
    )


def painted(opacity: Array, background: float = 0) -> Array:
    """Where a (y, x) mask or alpha channel is set. A soft edge counts from half way up.

    ASEMI's masks hold the scan's own values, which start well above the background and have no flat top.
    """
    is_set = np.asarray(opacity > background)
    values, top = opacity[is_set], float(opacity.max())
    if not values.size or values.min() > background + (top - background) / 3:
        return is_set
    levels, counts = np.unique(values, return_counts=True)
    has_flat_top = levels[counts.argmax()] == top
    half = (top + background) / 2
    if not has_flat_top:  # As in a stroke too thin for one.
        rim = opacity[is_set & _edges(is_set)]
        if not rim.size or np.quantile(rim, 0.25) > background + (top - background) / 10:
            return is_set
    return np.asarray(opacity >= half) if len(soft_edges(opacity)) or _is_ramp(opacity, background, top) else is_set


def _is_ramp(image: Array, low: float, high: float) -> bool:
    """Whether all other values rise across an edge. Along a straight one, they run in lines."""
    padded, is_between = np.pad(image, 1, "edge"), np.zeros(image.shape, bool)
    for one, other in ((padded[:-2, 1:-1], padded[2:, 1:-1]), (padded[1:-1, :-2], padded[1:-1, 2:])):
        is_between |= (np.minimum(one, other) < image) & (image < np.maximum(one, other))
    return bool(is_between[(low < image) & (image < high)].all())


def _edges(image: Array) -> Array:
    """Pixels that differ from one of their four neighbours."""
    is_edge = np.zeros(image.shape, bool)
    for values, marks in ((image, is_edge), (image.T, is_edge.T)):
        differs = values[1:] != values[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    return is_edge
