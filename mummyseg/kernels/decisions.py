"""From scores to probabilities, and from probabilities to decisions. Arrays are (class, voxel)."""

import functools

import numpy as np

from ..core.arrays import Bytes, Floats
from .compiled import kernel, larger, smaller, twinned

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
    shape = probabilities.shape[1:]
    winners, leads = np.zeros(shape, np.uint8), np.empty(shape, np.float32)
    _decide(np.ascontiguousarray(probabilities).reshape(len(probabilities), -1), winners.ravel(), leads.ravel())
    return winners, leads


def uncertainty_of(leads: Floats) -> Floats:
    """From 0 for a sure voxel to 255 for a tie, once cut to bytes."""
    return 255.5 - 255 * leads


@kernel
def _decide(probabilities: Floats, winners: Bytes, leads: Floats) -> None:
    best, second = probabilities[0].copy(), np.zeros(len(leads), np.float32)
    for index in range(1, len(probabilities)):
        row = probabilities[index]
        for i in range(len(row)):
            winners[i] = index if row[i] > best[i] else winners[i]
        for i in range(len(row)):
            second[i] = larger(second[i], smaller(best[i], row[i]))
            best[i] = larger(best[i], row[i])
    for i in range(len(leads)):
        leads[i] = best[i] - second[i]
