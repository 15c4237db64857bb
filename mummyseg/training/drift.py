"""Telling brightness that drifts along z from matter that changes along z, with the labels as the judge."""

import itertools

import numpy as np

from ..core.arrays import Array

_CLEAR_GAIN, _NO_HARM = 1.05, 0.97


def levelling_helps(profiles: Array, quantile: int, grey: Array, slices: Array, classes: Array) -> bool:
    """Levelling drift makes the classes' grey values more distinct; levelling real change makes them less.

    The labelled slices may happen to be equally bright. Then it is drift if all grey levels move together.
    """
    before, after = _distinctness(grey, classes), _distinctness(grey - profiles[slices, quantile], classes)
    return after > (_NO_HARM if move_together(profiles, quantile) else _CLEAR_GAIN) * before


def move_together(profiles: Array, quantile: int) -> bool:
    others = np.delete(profiles, quantile, axis=1)
    steadied = (others - profiles[:, [quantile]]).std(axis=0) < others.std(axis=0) / 2
    return bool(steadied.mean() >= 0.5)


def _distinctness(grey: Array, classes: Array) -> float:
    groups = [grey[classes == index].astype(np.float64) for index in np.unique(classes)]
    moments = [(group.mean(), group.var()) for group in groups]
    return float(
        sum(
            abs(mean - other_mean) / np.sqrt(variance + other_variance + 1e-30)
            for (mean, variance), (other_mean, other_variance) in itertools.combinations(moments, 2)
        )
    )
