"""Moving each border to half way between the greys on its two sides."""

from typing import Self

import numpy as np

from ...core.arrays import Array, Bytes, Floats
from ...core.geometry import Shape
from ...core.records import Record
from ...imaging.filters import correlate, maximum, minimum, trimmed
from .base import classes_between

HALO: Shape = (3, 3, 3)
_WINDOW: Shape = (2, 2, 2)
_BLUR = np.array([0.25, 0.5, 0.25], np.float32)


class LocalBorders(Record):
    """A small object never reaches its class's grey, so one threshold for the whole scan makes it too small."""

    thresholds: tuple[float, ...]
    means: tuple[float, ...]

    @classmethod
    def of(cls, values: Floats, thresholds: list[float]) -> Self:
        classes, ends = classes_between(values, np.array(thresholds)).ravel(), [thresholds[0], *thresholds]
        counts, sums = (np.bincount(classes, weights, len(ends)) for weights in (None, values.ravel()))
        return cls(thresholds=tuple(thresholds), means=np.where(counts, sums / np.maximum(counts, 1), ends).tolist())

    def moved(self, classes: Bytes, values: Floats) -> Array:
        """`values` has `HALO` around the classes."""
        blurred, means = correlate(values, [_BLUR] * 3), np.array(self.means, np.float32)
        low, high = minimum(blurred, _WINDOW), maximum(blurred, _WINDOW)
        darker, brighter = (classes_between(each, np.array(self.thresholds)) for each in (low, high))
        middle = (np.maximum(low, means[darker]) + np.minimum(high, means[brighter])) / 2
        return np.where(darker == brighter, classes, np.where(trimmed(values, HALO) > middle, brighter, darker))
