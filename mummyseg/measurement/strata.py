"""Drawing random voxels from a result, by strata of class and doubt, so that few points find most errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, Bytes, Indexes
from ..core.geometry import Box, Shape
from ..imaging.filters import maximum, minimum, trimmed
from ..kernels.runs import runs_of

HALO = 3
GRADES = 4
"""Of doubt, from 0. A voxel's stratum is its class's place in the legend times this, plus its grade."""

# The least stored uncertainty, of 255, for grades 1 to 3.
_UNCERTAINTIES = 2, 24, 100
# By grade, for a result without uncertainties, and the least that is expected of one with them.
_USUAL_ERRORS, _LEAST_ERRORS = np.array([0, 0.03, 0.2, 0.4]), np.array([0, 0.01, 0.05, 0.15])
# A model is sure of some of its errors: about this many for each one that it doubts.
_HIDDEN_ERRORS = 0.1
_EVEN_PART, _LEAST_DOUBT = 0.15, 0.05


def strata_of(classes: Bytes, uncertainty: Bytes | None) -> Array:
    """Each voxel's stratum. `classes` are places in the legend, with a `HALO` around those of `uncertainty`."""
    values, grades = classes.astype(np.float32), np.zeros(trimmed(classes, (HALO,) * 3).shape, np.uint8)
    for reach in HALO, 1:
        around, radii = trimmed(values, (HALO - reach,) * 3), (reach, reach, reach)
        grades += minimum(around, radii) != maximum(around, radii)
    if uncertainty is not None:
        for grade, least in enumerate(_UNCERTAINTIES, 1):
            np.maximum(grades, (uncertainty >= least) * np.uint8(grade), out=grades)
    return np.asarray(trimmed(classes, (HALO,) * 3) * np.uint16(GRADES) + grades)


@dataclass(frozen=True)
class Draw:
    """Of a part of the scan. Each voxel has a random lot, and each stratum's lowest lots are listed in order."""

    sizes: Indexes
    """Voxels by stratum."""
    uncertainties: Array
    """Their sums by stratum, in which 1 is a toss-up."""
    strata: Indexes
    lots: Array
    voxels: Indexes
    """Places in the flattened scan."""

    @classmethod
    def of(
        cls, strata: Array, uncertainty: Bytes | None, box: Box, shape: Shape, count: int, most: int, seed: int
    ) -> Self:
        """With up to `most` voxels of each of `count` strata. A larger `most` only adds to these."""
        # Run by run, which are far fewer than the voxels. Those of a stratum come together, in their order.
        runs, own = runs_of(strata)
        runs, own = runs[order := np.argsort(own, kind="stable")], own[order]
        ends = np.cumsum(lengths := runs[:, 1] - runs[:, 0])
        sizes, lots, numbers = np.bincount(own, lengths, count).astype(np.int64), [], []
        for stratum in np.flatnonzero(sizes):
            size, first, drawn = sizes[stratum], sizes[:stratum].sum(), min(sizes[stratum], most)
            for_lots, for_places = np.random.default_rng([seed, *box.start, int(stratum)]).spawn(2)
            # The lowest of so many exponential lots, without drawing the others.
            lots.append(np.cumsum(for_lots.exponential(size=drawn) / (size - np.arange(drawn))))
            numbers.append(first + _distinct(for_places, size, drawn))
        hit = np.searchsorted(ends, chosen := np.concatenate(numbers), "right")
        places = np.unravel_index(runs[hit, 1] - ends[hit] + chosen, np.add(box.shape, (0, 1, 1)))
        voxels = np.asarray(np.ravel_multi_index(tuple(np.add(places, np.array(box.start)[:, None])), shape))
        return cls(sizes, _sums(uncertainty, strata, count), own[hit].astype(np.int64), np.concatenate(lots), voxels)

    def joined(self, other: Self, most: int) -> Self:
        lists = (
            np.concatenate([getattr(each, name) for each in (self, other)]) for name in ("strata", "lots", "voxels")
        )
        strata, lots, voxels = lists
        order = np.lexsort((lots, strata))
        both = type(self)(
            self.sizes + other.sizes,
            self.uncertainties + other.uncertainties,
            strata[order],
            lots[order],
            voxels[order],
        )
        return both.first(np.full(len(self.sizes), most))

    def first(self, counts: Indexes) -> Self:
        """So many of each stratum, which are a simple random sample of it."""
        is_kept = np.arange(len(self.strata)) - np.searchsorted(self.strata, self.strata) < counts[self.strata]
        return type(self)(
            self.sizes, self.uncertainties, self.strata[is_kept], self.lots[is_kept], self.voxels[is_kept]
        )

    def expected_errors(self) -> Array:
        """By stratum: the share of its voxels that is likely to be wrong, before any is looked at."""
        sizes = np.maximum(self.sizes, 1).reshape(-1, GRADES)
        rates = np.maximum(self.uncertainties.reshape(sizes.shape) / sizes / 2, _LEAST_ERRORS)
        if not self.uncertainties.any():
            rates = np.maximum(rates, _USUAL_ERRORS)
        doubted = np.maximum((rates * sizes).sum(axis=1), 1)
        rates[:, 0] = np.minimum(_HIDDEN_ERRORS * doubted / sizes[:, 0], _LEAST_ERRORS[1])
        return np.asarray(rates.ravel())


def _sums(uncertainty: Bytes | None, strata: Array, count: int) -> Array:
    if uncertainty is None:
        return np.zeros(count)
    doubtful = np.flatnonzero(uncertainty != 0)
    return np.bincount(strata.take(doubtful), uncertainty.take(doubtful), count) / 255


def _distinct(rng: np.random.Generator, size: int, count: int) -> Indexes:
    """So many numbers below `size`. Unlike `choice`, it begins with the same ones for any `count`."""
    found = dict[int, None]()
    while len(found) < count:
        found.update(dict.fromkeys(rng.integers(size, size=1024).tolist()))
    return np.array(list(found)[:count])


def expected_answers(sizes: Indexes, errors: Array) -> Array:
    """(stratum, class): the shares that are expected. Most errors go to the classes with many doubtful voxels."""
    doubtful = (sizes * errors).reshape(-1, GRADES).sum(axis=1) + 1e-9
    is_own = np.eye(len(doubtful)).repeat(GRADES, axis=0)
    others = (1 - is_own) * (doubtful + _LEAST_DOUBT * np.median(doubtful))
    others /= np.maximum(others.sum(axis=1, keepdims=True), 1e-30)
    shares = is_own * (1 - errors)[:, None] + others * errors[:, None]
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def allocation(sizes: Indexes, errors: Array, points: int) -> Indexes:
    """Points by stratum, so that the classes' volumes are known to the least relative error (Neyman, 1934).

    Each point in turn goes where it gains most, so more points only add to fewer.
    """
    shares, volumes = expected_answers(sizes, errors), np.maximum(sizes.reshape(-1, GRADES).sum(axis=1), 1)
    # A class of a few voxels must not take all the points.
    volumes = np.maximum(volumes, 1e-3 * np.median(volumes))
    variances = sizes.astype(float) ** 2 * (shares * (1 - shares) / volumes.astype(float) ** 2).sum(axis=1)
    # A part goes evenly, which guards against errors where none are expected.
    claims = np.sqrt(variances) / max(np.sqrt(variances).sum(), 1e-30) + _EVEN_PART / np.count_nonzero(sizes)
    counts = np.zeros(len(sizes), np.int64)
    for _ in range(min(points, sizes.sum())):
        counts[np.argmax(np.where(counts < sizes, claims / (counts + 0.2), -1))] += 1
    return counts
