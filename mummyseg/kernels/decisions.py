"""From scores to probabilities, and from probabilities to decisions. Arrays are (class, voxel)."""

import functools

import numpy as np

from ..core.arrays import Array, Bytes, Floats
from .compiled import LANES, count_reached, fma, kernel, larger, load, smaller, splat, store, store_counts, twinned

# This floor keeps clear of denormal numbers, on which arithmetic crawls.
LOWEST_SCORE = np.float32(-40)


@twinned
def softmax(scores: Floats) -> Floats:
    """In place, in a packed array."""
    scores -= scores.max(axis=0)
    np.exp(np.maximum(scores, LOWEST_SCORE, out=scores), out=scores)
    scores /= functools.reduce(np.add, scores)  # `sum` would change its order with the array's shape.
    return scores


@twinned
def decide(probabilities: Floats) -> tuple[Bytes, Floats]:
    """Each voxel's likeliest class, the first on a tie, and its lead over the runner-up."""
    flat, shape = (
        np.ascontiguousarray(probabilities, np.float32).reshape(len(probabilities), -1),
        probabilities.shape[1:],
    )
    if (count := flat.shape[1]) < LANES:
        flat = np.pad(flat, ((0, 0), (0, LANES)))
    winners, leads = np.empty(flat.shape[1], np.uint8), np.empty(flat.shape[1], np.float32)
    _decide(flat, winners, leads)
    np.subtract(len(flat), np.maximum(winners, 1, out=winners), out=winners)  # NaN reaches nothing.
    return winners[:count].reshape(shape), leads[:count].reshape(shape)


@twinned
def by_class(winners: Bytes, table: Array) -> Array:
    """The table's value for each voxel's class. NumPy would first widen the classes to 64 bits."""
    out = np.empty(winners.shape, table.dtype)
    _look_up(table, winners.ravel(), out.ravel())
    return out


def uncertainty_of(leads: Floats) -> Floats:
    """From 0 for a sure voxel to 255 for a tie, once cut to bytes."""
    return 255.5 - 255 * leads


@kernel
def _decide(probabilities: Floats, places_from_end: Bytes, leads: Floats) -> None:
    """For at least `LANES` voxels. The running maximum is at its highest from the winner on, which places it."""
    classes, voxels = probabilities.shape
    for run in range(0, voxels, LANES):
        i = min(run, voxels - LANES)  # The last run overlaps the one before.
        best, second = load(probabilities, i), splat(0)
        for index in range(1, classes):
            own = load(probabilities, index * voxels + i)
            best, second = larger(best, own), larger(second, smaller(best, own))
        store(leads, i, fma(second, splat(-1), best))
        so_far, counts = load(probabilities, i), splat(0)
        for index in range(classes):
            so_far = larger(so_far, load(probabilities, index * voxels + i))
            counts = count_reached(counts, so_far, best)
        store_counts(places_from_end, i, counts)


@kernel
def _look_up(table: Array, indexes: Bytes, out: Array) -> None:
    for i in range(len(out)):
        out[i] = table[indexes[i]]
