"""Mapping how far each part of the scan lies from each class's labels."""

import edt
import numpy as np

from ..classifiers.base import Samples
from ..core.geometry import Box, Shape, Spacing
from ..model.nearness import STEPS_PER_UNIT, Nearness

_MOST_CELLS, _MOST_VALUES = 2**19, 2**22
# In cells. Beyond it all classes are equally remote, so that an object far from all labels is judged by its looks.
_FARTHEST = 20


def nearness_of(samples: Samples, shape: Shape, spacing: Spacing) -> Nearness:
    assert samples.positions is not None
    level, most = 1, min(_MOST_CELLS, _MOST_VALUES // samples.class_count)
    while (grid := Box.of(shape).coarser(level)).size > most:
        level += 1
    remoteness = np.empty((samples.class_count, *grid.shape), np.uint8)
    for index, own in enumerate(remoteness):
        is_free = np.ones(grid.shape, bool)
        is_free[*(samples.positions[samples.classes == index] >> level).T] = False
        distances = np.full(grid.shape, np.inf) if is_free.all() else edt.edt(is_free, anisotropy=spacing)
        own[...] = np.rint(STEPS_PER_UNIT * np.log1p(np.minimum(distances, _FARTHEST)))
    return Nearness(shape=shape, level=level, remoteness=remoteness)
