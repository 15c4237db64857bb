"""A result's true accuracy and volumes, from a user's answers at random points.

The estimates are the stratified ones of Olofsson et al. (2014). Their intervals would take a stratum in which no error
was met for faultless, so ours come from each stratum's Dirichlet posterior, which also allows for errors not met.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, Indexes
from .strata import GRADES, expected_answers

# Half the draws let what is expected of a stratum count for so many answers, and so follow the answers. The others let
# it count for so many errors, and so allow for rare ones in a large stratum.
_PRIOR_ANSWERS, _PRIOR_ERRORS = 2, 0.7
_DRAWS = 4000
_LEAST_VOXELS = 27


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float]
    """Of 95%."""

    @classmethod
    def of(cls, values: Array) -> Self | None:
        """From the estimate, followed by draws from its posterior. None if it is undefined."""
        if np.isnan(value := float(values[0])):
            return None
        low, high = np.nanpercentile(values, (2.5, 97.5))
        return cls(value, (min(float(low), value), max(float(high), value)))


@dataclass(frozen=True)
class Estimates:
    """The lists are by class."""

    accuracy: Estimate | None
    mean_iou: Estimate | None
    precisions: list[Estimate | None]
    recalls: list[Estimate | None]
    """All these are in percent."""
    voxels: list[Estimate | None]


def estimates(sizes: Indexes, errors: Array, answers: Indexes) -> Estimates:
    """`sizes` and the expected shares of `errors` are by stratum, and `answers` counts by (stratum, class)."""
    rng, expected = np.random.default_rng(0), expected_answers(sizes, errors)
    labelled = sizes.reshape(-1, GRADES).sum(axis=1)
    # The result says nothing of where a class lies that it all but lacks, so that has Jeffreys' prior everywhere.
    is_lacking = labelled < _LEAST_VOXELS
    unplaced = 0.5 * is_lacking / max(is_lacking.sum(), 1) + 1e-12
    true, right = np.zeros((2, 1 + _DRAWS, answers.shape[1]))
    for stratum in np.flatnonzero(sizes):
        found, unseen = answers[stratum], sizes[stratum] - answers[stratum].sum()
        observed = found / found.sum() if found.any() else expected[stratum]
        priors = _PRIOR_ANSWERS, max(_PRIOR_ERRORS / errors[stratum], _PRIOR_ANSWERS)
        draws = [rng.dirichlet(found + weight * expected[stratum] + unplaced, _DRAWS // 2) for weight in priors]
        shares = np.vstack([observed, *draws])
        true += (voxels := found + unseen * shares)
        right[:, stratum // GRADES] += voxels[:, stratum // GRADES]
    with np.errstate(invalid="ignore"):
        precisions, recalls, overlaps = (100 * right / whole for whole in (labelled, true, true + labelled - right))
    return Estimates(
        Estimate.of(100 * right.sum(axis=1) / sizes.sum()),
        Estimate.of(overlaps[:, (labelled > 0) | (true[0] >= 1)].mean(axis=1)),
        *([Estimate.of(each) for each in values.T] for values in (precisions, recalls, true)),
    )
