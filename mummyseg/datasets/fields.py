"""Random fields: smooth ones that scale with the volume, and a grain that keeps its size in voxels."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Field = NDArray[np.floating]  # float32, but NumPy's stubs widen it in arithmetic with Python floats
Labels = NDArray[np.uint8]
Shape = tuple[int, int, int]


def unit_axes(shape: Shape) -> tuple[Field, Field, Field]:
    """Broadcastable z, y and x, each running from -1 to 1 across the volume."""
    z, y, x = (np.linspace(-1, 1, size, dtype=np.float32) for size in shape)
    return z[:, None, None], y[None, :, None], x[None, None, :]


def smooth_field(rng: np.random.Generator, shape: Shape, knots: Shape) -> Field:
    """Noise within about ±1, drawn on a coarse grid and enlarged one axis at a time."""
    field: Field = rng.uniform(-1, 1, knots).astype(np.float32)
    for size, count in zip(shape, knots, strict=True):
        spline_weights = ndimage.zoom(np.eye(count, dtype=np.float32), (1, size / count), mode="nearest")
        field = np.tensordot(field, spline_weights, axes=(0, 0))
    return field


def bump(offset: Field, width: float) -> Field:
    """1 where the offset is zero, fading to nothing a few widths away."""
    height: Field = np.exp(-np.square(offset / width))
    return height


class Grain:
    """Endless unit-variance noise with blobs about one unit wide; stretch the coordinates for fibres."""

    def __init__(self, rng: np.random.Generator) -> None:
        tile = ndimage.gaussian_filter(rng.standard_normal((97, 101, 103), np.float32), 1.5, mode="wrap")
        self._tile = tile / tile.std()
        self._rng = rng

    def sample(self, z: Field, y: Field, x: Field) -> Field:
        """Each call starts elsewhere in the tile, so calls are independent of each other."""
        start = self._rng.uniform(0, 100, (3, 1))
        points = 3 * np.stack([z, y, x]) + start
        values: Field = ndimage.map_coordinates(self._tile, points, order=1, mode="grid-wrap")
        return values
