"""Looking values up in a table."""

import numpy as np

from ..core.arrays import Array
from .compiled import kernel


@kernel
def looked_up(table: Array, indexes: Array) -> Array:
    """`table[indexes]`, and 0 outside the table. NumPy would first copy the indexes to 64 bits."""
    flat, values = indexes.ravel(), np.empty(indexes.size, table.dtype)
    for at in range(len(flat)):
        values[at] = table[flat[at]] if 0 <= flat[at] < len(table) else 0
    return values.reshape(indexes.shape)
