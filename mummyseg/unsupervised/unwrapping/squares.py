"""Maxima and minima over squares. The compiled filters take a fraction of SciPy's time."""

import numpy as np

from ...core.arrays import Array
from ...imaging.filters import maximum


def grown(image: Array, side: int) -> Array:
    """The side is odd, and the edge is repeated."""
    padded = np.pad(image, side // 2, "edge")[None]
    return np.asarray(maximum(padded, (0, side // 2, side // 2))[0], image.dtype)


def shrunk(mask: Array, side: int) -> Array:
    return ~grown(~mask, side)
