"""Counting each label's voxels."""

import numpy as np

from ..core.arrays import Array
from .compiled import kernel

_STRETCH, _FEW = 1024, 12


@kernel
def add_counts(labels: Array, counts: Array) -> None:
    """Add to counts[id] the voxels with that id, of a flat array. `np.bincount` would first copy them to 64 bits."""
    for start in range(0, len(labels), _STRETCH):
        stretch = labels[start : start + _STRETCH]
        lowest = highest = stretch[0]
        for at in range(len(stretch)):
            lowest, highest = min(lowest, stretch[at]), max(highest, stretch[at])
        if highest - lowest >= _FEW:
            for at in range(len(stretch)):
                counts[stretch[at]] += 1
            continue
        # A pass for each of a few ids is vectorised, and so many times quicker than one for all.
        counts[lowest] += len(stretch)
        for label in range(lowest + 1, highest + 1):
            count, wanted = np.uint16(0), stretch.dtype.type(label)
            for at in range(len(stretch)):
                count = np.uint16(count + (stretch[at] == wanted))
            counts[label] += count
            counts[lowest] -= count
