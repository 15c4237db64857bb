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
# Two scans have the same content if these misfits are not passed, and one is at most this much sharper.
_SAME_HISTOGRAM, _SAME_ARCHES, _MOST_SHARPER = 0.012, 0.15, 1.4
# An arch is whole if the contrast falls to this share of its top on both sides.
_FOOT = 0.8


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

    @property
    def has_whole_arch(self) -> bool:
        """Whether its strongest contrast lies between two materials that are both common."""
        dark, bright = self.quantiles(*_ENDS)
        contrasts = (_BLUR @ self.contrasts)[(dark <= self.edges[1:]) & (self.edges[:-1] <= bright)]
        top = int(contrasts.argmax())
        return bool(max(contrasts[: top + 1].min(), contrasts[top:].min()) <= _FOOT * contrasts[top])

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
    for _ in range(2):  # The second round lies around the best of the first.
        maps = _Maps.tried(known, other, _nudged(maps.best_ends))
    if (of_arches := maps.of_arches[maps.best]) > _LARGEST_MISFIT or not is_alone:
        return None
    return _match_of(other, maps.best_ends, bool(maps.lead(_PRECISION) >= _LEAST_RISE * of_arches))


def match_of_same_content(known: GreySignature, other: GreySignature) -> Match | None:
    """As `match`, for scans that hold the same materials in the same shares, such as the same organ.

    There the histograms do tell, so the arches need only have the same shape, and one scan may be the sharper.
    """
    if not (known.has_whole_arch and other.has_whole_arch):
        return None
    ends = known.quantiles(*_ENDS)
    for _ in range(2):
        tried = _nudged(ends)
        gains, offsets = _gains_and_offsets(other, tried)
        ratios, weights = _contrast_ratios(known, other, gains, offsets)
        sharper = ratios @ weights
        of_arches, of_histograms = (
            np.abs(ratios - sharper[:, None]) @ weights,
            _misfits(known, other, gains, offsets)[1],
        )
        ends = tried[best := np.argmin(of_arches / _SAME_ARCHES + of_histograms / _SAME_HISTOGRAM)]
    is_same = of_histograms[best] <= _SAME_HISTOGRAM and of_arches[best] <= _SAME_ARCHES
    return _match_of(other, ends, True) if is_same and abs(sharper[best]) <= np.log(_MOST_SHARPER) else None


def contrast_misfit(known: GreySignature, other: GreySignature) -> float:
    """Of the arches of two scans that are on one grey scale, from 0 to 1."""
    return float(_misfits(known, other, np.ones(1), np.zeros(1))[0][0])


def _nudged(ends: Array) -> Array:
    """(map, end)"""
    return np.asarray(ends + np.stack(np.meshgrid(_NUDGES, _NUDGES), axis=-1).reshape(-1, 2) * np.ptp(ends))


def _gains_and_offsets(other: GreySignature, ends: Array) -> tuple[Array, Array]:
    dark, bright = other.quantiles(*_ENDS)
    gains = np.ptp(ends, axis=1) / (bright - dark)
    return gains, ends[:, 0] - gains * dark


def _match_of(other: GreySignature, ends: Array, is_precise: bool) -> Match:
    own, ((gain,), (offset,)) = other.quantiles(*_ENDS), _gains_and_offsets(other, ends[None])
    return Match(float(gain), float(offset), float(np.abs(ends - own).max() / np.ptp(own)), is_precise)


@dataclass(frozen=True)
class _Maps:
    """Candidates, by where they put the other scan's dark and bright ends."""

    ends: Array
    """(map, end)"""
    of_arches: Array
    misfits: Array

    @classmethod
    def tried(cls, known: GreySignature, other: GreySignature, ends: Array) -> Self:
        of_arches, of_histograms = _misfits(known, other, *_gains_and_offsets(other, ends))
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
    ratios, weights = _contrast_ratios(known, other, gains, offsets)
    gains, offsets = gains[:, None], offsets[:, None]
    greys, margin = other.centres * gains + offsets, 3 * (known.high - known.low) / _BINS
    is_unknown = (greys < known.low - margin) | (greys > known.high + margin)
    of_arches = np.clip(np.abs(ratios), _MISFIT_OF_UNKNOWN_GREYS * is_unknown, 1) @ weights
    expected = np.diff(np.interp(other.edges * gains + offsets, known.edges, known.below))
    return of_arches, 1 - np.sqrt(np.maximum(expected @ _BLUR * (other.shares @ _BLUR), 0)).sum(axis=1)


def _contrast_ratios(known: GreySignature, other: GreySignature, gains: Array, offsets: Array) -> tuple[Array, Array]:
    """(map, bin of `other`): the logarithm of the known contrast over the other's. And the weight of each bin."""
    weights = np.sqrt(other.shares) / np.sqrt(other.shares).sum()
    noise, greys = _NOISE * (weights @ other.contrasts) + 1e-30, other.centres * gains[:, None] + offsets[:, None]
    contrasts = np.interp(greys, known.centres, known.contrasts) / gains[:, None]
    return np.log((contrasts + noise) / np.add(other.contrasts, noise)), weights


def _local_moments(window: Array) -> Array:
    """(mean or standard deviation, pixel)"""
    height, width = window.shape
    around = np.array(
        [window[y : height - 2 + y, x : width - 2 + x].ravel() for y in range(3) for x in range(3)], float
    )
    return np.array([around.mean(axis=0), around.std(axis=0)])
