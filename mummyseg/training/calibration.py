"""Shifting each class's odds so that a model gives it as many voxels as it truly has.

Training favours rare classes, or it would never learn them. Left like that, they come out too large.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..classifiers.base import Samples
from ..core.arrays import Array, Floats, Indexes

# A copy has had fewer labels than the model, and so finds too little of rare classes.
_HELD_OUT_SHARE = 0.25
_TOUCH = 2.9
# The share of the strokes within touch of another class's, at which the scan's proportions count half as much.
_TELLING_CONTACT, _MOST_TRUST = 0.07, 0.7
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


def held_out_shifts(seen: Predictions, held_out: Predictions, usual: Array) -> Array:
    """What to add to each class's log probability.

    `seen` are predictions for voxels that the model has learnt from, and `held_out` those of copies that have not.
    A few slices are weak evidence where the two disagree, so there the shifts go half way back to the `usual` ones.
    """
    mixed = Predictions.joined([seen.weighing(1 - _HELD_OUT_SHARE), held_out.weighing(_HELD_OUT_SHARE)])
    on_both = matching_shifts(mixed, usual)
    doubt = np.abs(on_both - matching_shifts(seen, usual))
    return np.asarray(on_both + np.clip((usual - on_both) / 2, -doubt, doubt))


def stroke_shifts(strokes: Samples, in_scan: Array, balance: float) -> Array:
    """Strokes say nothing of how common a class is, so its size `in_scan`, by an uncalibrated model, must. That
    counts for most while the strokes keep away from the borders, and for little once they show where those lie."""
    from scipy.spatial import KDTree

    assert strokes.positions is not None
    painted, largest, touching = np.maximum(strokes.class_sizes, 1), in_scan.argmax(), []
    for index in np.setdiff1d(strokes.classes, largest):
        is_own = strokes.classes == index
        distances, _ = KDTree(strokes.positions[~is_own]).query(strokes.positions[is_own], distance_upper_bound=_TOUCH)
        touching.append(np.isfinite(distances))
    trust = _MOST_TRUST / (1 + (np.concatenate(touching).mean() / _TELLING_CONTACT) ** 2)
    shortfall = np.log((in_scan + 1) / painted)
    return np.asarray(usual_shifts(painted, balance) + trust * (shortfall - shortfall[largest]))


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
