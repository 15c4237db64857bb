"""From scores to probabilities, and from probabilities to decisions. Arrays are (class, voxel)."""

import functools

import numpy as np

from ..core.arrays import Array, Bytes, Floats
from .compiled import kernel, larger, smaller, twinned

# This floor keeps clear of denormal numbers, on which arithmetic crawls.
LOWEST_SCORE = np.float32(-40)
_BATCH = 2048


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
    shape = probabilities.shape[1:]
    winners, leads = np.zeros(shape, np.uint8), np.empty(shape, np.float32)
    _decide(np.ascontiguousarray(probabilities).reshape(len(probabilities), -1), winners.ravel(), leads.ravel())
    return winners, leads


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
def _decide(probabilities: Floats, winners: Bytes, leads: Floats) -> None:
    highest, seconds = np.empty(_BATCH, np.float32), np.empty(_BATCH, np.float32)
    for start in range(0, len(leads), _BATCH):
        own, lead = winners[start : start + _BATCH], leads[start : start + _BATCH]
        first = probabilities[0, start:]
        for i in range(len(own)):
            highest[i], seconds[i] = first[i], 0
        for index in range(1, len(probabilities)):
            row = probabilities[index, start:]
            for i in range(len(own)):
                own[i] = max(own[i], np.uint8(index) if row[i] > highest[i] else np.uint8(0))
            for i in range(len(own)):
                seconds[i] = larger(seconds[i], smaller(highest[i], row[i]))
                highest[i] = larger(highest[i], row[i])
        for i in range(len(own)):
            lead[i] = highest[i] - seconds[i]


@kernel
def _look_up(table: Array, indexes: Bytes, out: Array) -> None:
    for i in range(len(out)):
        out[i] = table[indexes[i]]
