"""Finding the gain and offset that bring one scan's greys onto another's, by what both really show.

Histograms alone will not do: where bone is scarce, flesh takes its place at the bright end. But the local contrast is
low at the grey of each material, and arches up between any two that touch (Kindlmann and Durkin, 1998). Those arches
stay where they are, however much there is of each material.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from ..core.arrays import Array
from ..core.records import Record

_BINS, _TAIL, _FEWEST_IN_A_BIN = 96, 0.001, 5
_BLUR = np.exp(-(np.subtract.outer(np.arange(_BINS), np.arange(_BINS)) ** 2) / 8)
_BLUR /= _BLUR.sum(axis=1, keepdims=True)
# Contrast below this share of the usual is mostly noise, which differs from scan to scan.
_NOISE = 0.3
_MISFIT_OF_UNKNOWN_GREYS = 0.5
_HISTOGRAM_WEIGHT = 0.4
_ENDS, _STEPS = (0.02, 0.98), 120
# Of each end, as shares of the range.
_NUDGES = np.concatenate([-np.geomspace(0.003, 0.2, 20), [0], np.geomspace(0.003, 0.2, 20)])
# A match must fit the arches this well, and lead all that move an end by this share of the range.
_LARGEST_MISFIT, _LEAST_LEAD, _RIVAL_DISTANCE = 0.3, 0.05, 0.3
# It is precise if moving an end by this share of the range adds this share of the arches' misfit.
_PRECISION, _LEAST_RISE = 0.08, 0.4


class GreySignature(Record):
    """A scan's histogram and local contrast, in equal bins of grey from `low` to `high`."""

    low: float
    high: float
    shares: tuple[float, ...] = Field(min_length=_BINS, max_length=_BINS)
    contrasts: tuple[float, ...] = Field(min_length=_BINS, max_length=_BINS)
    """The median standard deviation of 3×3 pixels whose mean lies in the bin."""

    @classmethod
    def of(cls, windows: Iterable[Array]) -> Self | None:
        """From (y, x) parts of slices. None if they are too small or too plain to show anything."""
        moments = [_local_moments(each) for each in windows if min(each.shape) >= 3]
        if not moments:
            return None
        means, spreads = np.hstack(moments)
        low, high = np.quantile(means, [_TAIL, 1 - _TAIL])
        if not low < high:
            return None
        bins = np.floor((means - low) / (high - low) * _BINS).clip(-1, _BINS).astype(np.int8)
        groups = [spreads[bins == index] for index in range(_BINS)]
        counts = np.array(list(map(len, groups)))
        if not len(filled := np.flatnonzero(counts >= _FEWEST_IN_A_BIN)):
            return None
        contrasts = np.interp(range(_BINS), filled, [np.median(groups[index]) for index in filled])
        return cls(low=low, high=high, shares=(counts / counts.sum()).tolist(), contrasts=contrasts.tolist())

    @property
    def edges(self) -> Array:
        return np.linspace(self.low, self.high, _BINS + 1)

    @property
    def centres(self) -> Array:
        return np.asarray((self.edges[1:] + self.edges[:-1]) / 2)

    @property
    def below(self) -> Array:
        """The share of the voxels below each edge."""
        return np.cumsum([0, *self.shares])

    def quantiles(self, *shares: float) -> Array:
        return np.interp(shares, self.below, self.edges)


@dataclass(frozen=True)
class Match:
    """A grey v becomes v * gain + offset."""

    gain: float
    offset: float
    change: float
    """The most that this moves the scan's greys, as a share of their range."""
    is_precise: bool = True
    """It is not if the scan shows only a part of one arch, along which the match can slide."""


