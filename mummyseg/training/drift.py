"""Telling brightness that drifts along z from matter that changes along z, with the labels as the judge."""

import itertools

import numpy as np

from ..arrays import Array

_LEAST_GAIN = 1.05


def levelling_helps(grey: Array, offsets: Array, classes: Array) -> bool:
    """Levelling drift makes the classes' grey values more distinct; levelling real change makes them less."""
    return _distinctness(grey - offsets, classes) > _LEAST_GAIN * _distinctness(grey, classes)


def _distinctness(grey: Array, classes: Array) -> float:
    groups = [grey[classes == index].astype(np.float64) for index in np.unique(classes)]
    moments = [(group.mean(), group.var()) for group in groups]
    return float(
        sum(
            abs(mean - other_mean) / np.sqrt(variance + other_variance + 1e-30)
            for (mean, variance), (other_mean, other_variance) in itertools.combinations(moments, 2)
        )
    )
