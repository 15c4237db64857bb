"""The finite Radon transform of square tiles whose side is a prime."""

import numpy as np

from ...core.arrays import Array


def _lines(side: int) -> Array:
    """(slope, offset, y, x): 1 where a line runs. Lines wrap around, and the last slope is that of the rows."""
    y, x = np.indices((side, side))
    offsets = np.array([*((x - slope * y) % side for slope in range(side)), y])
    return np.asarray(offsets[:, None] == np.arange(side)[:, None, None], float)


def finite_radon(tiles: Array) -> Array:
    """From (..., y, x) to the sums along lines, as (..., slope, offset)."""
    return np.tensordot(tiles, _lines(tiles.shape[-1]), ((-2, -1), (2, 3)))


def inverse_radon(sums: Array) -> Array:
    """The lines through a pixel cover every other pixel once, so together they hold the total and `side` times it."""
    side, total = sums.shape[-1], sums.sum(axis=-1).mean(axis=-1)
    return np.asarray((np.tensordot(sums, _lines(side), 2) - total[..., None, None]) / side)
