"""A label volume on a coarser grid that loses no surface, however thin the part behind it.

A cell's uint32 word is its label if no surface crosses it. Otherwise it is `CROSSED`, with the mean place of that
surface along z, y and x, in shares of the cell.
"""

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Shape
from .compiled import inlined, kernel

CROSSED = 2**31
_PLACE_BITS = 10
_WHOLE = 2**_PLACE_BITS - 2  # Even, so that the middle is exact.


@inlined
def place_in(word: int, axis: int) -> float:
    """Of the surface in a cell, from 0 to 1."""
    return (word >> _PLACE_BITS * axis & 2**_PLACE_BITS - 1) / _WHOLE if word >= CROSSED else 0.5


@inlined
def _crossed(z: float, y: float, x: float) -> int:
    return int(CROSSED | round(z * _WHOLE) | round(y * _WHOLE) << _PLACE_BITS | round(x * _WHOLE) << 2 * _PLACE_BITS)


@kernel
def cells_of_labels(labels: Array, factors: Shape, out: Array) -> None:
    """Each cell has `factors` voxels, and the faces after them. So `labels` has one more voxel along each axis."""
    depth, height, width = factors
    for cell_z in range(out.shape[0]):
        for cell_y in range(out.shape[1]):
            # The faces at each x of this row of cells: their number, and twice their summed places.
            sums = np.zeros((4, labels.shape[2] - 1), np.int32)
            for z in range(depth):
                for y in range(height):
                    at_z, at_y = cell_z * depth + z, cell_y * height + y
                    row, above, behind = labels[at_z, at_y], labels[at_z + 1, at_y], labels[at_z, at_y + 1]
                    for x in range(sums.shape[1]):
                        up, back, aside = int(row[x] != above[x]), int(row[x] != behind[x]), int(row[x] != row[x + 1])
                        sums[0, x] += up + back + aside
                        sums[1, x] += (up + back + aside) * (2 * z + 1) + up
                        sums[2, x] += (up + back + aside) * (2 * y + 1) + back
                        sums[3, x] += aside
            for cell_x in range(out.shape[2]):
                count = along_z = along_y = along_x = 0
                for x in range(width):
                    at = cell_x * width + x
                    count, along_z, along_y = count + sums[0, at], along_z + sums[1, at], along_y + sums[2, at]
                    along_x += sums[0, at] * (2 * x + 1) + sums[3, at]
                out[cell_z, cell_y, cell_x] = (
                    _crossed(
                        along_z / (2 * count * depth), along_y / (2 * count * height), along_x / (2 * count * width)
                    )
                    if count
                    else labels[cell_z * depth, cell_y * height, cell_x * width]
                )


@kernel
def cells_of_cells(finer: Array, factors: Shape, out: Array) -> None:
    """Each cell has `factors` finer ones."""
    depth, height, width = factors
    for cell_z in range(out.shape[0]):
        for cell_y in range(out.shape[1]):
            for cell_x in range(out.shape[2]):
                word, count, along_z, along_y, along_x = 0, 0, 0.0, 0.0, 0.0
                for z in range(depth):
                    for y in range(height):
                        for x in range(width):
                            word = finer[cell_z * depth + z, cell_y * height + y, cell_x * width + x]
                            if word >= CROSSED:
                                count += 1
                                along_z += (z + place_in(word, 0)) / depth
                                along_y += (y + place_in(word, 1)) / height
                                along_x += (x + place_in(word, 2)) / width
                out[cell_z, cell_y, cell_x] = (
                    _crossed(along_z / count, along_y / count, along_x / count) if count else word
                )
