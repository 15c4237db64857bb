"""Counts of uniform local binary patterns in a square around the voxel (Ojala et al. 2002)."""

from typing import Literal

import numpy as np
from pydantic import Field

from ..arrays import Bytes, Floats
from ..compiled import inlined, kernel
from ..filters import trimmed
from ..geometry import Shape, Spacing, as_shape
from .base import Feature, radii
from .counting import LARGEST_RADIUS, count_codes

Plane = Literal["xy", "xz", "yz"]

_AXES = {"xy": (1, 2), "xz": (0, 2), "yz": (0, 1)}
_CODES = 10


class LocalBinaryPatterns(Feature):
    kind: str = "lbp"
    radius: int = Field(ge=0, le=LARGEST_RADIUS)
    planes: tuple[Plane, ...] = Field(default=("xy", "xz", "yz"), min_length=1)

    def columns(self) -> list[str]:
        return [f"lbp {plane} r={self.radius} code {code}" for plane in self.planes for code in range(_CODES)]

    def halo(self, spacing: Spacing) -> Shape:
        return as_shape(radius + 1 for radius in radii(self.radius, spacing))

    def compute(self, padded: Floats, spacing: Spacing, out: Floats) -> None:
        window = radii(self.radius, spacing)
        for index, plane in enumerate(self.planes):
            axes = _AXES[plane]
            slab = np.ascontiguousarray(trimmed(padded, [0 if a in axes else window[a] for a in range(3)]))
            rows, columns = (slab.strides[axis] // slab.itemsize for axis in axes)
            codes = np.empty(slab.shape, np.uint8)
            _encode(slab.ravel(), rows, columns, codes.ravel())
            inner = np.ascontiguousarray(trimmed(codes, (1, 1, 1)))
            count_codes(inner, out[index * _CODES : (index + 1) * _CODES])


@kernel
def _encode(values: Floats, row: int, column: int, codes: Bytes) -> None:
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
        here = np.float64(centre[i])
        n, e, s, w = north[i] - here, east[i] - here, south[i] - here, west[i] - here
        b0, b1 = n >= 0, _diagonal(north_east[i] - here, n, e)
        b2, b3 = e >= 0, _diagonal(south_east[i] - here, s, e)
        b4, b5 = s >= 0, _diagonal(south_west[i] - here, s, w)
        b6, b7 = w >= 0, _diagonal(north_west[i] - here, n, w)
        # Changes come in pairs round a circle, so the last step need not be counted.
        changes = (b0 ^ b1) + (b1 ^ b2) + (b2 ^ b3) + (b3 ^ b4) + (b4 ^ b5) + (b5 ^ b6) + (b6 ^ b7)
        out[i] = b0 + b1 + b2 + b3 + b4 + b5 + b6 + b7 if changes <= 2 else 9


@inlined
def _diagonal(corner: float, side: float, other_side: float) -> bool:
    """Whether the bilinear sample on the unit circle reaches the centre; exact for whole grey values."""
    return 70711 * corner + 29289 * (side + other_side) >= 0
