"""Filling the voxels that hold no grey value, so that they spoil no filter that reaches them.

These are NaN, infinity, numbers such as -3.4e38, and a value such as -9999 that lies alone far below the scan's others.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, array_like

_HUGE = np.float32(1e19)
"""Squares of larger numbers overflow float32."""
_LOWEST_HU = -4096
# How many grey ranges below the scan a marker lies: a few if it is no CT number, and else many, as it may be air.
_FAR, _VERY_FAR = 2, 50
_SURVEYED_SLICES, _MOST_MARKERS = 9, 3
_GLANCE, _SURVEYED_SIDE, _BLOCK = 32, 256, 4
_AROUND = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])


@dataclass(frozen=True)
class GreyLimits:
    """The dark end of a scan's grey values."""

    air: float
    """The typical value of the darkest material."""
    floor: float
    """An isolated value below it marks missing data."""

    @classmethod
    def of(cls, images: Iterable[Array]) -> Self | None:
        """From a few (y, x) slices. None if they hold no data."""
        blocks = np.concatenate([_blocks(image) for image in images])
        real = blocks[np.abs(blocks) < _HUGE]
        for _ in range(_MOST_MARKERS):
            if real.size and (marker := _isolated_low(real)) is not None:
                real = real[real > marker]
        floor = -np.inf
        if real.size and (span := np.quantile(real, 0.99) - real.min()):
            floor = max(min(real.min() - _FAR * span, _LOWEST_HU), real.min() - _VERY_FAR * span)
        is_data = (np.abs(blocks) < _HUGE) & (blocks >= floor)
        if not (counts := is_data.sum(axis=1)).any():
            return None
        # Means of blocks hold little noise, so the dark ones lie near the middle of the air's values.
        means = np.where(is_data, blocks, 0).sum(axis=1)[counts == counts.max()] / counts.max()
        return cls(float(np.quantile(means, 0.02)), float(floor))


Survey = Callable[[], GreyLimits | None]
"""Gives a scan's limits. It is called only for a slice that may lack data."""


def surveyed_slices(depth: int) -> list[int]:
    """The z of the slices from which a scan's `GreyLimits` are taken."""
    return sorted({depth * (2 * part + 1) // (2 * _SURVEYED_SLICES) for part in range(_SURVEYED_SLICES)})


def no_data_in(image: Array, survey: Survey | None = None) -> Array | None:
    """Where a (y, x) slice holds no data, or None if it has data everywhere. Without `survey`, it is judged alone."""
    kind, missing, real = image.dtype.kind, None, image
    if kind not in "if" or (kind == "i" and image.min() > _LOWEST_HU):
        return None
    if kind == "f" and not (image.min() > -_HUGE and image.max() < _HUGE):
        missing = ~(np.abs(image) < _HUGE)
        real = image[~missing]
    for _ in range(_MOST_MARKERS):
        if not real.size or (marker := _isolated_low(real)) is None or marker >= _limits(image, survey).floor:
            break
        missing = image <= marker if missing is None else missing | (image <= marker)
        real = real[real > marker]
    return missing


def has_data(image: Array, survey: Survey | None = None) -> bool:
    """Whether any voxel of a (y, x) slice holds a grey value."""
    return (missing := no_data_in(image, survey)) is None or not missing.all()


def fill_no_data(
    image: Array,
    survey: Survey | None = None,
    value: float | None = None,
    beside: Iterable[Array] = (),
) -> Array:
    """A (y, x) slice with grey values where it had no data. One with data everywhere is returned as it is.

    A gap one voxel wide takes its neighbours' values, and a wider one the value of air.

    Parameters
    ----------
    survey : gives the limits of the whole scan, which are safer than those of one slice
    value : is put in every gap instead
    beside : the two neighbouring slices. They are read only to make a slice that has no data at all.
    """
    if (missing := no_data_in(image, survey)) is None:
        return image
    if value is None and missing.all():
        others = list(itertools.takewhile(lambda other: has_data(other, survey), beside))
        if len(others) == 2:
            return np.asarray(np.mean([fill_no_data(other, survey) for other in others], axis=0), image.dtype)
    filled = image.copy()
    filled[missing] = _limits(image, survey).air if value is None else value
    if value is None:
        _fill_narrow_gaps(filled, missing)
    return filled


def fill_scan(scan: Array) -> Array:
    """`fill_no_data` for a (z, y, x) array, as `ingest` applies it. The array is copied only if it has gaps."""
    survey, result = functools.cache(lambda: GreyLimits.of(scan[z] for z in surveyed_slices(len(scan)))), scan

    for z, image in enumerate(scan):
        beside = [scan[other] for other in (z + 1, z - 1) if 0 <= other < len(scan)]
        if (filled := fill_no_data(image, survey, beside=beside)) is not image:
            if result is scan:
                result = array_like(scan, scan.shape, scan.dtype)
                result[:] = scan
            result[z] = filled
    return result


def _limits(image: Array, survey: Survey | None) -> GreyLimits:
    return (survey and survey()) or GreyLimits.of([image]) or GreyLimits(0, -np.inf)


def _isolated_low(values: Array) -> float | None:
    """Just above the lowest value, if that is negative and no other comes half as low. -32767 goes with -32768."""
    if (low := float(values.min())) >= 0:
        return None
    marker, flat = low * 0.9999, values.ravel()
    for part in (flat[:: flat.size // _GLANCE**2 | 1], flat):  # A glance settles nearly every slice.
        if ((part > np.float64(marker)) & (part <= np.float64(low / 2))).any():
            return None
    return marker


def _blocks(image: Array) -> Array:
    """Small squares from all over a slice, as (square, value)."""
    rows, columns = (
        (np.arange(0, side, max(_BLOCK, side // _SURVEYED_SIDE * _BLOCK))[:, None] + np.arange(_BLOCK)).clip(
            0, side - 1
        )
        for side in image.shape
    )
    return np.asarray(image[rows[:, None, :, None], columns[None, :, None, :]], np.float64).reshape(-1, _BLOCK**2)


def _fill_narrow_gaps(image: Array, missing: Array) -> None:
    """Give each missing voxel with data in most of its eight neighbours the median of those."""
    is_data = np.pad(~missing, 1)
    height, width = image.shape
    counts = sum(is_data[1 + y : 1 + y + height, 1 + x : 1 + x + width].view(np.uint8) for y, x in _AROUND)
    rows, columns = np.nonzero(missing & (counts > len(_AROUND) // 2))
    if len(rows):
        y, x = rows[:, None] + _AROUND[:, 0], columns[:, None] + _AROUND[:, 1]
        values = np.where(is_data[y + 1, x + 1], image[y.clip(0, height - 1), x.clip(0, width - 1)], np.nan)
        image[rows, columns] = np.nanmedian(values, axis=1)
