"""A 2D mask as its runs along x: rows of (start, stop) in the flattened mask, in rising order."""

import numpy as np

from ..core.arrays import Array
from .compiled import inlined, kernel


@kernel
def number_runs(runs: Array, width: int, by_corners: bool) -> Array:
    """Each run's connected piece, numbered from 1 as they first appear. A run must end before its row does."""
    earlier, above = np.arange(len(runs)), 0
    for run in range(len(runs)):
        start, stop = runs[run, 0] - width - by_corners, runs[run, 1] - width + by_corners
        while runs[above, 1] <= start:
            above += 1
        for other in range(above, run):
            if runs[other, 0] >= stop:
                break
            one, another = _first_of(earlier, run), _first_of(earlier, other)
            earlier[max(one, another)] = min(one, another)
    numbers, count = np.empty(len(runs), np.int64), 0
    for run in range(len(runs)):
        count += earlier[run] == run
        numbers[run] = count if earlier[run] == run else numbers[earlier[run]]
    return numbers


@inlined
def _first_of(earlier: Array, run: int) -> int:
    while earlier[run] != run:
        earlier[run] = earlier[earlier[run]]
        run = earlier[run]
    return run


@kernel
def count_in_runs(runs: Array, width: int, mask: Array) -> Array:
    """How many of each run's pixels are set in another mask."""
    counts = np.zeros(len(runs), np.int64)
    for run in range(len(runs)):
        row, total = _pixels(runs, run, width, mask), 0
        for x in range(len(row)):
            total += row[x]
        counts[run] = total
    return counts


@kernel
def paint_runs(runs: Array, width: int, mask: Array) -> None:
    for run in range(len(runs)):
        _pixels(runs, run, width, mask)[:] = True


@inlined
def _pixels(runs: Array, run: int, width: int, mask: Array) -> Array:
    y = runs[run, 0] // width
    pixels: Array = mask[y, runs[run, 0] - y * width : runs[run, 1] - y * width]
    return pixels
