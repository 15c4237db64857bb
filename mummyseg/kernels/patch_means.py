"""Means over a slice's patches of 3×3 pixels."""

import numpy as np

from ..core.arrays import Array, Floats
from .compiled import kernel

PATCH = 3


@kernel
def patch_means(image: Array) -> Floats:
    """The sides are multiples of `PATCH`."""
    means = np.empty((image.shape[0] // PATCH, image.shape[1] // PATCH), np.float32)
    columns = np.empty(image.shape[1], np.float32)
    for row in range(means.shape[0]):
        upper, middle, lower = image[PATCH * row], image[PATCH * row + 1], image[PATCH * row + 2]
        for x in range(len(columns)):
            columns[x] = np.float32(upper[x]) + np.float32(middle[x]) + np.float32(lower[x])
        for x in range(means.shape[1]):
            total = columns[PATCH * x] + columns[PATCH * x + 1] + columns[PATCH * x + 2]
            means[row, x] = total / np.float32(PATCH**2)
    return means
