"""Choosing slices to label, so that the uncertain parts of the scan all lie near a labelled one."""

from collections.abc import Collection

import numpy as np

from ..core.arrays import Array

_MOST_CANDIDATES = 1000


def next_slices(uncertainty: Array, labelled: Collection[int], count: int) -> list[int]:
    """Best first. Each pick most lowers the distance to the nearest labelled slice, weighed by uncertainty."""
    slices = np.arange(len(uncertainty))
    distance = np.full(len(slices), len(slices))
    for z in labelled:
        distance = np.minimum(distance, np.abs(slices - z))
    weights, chosen = uncertainty**2 + 1e-9, list[int]()
    while len(chosen) < count and distance.any():
        free = np.flatnonzero(distance)
        candidates = free[:: len(free) // _MOST_CANDIDATES + 1]
        best = min(candidates, key=lambda z: float(weights @ np.minimum(distance, np.abs(slices - z))))
        chosen.append(int(best))
        distance = np.minimum(distance, np.abs(slices - best))
    return chosen
