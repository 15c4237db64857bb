"""Choosing the columns that earn their cost.

A scout network is quickly taught with a heavy penalty on its weights, so that it leans only on what it needs. The
columns that it leans on least for their price go, and a new scout learns to do without them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..classifiers.base import Samples, limited_to, thinned
from ..classifiers.perceptron import Perceptron
from ..core.arrays import Indexes
from ..core.geometry import Spacing
from ..features.base import Feature

Columns = frozenset[int]

_SCOUT = Perceptron(layers=(32, 16), batches=1000, penalty=0.4)
_SCOUTED_SAMPLES = 50_000
# The power of its price by which a group's worth is divided. With 1, many cheap columns push out the few that matter.
_THRIFT = 0.4
# A scout is taught anew once the price has fallen to this share.
_FRESH_SCOUT = 0.75
# What a column costs beyond its feature's work, since some voxels' values are fetched and weighed.
_USE_WORK = 0.22
# A level has an eighth of the voxels of the one before, but wider halos.
_LEVEL_SHARE = 0.25


def best_columns(lessons: Samples, count: int) -> Indexes:
    return _pruned(lessons, [frozenset([each]) for each in range(lessons.features.shape[1])], len, count)


def best_features(
    lessons: Samples, features: Sequence[Feature], spacing: Spacing, work: float
) -> tuple[list[Feature], Indexes]:
    """Parts of the features that take at most this `work` together, and where their columns lie in the lessons."""
    offers, first = [], 0
    for feature in sorted(features, key=lambda each: each.scale):
        offers.append(_Offer(feature, spacing, first))
        first += len(feature.columns())
    groups = [group for offer in offers for group in offer.groups()]
    kept = _pruned(lessons, groups, lambda columns: sum(each.work(columns & each.columns) for each in offers), work)
    chosen = [(offer, part) for offer in offers for part in offer.parts(offer.columns.intersection(kept.tolist()))]
    return [part for _, part in chosen], np.array([column for offer, part in chosen for column in offer.places(part)])


def seeing(samples: Samples, columns: Indexes) -> Samples:
    return replace(samples, features=samples.features.take(columns, axis=1))


class _Offer:
    """A feature whose columns start at `first`."""

    def __init__(self, feature: Feature, spacing: Spacing, first: int) -> None:
        self._feature, self._spacing, self._first, self._names = feature, spacing, first, feature.columns()
        self.columns, self.work = frozenset(self.places(feature)), functools.cache(self._work)

    def places(self, part: Feature) -> list[int]:
        return [self._first + self._names.index(name) for name in part.columns()]

    def parts(self, columns: Columns) -> list[Feature]:
        return self._feature.keeping({self._names[each - self._first] for each in columns})

    def groups(self) -> list[Columns]:
        """Of columns that are computed together, and so are best dropped together."""
        smallest = (part for column in self.columns for part in self.parts(frozenset([column])))
        return list(dict.fromkeys([*(frozenset(self.places(part)) for part in smallest), self.columns]))

    def _work(self, columns: Columns) -> float:
        return sum(
            part.work(part.own_spacing(self._spacing)) * _LEVEL_SHARE**part.scale + _USE_WORK * len(part.columns())
            for part in self.parts(columns)
        )


def _pruned(lessons: Samples, groups: Sequence[Columns], price: Callable[[Columns], float], most: float) -> Indexes:
    kept = frozenset(range(lessons.features.shape[1]))
    lessons, scouted_at = thinned(lessons, lessons.weights, _SCOUTED_SAMPLES), math.inf
    while (now := price(kept)) > most:
        if now < _FRESH_SCOUT * scouted_at:
            worth, scouted_at = _worth(lessons, sorted(kept)), now
        savings = {group & kept: now - price(kept - group) for group in groups if group & kept and kept - group}
        if not (
            losses := {
                group: sum(map(worth.__getitem__, group)) / saved**_THRIFT
                for group, saved in savings.items()
                if saved > 0
            }
        ):
            break
        kept -= min(losses, key=losses.__getitem__)
    return np.array(sorted(kept))


def _worth(lessons: Samples, columns: list[int]) -> dict[int, float]:
    seen = seeing(lessons, np.array(columns))
    with limited_to(1):
        scout = _SCOUT.fitted_as_given(seen)
    worth = scout.importances(len(columns)) * scout.scaling(seen.features[::8]).var(axis=0)
    return dict(zip(columns, worth.tolist(), strict=True))
