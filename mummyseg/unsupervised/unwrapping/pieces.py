"""The connected pieces of a slice's mask. They are held as runs, of which there are far fewer than pixels."""

from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...kernels.runs import count_in_runs, number_runs, paint_runs


class Pieces:
    """Pixels are joined by their sides, and if asked, by their corners too.

    Arrays by piece start with an entry for 0, which is no piece.
    """

    def __init__(self, mask: Array, by_corners: bool = False) -> None:
        self._shape, self._width = mask.shape, mask.shape[1] + 1
        spaced = np.zeros(len(mask) * self._width + 1, bool)  # A gap before and after each row.
        spaced[1:].reshape(len(mask), -1)[:, :-1] = mask
        self._runs = np.flatnonzero(spaced[1:] != spaced[:-1]).reshape(-1, 2)
        self._numbers = number_runs(self._runs, np.ones(len(self._runs), np.uint8), np.array([self._width]), by_corners)

    @cached_property
    def areas(self) -> Array:
        return self._totals(self._runs[:, 1] - self._runs[:, 0])

    def count(self, where: Array) -> Array:
        """By piece, its pixels in another mask."""
        return self._totals(count_in_runs(self._runs, np.ascontiguousarray(where)[None]))

    def on_edges(self) -> Array:
        """By piece, its pixels along each of the slice's four edges, added up."""
        (starts, stops), (height, width) = self._runs.T, self._shape
        rows = starts // self._width
        first, last = starts - rows * self._width, stops - rows * self._width
        return self._totals((last - first) * (1 * (rows == 0) + (rows == height - 1)) + (first == 0) + (last == width))

    def mask(self, is_chosen: Array) -> Array:
        """The pixels of the chosen pieces."""
        mask, runs = np.zeros(self._shape, bool), self._runs.compress(is_chosen[self._numbers], axis=0)
        paint_runs(runs, np.ones(len(runs), bool), mask[None])
        return mask

    def _totals(self, by_run: Array) -> Array:
        return np.bincount(self._numbers, by_run, minlength=1).astype(np.int64)


def without_specks(mask: Array, least_area: float) -> Array:
    pieces = Pieces(mask, by_corners=True)
    return pieces.mask(pieces.areas >= least_area)


def touched(mask: Array, where: Array) -> Array:
    """The pieces of a mask that have a pixel in another."""
    pieces = Pieces(mask)
    return pieces.mask(pieces.count(where) > 0)
