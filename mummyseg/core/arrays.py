"""The arrays that cross module borders. Volumes are indexed (z, y, x).

On a GPU they are CuPy's. NumPy hands its functions on to CuPy, and makes new arrays there if given `like`.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Indexes = NDArray[np.int64]


def on_gpu(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def packed(array: Array, dtype: DTypeLike | None = None) -> Array:
    """In C order without gaps, on the same device."""
    return np.ascontiguousarray(array, dtype, like=array)


def downloaded(array: Any) -> Array:
    return np.asarray(array.get() if on_gpu(array) else array)
