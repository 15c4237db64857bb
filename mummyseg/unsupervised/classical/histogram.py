"""Cutting a histogram into runs of grey, each of which is a class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...core.arrays import Array, Floats

MOST_CHOSEN = 8
_BINS = 1024
_EM_STEPS, _CLEAR_GAIN = 10, 0.003
_OUTLIERS = 2e-5
# Of the range. A class of one value, such as masked air, would otherwise be infinitely likely.
_NARROWEST = 0.002
# Neighbouring voxels are far from independent. Counted in millions, they would justify any number of classes.
_INDEPENDENT_VOXELS = 5000


@dataclass(frozen=True)
class Histogram:
    """Of the bins that hold voxels."""

    counts: Array
    means: Array

    @classmethod
    def of(cls, values: Floats) -> Self:
        low, high = np.quantile(values, [_OUTLIERS, 1 - _OUTLIERS], method="nearest").astype(float)
        low, high = (low, high) if low < high else (float(values.min()), float(values.max()))
        values = values.ravel().clip(low, high).astype(float)
        bins = ((values - low) * ((_BINS - 1) / (high - low or 1))).astype(np.intp)
        counts = np.bincount(bins)
        return cls(counts[counts > 0], np.bincount(bins, values)[counts > 0] / counts[counts > 0])

    @property
    def least_variance(self) -> float:
        """Also that of rounding, where the values are whole numbers."""
        steps = np.diff(self.means)
        return float(max((_NARROWEST * steps.sum()) ** 2, np.median(steps) ** 2 / 4 if len(steps) > 16 else 0))

    def centres(self, count: int) -> Array:
        """The means of the runs that scatter least. That is both Otsu's rule and the exact optimum of k-means."""
        return self._means_of(self._least_scatter(count))

    def modes(self, count: int) -> Array:
        """The means of the runs from which the likelier Gaussian mixture grows. Least scatter would rather halve a
        large class than find a small one, and least surprise cuts off a tail where classes overlap."""
        usual, other = self._least_scatter(count), _cheapest_runs(self._surprise(), count)[0][-1]
        return self._means_of(other if self._mixture_fit(other) > self._mixture_fit(usual) + _CLEAR_GAIN else usual)

    def class_count(self) -> int:
        """The one with the lowest Bayesian information criterion, from 2 up, if each run is one Gaussian."""
        if len(self.counts) < 2:
            return 2
        totals = _cheapest_runs(self._surprise(), min(MOST_CHOSEN, len(self.counts)))[1]
        voxels, parameters = min(self.counts.sum(), _INDEPENDENT_VOXELS), 3 * np.arange(1, len(totals) + 1) - 1
        return 2 + int((2 * voxels * totals + parameters * np.log(voxels))[1:].argmin())

    def _least_scatter(self, count: int) -> list[int]:
        shares, variances = self._runs()
        return _cheapest_runs(shares * variances, count)[0][-1]

    def _mixture_fit(self, starts: list[int]) -> float:
        """The mean log-likelihood after some steps of expectation and maximisation, weighing bins by their counts."""
        runs = np.searchsorted(starts, np.arange(len(self.counts)), "right") - 1
        weights, owned = self.counts / self.counts.sum(), runs == np.arange(len(starts))[:, None]
        for _ in range(_EM_STEPS):
            shares = (owned @ weights)[:, None] + 1e-30
            squares = (self.means - (owned @ (weights * self.means))[:, None] / shares) ** 2
            variances = np.maximum(((owned * squares) @ weights)[:, None] / shares, self.least_variance)
            densities = shares / np.sqrt(variances) * np.exp(-squares / variances / 2) + 1e-300
            owned = densities / densities.sum(axis=0)
        return float(weights @ np.log(densities.sum(axis=0)))

    def _means_of(self, starts: list[int]) -> Array:
        return np.asarray(np.add.reduceat(self.counts * self.means, starts) / np.add.reduceat(self.counts, starts))

    def _surprise(self) -> Array:
        """Each run's part of the mean negative log-likelihood, as in Kittler and Illingworth's minimum-error rule."""
        shares, variances = self._runs()
        spreads = np.log(np.maximum(variances, self.least_variance)) / 2
        return np.asarray(shares * (spreads - np.log(np.maximum(shares, 1e-30))))

    def _runs(self) -> tuple[Array, Array]:
        """By first bin and stop: each run's share of the voxels, and its variance."""
        weights, values = self.counts / self.counts.sum(), self.means - self.means[0]
        totals = (np.cumulative_sum(weights * values**power, include_initial=True) for power in range(3))
        shares, sums, squares = (np.triu(each - each[:, None]) for each in totals)
        divisor = np.maximum(shares, 1e-30)
        return shares, np.maximum(squares / divisor - (sums / divisor) ** 2, 0)


def _cheapest_runs(costs: Array, most: int) -> tuple[list[list[int]], Array]:
    """For 1 to `most` runs that cover all bins: their first bins, and their total cost."""
    costs = np.where(np.tri(len(costs), dtype=bool), np.inf, costs)
    best, previous, starts, totals = np.where(np.arange(len(costs)), np.inf, 0), [], [], []
    for _ in range(most):
        candidates = best[:, None] + costs
        best = candidates.min(axis=0)
        previous.append(candidates.argmin(axis=0))
        bounds = [len(costs) - 1]
        for step in reversed(previous):
            bounds.insert(0, int(step[bounds[0]]))
        starts.append(bounds[:-1])
        totals.append(best[-1])
    return starts, np.array(totals)
