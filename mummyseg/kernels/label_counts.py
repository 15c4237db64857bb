"""Counting each label's voxels."""

from ..core.arrays import Array
from .compiled import kernel

_STRETCH = 64


@kernel
def add_counts(labels: Array, counts: Array) -> None:
    """Add to counts[id] the voxels with that id, of a flat array. `np.bincount` would first copy them to 64 bits."""
    for start in range(0, len(labels), _STRETCH):
        stretch = labels[start : start + _STRETCH]
        first, is_mixed = stretch[0], False
        for at in range(len(stretch)):
            is_mixed |= stretch[at] != first
        if is_mixed:
            for at in range(len(stretch)):
                counts[stretch[at]] += 1
        else:
            counts[first] += len(stretch)
