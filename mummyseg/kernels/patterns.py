"""Uniform local binary patterns, of eight samples on the unit circle."""

from typing import Any

import numpy as np

from ..core.arrays import Bytes, Floats
from .compiled import inlined, kernel, twinned


@twinned
@kernel
def encode(values: Floats, row: int, column: int, codes: Bytes) -> None:
    """Code each voxel of a flattened volume; those on its faces get nonsense or nothing."""
    north_west, north, north_east = values, values[column:], values[2 * column :]
    west, centre, east = values[row:], values[row + column :], values[row + 2 * column :]
    south_west, south, south_east = (
        values[2 * row :],
        values[2 * row + column :],
        values[2 * (row + column) :],
    )
    out = codes[row + column :]
    for i in range(len(south_east)):
        out[i] = pattern(
            (north_west[i], north[i], north_east[i]),
            (west[i], centre[i], east[i]),
            (south_west[i], south[i], south_east[i]),
        )


@inlined
def pattern(above: Any, middle: Any, below: Any) -> Any:
    """Of three rows of three values."""
    here = np.float64(middle[1])
    n, e, s, w = above[1] - here, middle[2] - here, below[1] - here, middle[0] - here
    b0, b1 = n >= 0, _diagonal(above[2] - here, n, e)
    b2, b3 = e >= 0, _diagonal(below[2] - here, s, e)
    b4, b5 = s >= 0, _diagonal(below[0] - here, s, w)
    b6, b7 = w >= 0, _diagonal(above[0] - here, n, w)
    # Changes come in pairs round a circle, so the last step need not be counted.
    changes = (b0 ^ b1) + (b1 ^ b2) + (b2 ^ b3) + (b3 ^ b4) + (b4 ^ b5) + (b5 ^ b6) + (b6 ^ b7)
    return b0 + b1 + b2 + b3 + b4 + b5 + b6 + b7 if changes <= 2 else 9


@inlined
def _diagonal(corner: float, side: float, other_side: float) -> bool:
    """Whether the bilinear sample on the unit circle reaches the centre; exact for whole grey values."""
    return 70711 * corner + 29289 * (side + other_side) >= 0
