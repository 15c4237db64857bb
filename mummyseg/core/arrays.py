"""The arrays that cross module borders. Volumes are indexed (z, y, x).

On a GPU they are CuPy's. NumPy hands its functions on to CuPy, and makes new arrays there if given `like`.
"""

import importlib
import math
import tempfile
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Indexes = NDArray[np.int64]

_ZEROS = 2**24


def on_gpu(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def packed(array: Array, dtype: DTypeLike | None = None) -> Array:
    """In C order without gaps, on the same device."""
    return np.ascontiguousarray(array, dtype, like=array)


def flattened(volume: Array) -> tuple[Floats, int, int]:
    """The memory that a volume spans, as float32, and its steps along z and y. A view of whole rows is not copied."""
    if volume.dtype != np.float32 or volume.strides[2] != volume.itemsize or min(volume.strides) <= 0:
        volume = packed(volume, np.float32)
    depth, height, width = volume.shape
    dz, dy = (stride // volume.itemsize for stride in volume.strides[:2])
    library = importlib.import_module("cupy") if on_gpu(volume) else np
    span = (depth - 1) * dz + (height - 1) * dy + width
    return library.lib.stride_tricks.as_strided(volume, (span,), (volume.itemsize,)), dz, dy


def downloaded(array: Any) -> Array:
    return np.asarray(array.get() if on_gpu(array) else array)


def array_like(other: object, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An empty array: in memory if the other is, and else in a temporary file that goes with it."""
    base = other
    while isinstance(base, np.ndarray) and not isinstance(base, np.memmap):
        base = base.base
    if isinstance(other, np.ndarray) and not isinstance(base, np.memmap):
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        # A full disk is then an error here, and not a crash at some later write.
        for start in range(0, size := math.prod(shape) * np.dtype(dtype).itemsize, _ZEROS):
            file.write(bytes(min(_ZEROS, size - start)))
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))
