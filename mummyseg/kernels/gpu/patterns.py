"""Local binary patterns."""

from numba import cuda

from ...core.arrays import Bytes, Floats
from ..patterns import pattern
from .launch import gpu_kernel, launch


def encode(values: Floats, row: int, column: int, codes: Bytes) -> None:
    launch(_encode, (len(values) - 2 * (row + column),), values, row, column, codes)


@gpu_kernel
def _encode(values: Floats, row: int, column: int, codes: Bytes) -> None:
    i = cuda.grid(1) + row + column
    if i + row + column < len(values):
        codes[i] = pattern(
            (values[i - row - column], values[i - row], values[i - row + column]),
            (values[i - column], values[i], values[i + column]),
            (values[i + row - column], values[i + row], values[i + row + column]),
        )
