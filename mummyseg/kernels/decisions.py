"""From scores to probabilities, and from probabilities to decisions. Arrays are (class, voxel)."""

import math
from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array, Bytes, Floats, Indexes, packed
from .compiled import (
    LANES,
    count_reached,
    fma,
    inlined,
    kernel,
    larger,
    load,
    smaller,
    splat,
    store,
    store_counts,
    twinned,
)
from .tables import looked_up

# This floor keeps clear of denormal numbers, on which arithmetic crawls.
LOWEST_SCORE = np.float32(-40)
_BATCH = 512
_LOG2_E, _WHOLE = np.array([1 / math.log(2), 1.5 * 2**23], np.float32)
# The logarithm of 2, split so that its first part times a whole number is exact.
_LN2_HIGH, _LN2_LOW = np.array([0.693359375, math.log(2) - 0.693359375], np.float32)
_TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))


@twinned
def softmax(scores: Floats) -> Floats:
    """In place, if the array is packed."""
    scores = packed(scores, np.float32)
    softmax_in_place(scores.reshape(len(scores), -1))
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
    """The table's value for each voxel's class."""
    return looked_up(table, winners)


def short_of_lead(probabilities: Floats, wanted: Sequence[float]) -> Indexes:
    """The places in the flattened array of the voxels that lead by less than is wanted of their class."""
    winners, leads = decide(probabilities)
    return np.flatnonzero(leads < by_class(winners, np.asarray(wanted, np.float32, like=leads)))


def uncertainty_of(leads: Floats) -> Floats:
    """From 0 for a sure voxel to 255 for a tie, once cut to bytes."""
    return 255.5 - 255 * leads


@kernel
def softmax_in_place(scores: Floats) -> None:
    highest, totals = np.empty(_BATCH, np.float32), np.empty(_BATCH, np.float32)
    for start in range(0, scores.shape[1], _BATCH):
        size = min(_BATCH, scores.shape[1] - start)
        highest[:], totals[:] = -np.inf, 0
        for index in range(len(scores)):
            row = scores[index, start:]
            for i in range(size):
                highest[i] = max(row[i], highest[i])
        for index in range(len(scores)):
            row = scores[index, start:]
            for i in range(size):
                row[i] = _exp(larger(LOWEST_SCORE, row[i] - highest[i]))
                totals[i] += row[i]
        for index in range(len(scores)):
            row = scores[index, start:]
            for i in range(size):
                row[i] /= totals[i]


@inlined
def _exp(value: np.float32) -> np.float32:
    """As a power of two times a polynomial, to float32's precision. Numba's own would not vectorise."""
    shifted = fma(value, _LOG2_E, _WHOLE)  # Its lowest bits now hold the exponent.
    rest = fma(_WHOLE - shifted, _LN2_LOW, fma(_WHOLE - shifted, _LN2_HIGH, value))
    result = np.float32(0)
    for coefficient in _TAYLOR:
        result = fma(result, rest, coefficient)
    return result * np.int32((np.float32(shifted).view(np.int32) + 127) << 23).view(np.float32)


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
