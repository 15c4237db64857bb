"""Cutting a randomly flipped, turned, shifted, scaled and bent patch out of a window."""

import functools

import numpy as np

from ..core.arrays import Array, Floats
from ..imaging.volumes import mirror
from .protocol import Augmentation

_KNOT_SPACING = 24


def augmented(
    grey: Floats, classes: Array, centre: Array, side: int, ranges: Augmentation, rng: np.random.Generator
) -> tuple[Floats, Array]:
    """Both are (row, column, slice), before and after. Beyond the window, the class is -1."""

    def drawn(most: float, size: int | None = None) -> Array:
        return np.asarray(rng.uniform(-most, most, size) * (rng.random() < ranges.chance))

    z, y, x = (-1 if axis in ranges.flips and rng.random() < min(ranges.chance, 0.5) else 1 for axis in "zyx")
    angle, zoom = np.radians(drawn(ranges.rotation)), np.exp(drawn(np.log1p(ranges.scale)))
    turn = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (y, x)
    offsets = np.indices((side, side)).reshape(2, -1) - side // 2
    places = turn @ offsets + (centre + np.rint(side * drawn(ranges.shift, 2)))[:, None]
    if ranges.elastic and rng.random() < ranges.chance:
        basis = _smooth_basis(side)
        places += (basis @ rng.normal(0, ranges.elastic, (2, *[basis.shape[1]] * 2)) @ basis.T).reshape(2, -1)
    nearest = np.rint(places).astype(np.intp)
    is_inside = ((nearest >= 0) & (nearest < np.array(classes.shape[:2])[:, None])).all(axis=0)
    chosen = np.where(is_inside[:, None], _at(classes, *nearest), -1)
    values = _bilinear(grey, places) * np.float32(1 + drawn(ranges.contrast)) + np.float32(drawn(ranges.contrast))
    return values.reshape(side, side, -1)[..., ::z], chosen.reshape(side, side, -1)[..., ::z]


def _at(image: Array, rows: Array, columns: Array) -> Array:
    height, width = image.shape[:2]
    places = mirror(rows, height) * width + mirror(columns, width)
    return np.asarray(image.reshape(height * width, -1).take(places, axis=0))


def _bilinear(image: Floats, places: Array) -> Floats:
    (rows, columns), (down, right) = np.floor(places).astype(np.intp), (places % 1).astype(np.float32)[..., None]
    if not (down.any() or right.any()):
        return _at(image, rows, columns)
    upper, lower = (
        (1 - right) * _at(image, at, columns) + right * _at(image, at, columns + 1) for at in (rows, rows + 1)
    )
    return np.asarray((1 - down) * upper + down * lower)


@functools.cache
def _smooth_basis(side: int) -> Array:
    """Bells around evenly spaced knots, with unit length at each place."""
    knots = np.arange(-_KNOT_SPACING, side + 2 * _KNOT_SPACING, _KNOT_SPACING)
    bells = np.exp(-(((np.arange(side)[:, None] - knots) / _KNOT_SPACING) ** 2))
    return np.asarray(bells / np.linalg.norm(bells, axis=1, keepdims=True))
