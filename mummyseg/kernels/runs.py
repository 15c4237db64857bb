"""Masks and labels as their runs along x, and the connected pieces of those.

Runs are rows of (start, stop) in rising order. They count in the flattened array, as if it had a gap after each row and
an empty row after each slice, so that none seems to touch one on the far side.
"""

import numpy as np

from ..core.arrays import Array
from .compiled import inlined, kernel


@kernel
def runs_of(labels: Array) -> tuple[Array, Array]:
    """Of a (z, y, x) array, with each run's label."""
    (depth, height, width), count = labels.shape, 0
    for z in range(depth):
        for y in range(height):
            row = labels[z, y]
            for x in range(width - 1):
                count += row[x] != row[x + 1]
    count += depth * height
    runs, values, run = np.empty((count, 2), np.int64), np.empty(count, np.uint16), 0
    for z in range(depth):
        for y in range(height):
            row, first, start = labels[z, y], (z * (height + 1) + y) * (width + 1), 0
            while start < width:
                stop = _run_end(row, start)
                runs[run, 0], runs[run, 1], values[run] = first + start, first + stop, row[start]
                run, start = run + 1, stop
    return runs, values


@inlined
def _run_end(row: Array, start: int) -> int:
    stop, value = start + 1, row[start]
    while stop < len(row) and row[np.uint64(stop)] == value:
        stop += 1
    return stop


@kernel
def number_runs(runs: Array, values: Array, steps_back: Array, by_corners: bool) -> Array:
    """Each run's piece, from 1 as they first appear. It joins those of its value in the rows `steps_back`."""
    earlier = np.arange(len(runs))
    for step in steps_back:
        first = 0
        for run in range(len(runs)):
            start, stop = runs[run, 0] - step - by_corners, runs[run, 1] - step + by_corners
            while runs[first, 1] <= start:
                first += 1
            for other in range(first, run):
                if runs[other, 0] >= stop:
                    break
                if values[other] == values[run]:
                    _join(earlier, run, other)
    return _numbered(earlier)


@kernel
def number_linked(count: int, links: Array) -> Array:
    """Likewise for any `count` things, given the (link, 2) pairs that are joined."""
    earlier = np.arange(count)
    for link in range(len(links)):
        _join(earlier, links[link, 0], links[link, 1])
    return _numbered(earlier)


@inlined
def _join(earlier: Array, one: int, other: int) -> None:
    """Each entry points to an earlier one of its piece, and the first to itself."""
    while earlier[one] != earlier[other]:
        if earlier[one] < earlier[other]:
            one, other = other, one
        above, earlier[one] = earlier[one], earlier[other]
        one = above


@inlined
def _numbered(earlier: Array) -> Array:
    numbers, count = np.empty(len(earlier), np.int64), 0
    for at in range(len(earlier)):
        count += earlier[at] == at
        numbers[at] = count if earlier[at] == at else numbers[earlier[at]]
    return numbers


@kernel
def count_in_runs(runs: Array, mask: Array) -> Array:
    """How many of each run's voxels are set in a (z, y, x) mask."""
    counts = np.zeros(len(runs), np.int64)
    for run in range(len(runs)):
        row, total = _voxels(runs, run, mask), 0
        for x in range(len(row)):
            total += row[x]
        counts[run] = total
    return counts


@kernel
def paint_runs(runs: Array, values: Array, out: Array) -> None:
    """Give each run its value in a (z, y, x) array."""
    for run in range(len(runs)):
        row, value = _voxels(runs, run, out), values[run]
        for x in range(len(row)):
            row[x] = value


@inlined
def _voxels(runs: Array, run: int, volume: Array) -> Array:
    row, x = divmod(runs[run, 0], volume.shape[2] + 1)
    z, y = divmod(row, volume.shape[1] + 1)
    voxels: Array = volume[z, y, x : x + runs[run, 1] - runs[run, 0]]
    return voxels


@kernel
def first_runs_down(mask: Array) -> tuple[Array, Array]:
    """For each column of a 2D mask: the row in which its first run starts, and its length. Without one, both are 0."""
    starts, lengths = np.zeros(mask.shape[1], np.int64), np.zeros(mask.shape[1], np.int64)
    for y in range(mask.shape[0]):
        row = mask[y]
        for x in range(len(row)):
            starts[x] = y if row[x] & (lengths[x] == 0) else starts[x]
            lengths[x] += row[x] & (starts[x] + lengths[x] == y)
    return starts, lengths