def match(known: GreySignature, other: GreySignature) -> Match | None:
    """From `other` onto `known`. None if nothing fits, or if several maps fit about as well."""
    (dark, bright), (middle,) = other.quantiles(*_ENDS), other.quantiles(0.5)
    # A map is given by its gain, and by the place of the middle grey. Places lie closest where most voxels do.
    places = np.interp(np.linspace(0, 1, _STEPS), (known.below + np.linspace(0, 1, _BINS + 1)) / 2, known.edges)
    gains = (known.high - known.low) / (other.high - other.low) * np.geomspace(1 / 12, 6, _STEPS)
    gain, place = (each.ravel() for each in np.meshgrid(gains, places))
    maps = _Maps.tried(known, other, place[:, None] + np.outer(gain, [dark - middle, bright - middle]))
    is_alone = maps.lead(_RIVAL_DISTANCE) >= _LEAST_LEAD
    nudges = np.stack(np.meshgrid(_NUDGES, _NUDGES), axis=-1).reshape(-1, 2)
    for _ in range(2):  # The second round lies around the best of the first.
        maps = _Maps.tried(known, other, maps.best_ends + nudges * np.ptp(maps.best_ends))
    of_arches, (low, high) = maps.of_arches[maps.best], maps.best_ends
    if of_arches > _LARGEST_MISFIT or not is_alone:
        return None
    return Match(
        gain=float(gain := (high - low) / (bright - dark)),
        offset=float(low - gain * dark),
        change=float(max(abs(low - dark), abs(high - bright)) / (bright - dark)),
        is_precise=bool(maps.lead(_PRECISION) >= _LEAST_RISE * of_arches),
    )


@dataclass(frozen=True)
class _Maps:
    """Candidates, by where they put the other scan's dark and bright ends."""

    ends: Array
    """(map, end)"""
    of_arches: Array
    misfits: Array

    @classmethod
    def tried(cls, known: GreySignature, other: GreySignature, ends: Array) -> Self:
        dark, bright = other.quantiles(*_ENDS)
        gains = np.ptp(ends, axis=1) / (bright - dark)
        of_arches, of_histograms = _misfits(known, other, gains, ends[:, 0] - gains * dark)
        return cls(ends, of_arches, of_arches + _HISTOGRAM_WEIGHT * of_histograms)

    @property
    def best(self) -> int:
        return int(self.misfits.argmin())

    @property
    def best_ends(self) -> Array:
        return np.asarray(self.ends[self.best])

    def lead(self, distance: float) -> float:
        """Of the best map, over all that move an end by this share of the range."""
        is_rival = np.abs(self.ends - self.best_ends).max(axis=1) >= distance * np.ptp(self.best_ends)
        return float(self.misfits[is_rival].min(initial=np.inf) - self.misfits[self.best])


def _misfits(known: GreySignature, other: GreySignature, gains: Array, offsets: Array) -> tuple[Array, Array]:
    """For each map, from 0 to 1: of the arches, and of the histograms (the squared Hellinger distance)."""
    gains, offsets = gains[:, None], offsets[:, None]
    weights = np.sqrt(other.shares) / np.sqrt(other.shares).sum()
    noise, greys = _NOISE * (weights @ other.contrasts) + 1e-30, other.centres * gains + offsets
    ratios = (np.interp(greys, known.centres, known.contrasts) / gains + noise) / np.add(other.contrasts, noise)
    margin = 3 * (known.high - known.low) / _BINS
    is_unknown = (greys < known.low - margin) | (greys > known.high + margin)
    of_arches = np.clip(np.abs(np.log(ratios)), _MISFIT_OF_UNKNOWN_GREYS * is_unknown, 1) @ weights
    expected = np.diff(np.interp(other.edges * gains + offsets, known.edges, known.below))
    return of_arches, 1 - np.sqrt(np.maximum(expected @ _BLUR * (other.shares @ _BLUR), 0)).sum(axis=1)


def _local_moments(window: Array) -> Array:
    """(mean or standard deviation, pixel)"""
    height, width = window.shape
    around = np.array(
        [window[y : height - 2 + y, x : width - 2 + x].ravel() for y in range(3) for x in range(3)], float
    )
    return np.array([around.mean(axis=0), around.std(axis=0)])
