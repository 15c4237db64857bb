"""Shifting each class's odds so that a model gives it as many voxels as it truly has.

Training favours rare classes, or it would never learn them. Left like that, they come out too large.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, Floats, Indexes

# A model is surer of the slices that it has seen than of the scan, and less sure of held-out ones: those lie a whole
# gap from the nearest labels, and the scan's voxels a quarter of one on average.
_HELD_OUT_SHARE = 0.25
_LARGEST_SHIFT = 6.0
_LEAST_PROBABILITY = 1e-12
_ROUNDS = 5


@dataclass(frozen=True)
class Predictions:
    """What a model says of voxels from wholly labelled slices."""

    probabilities: Floats
    """(voxel, class)"""
    classes: Indexes
    """The true ones, counted from 0."""
    weights: Array
    """How many voxels each stands for."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def weighing(self, total: float) -> Self:
        return type(self)(self.probabilities, self.classes, self.weights * (total / self.weights.sum(dtype=float)))


def usual_shifts(sizes: Array, balance: float) -> Array:
    """The shifts that suit most scans: half of what `balance` gave each class, from their labelled `sizes`."""
    return np.asarray(balance / 2 * np.log(np.maximum(sizes, 1) / sizes.max()))


def class_shifts(seen: Predictions, held_out: Predictions | None, usual: Array) -> Array:
    """What to add to each class's log probability.

    `seen` are predictions for voxels that the model has learnt from, and `held_out` those of copies that have not.
    A few slices are weak evidence where the two disagree, so there the shifts go half way back to the `usual` ones.
    """
    on_seen = matching_shifts(seen, usual)
    if not held_out:
        return on_seen
    mixed = Predictions.joined([seen.weighing(1 - _HELD_OUT_SHARE), held_out.weighing(_HELD_OUT_SHARE)])
    on_both = matching_shifts(mixed, usual)
    doubt = np.abs(on_both - on_seen)
    return np.asarray(on_both + np.clip((usual - on_both) / 2, -doubt, doubt))


def matching_shifts(predictions: Predictions, start: Array) -> Array:
    """The shifts nearest to `start` with which each class wins as many voxels as it has.

    The largest class keeps its shift, and so does any class without voxels.
    """
    scores = np.log(np.maximum(predictions.probabilities, _LEAST_PROBABILITY)).T.copy()
    sizes = np.bincount(predictions.classes, predictions.weights, len(scores))
    shifts, free = start.astype(np.float32), np.setdiff1d(np.flatnonzero(sizes), sizes.argmax())
    for _ in range(_ROUNDS):
        for index in free:
            rivals = scores + shifts[:, None]
            rivals[index] = -np.inf
            needed = rivals.max(axis=0) - scores[index]  # The shift from which the class wins each voxel.
            order = np.argsort(needed)
            won = np.cumsum(predictions.weights[order], dtype=float)
            # Trees give many voxels the same odds, and no shift can part those.
            if not len(cuts := np.flatnonzero(np.diff(needed[order]))):
                continue
            last = cuts[np.abs(won[cuts] - sizes[index]).argmin()]
            # Anywhere between the last voxel to win and the first to lose will do. Clear of both is safest.
            low, high = needed[order[last : last + 2]]
            shift = np.clip(start[index], low + (high - low) / 4, high - (high - low) / 4)
            shifts[index] = np.clip(shift, start[index] - _LARGEST_SHIFT, start[index] + _LARGEST_SHIFT)
    return shifts
