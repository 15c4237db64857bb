"""Where a result is least sure."""

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Box, Shape, Spacing, as_shape

_CELLS_ACROSS = 12


def doubtful_places(uncertainty: Array, spacing: Spacing, count: int) -> list[Shape]:
    """Up to so many voxels of a (z, y, x) volume, well apart, in the parts with the most uncertainty.

    A part is about a twelfth of the volume across, so a wide doubtful patch outweighs the thin line along any border.
    """
    shape, sides = np.array(uncertainty.shape), np.array(spacing)
    cell = np.maximum(np.round(np.prod(shape * sides) ** (1 / 3) / _CELLS_ACROSS / sides), 1).astype(int)
    sums = uncertainty
    for axis in range(3):
        sums = np.add.reduceat(sums, np.arange(0, shape[axis], cell[axis]), axis, np.uint32)
    places = []
    while len(places) < count and sums.any():
        worst = as_shape(np.unravel_index(sums.argmax(), sums.shape))
        box = Box.of(cell).moved(as_shape(cell * worst)).clipped(as_shape(shape))
        z = int(uncertainty[box.slices].sum(axis=(1, 2)).argmax())
        image = uncertainty[box.slices][z]
        y, x = np.unravel_index(image.argmax(), image.shape)
        places.append(as_shape(np.add(box.start, (z, y, x))))
        sums[Box.of((1, 1, 1)).moved(worst).grown((2, 2, 2)).clipped(as_shape(sums.shape)).slices] = 0
    return places
