"""Knowing a crop of a scan by the drift of its slices' brightness.

A crop in y and x has other matter than its whole slices, so a drift estimated from it is partly anatomy.
"""

import numpy as np

from ..core.arrays import Array
from ..core.records import Record, Vector

_FEWEST_SLICES = 8
# Of the crop's variance from slice to slice, which the known drift may leave unexplained.
_MOST_UNEXPLAINED = 0.5


class KnownDrift(Record):
    """Of a scan that a model has learnt from."""

    offsets: Vector
    """The grey to take off each slice."""
    slice_pixels: int

    def of_crop(self, estimate: Array, slice_pixels: int, tolerance: float) -> Array | None:
        """The offsets of the slices that a crop is from, or None if it is no crop of this scan.

        `estimate` is the drift as the crop shows it. Its level may be off by `tolerance`, in grey values.
        """
        count = len(estimate)
        if slice_pixels >= self.slice_pixels or not _FEWEST_SLICES <= count <= len(self.offsets):
            return None
        misfits = [
            _misfit(estimate, self.offsets[start : start + count], tolerance)
            for start in range(len(self.offsets) - count + 1)
        ]
        start = int(np.argmin(misfits))
        return self.offsets[start : start + count] if misfits[start] < _MOST_UNEXPLAINED else None


def _misfit(estimate: Array, offsets: Array, tolerance: float) -> float:
    """Bands show in the steps between slices. A slow drift shows in the values themselves, but another scan may well
    have the like, so there the level must agree more closely."""
    rest = estimate - offsets
    level = _MOST_UNEXPLAINED * (rest.mean() / tolerance) ** 2
    of_values, of_steps = ((np.diff(rest, n).var() + 1e-30) / (np.diff(estimate, n).var() + 1e-30) for n in (0, 1))
    return float(min(of_steps + level, of_values + 25 * level))
