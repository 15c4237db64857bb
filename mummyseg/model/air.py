"""Plain air, which needs no features, and the specks in it. Both go by cells on one grid for the whole scan."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
from pydantic import Field

from ..core.arrays import Array, Floats, downloaded
from ..core.geometry import Box, as_shape
from ..core.records import Record
from ..imaging.filters import maximum, minimum
from ..imaging.volumes import Volume
from ..kernels.decisions import decide

CELL_LEVEL = 3
"""A cell is a voxel of this level: 8×8×8 of the scan."""
# The most by which the blurred cells around a speck differ, over its contrast. A cube of 9 voxels a side gives this.
_ALONE = 0.1
# Enough to win, and little enough to show as doubt.
_SPECK_SHARE = 0.6


class Air(Record):
    """A cell is air if all is dark in it and in the cells around it, and no voxel of its own stands out."""

    index: int = Field(ge=0)
    """Of the class, among the model's."""
    brightest_around: float | None
    """On level 1, whose blur takes out the noise. None if darkness does not tell air from the other classes."""
    brightest_voxel: float
    """This keeps specks, which the blur would dim."""
    grey: float
    """Of air."""
    dimmest_speck: float | None
    """What 2×2×2 voxels of a speck all exceed. None if specks are left to the classifier."""
    class_greys: tuple[float, ...]
    """The median of each class."""

    @staticmethod
    def reads(box: Box) -> Iterator[tuple[int, Box]]:
        cells = box.coarser(CELL_LEVEL)
        yield 0, cells.finer(CELL_LEVEL).grown((1, 1, 1))
        yield 1, cells.grown((1, 1, 1)).finer(CELL_LEVEL - 1)
        yield CELL_LEVEL, cells.grown((1, 1, 1))

    def cells(self, volume: Volume, box: Box) -> Array:
        """(z, y, x): whether each cell that `box` touches is air."""
        cells = box.coarser(CELL_LEVEL)
        if self.brightest_around is None:
            return np.zeros(cells.shape, bool)
        is_dark = brightest_around(volume, cells) <= self.brightest_around
        return is_dark & (_brightest(volume, cells, 0) <= self.brightest_voxel)

    def matter(self, volume: Volume, box: Box) -> Box | None:
        """The part of `box` around all that level 1 shows not to be air. There may be specks beside it."""
        if self.brightest_around is None:
            return box
        is_bright = brightest_around(volume, box.coarser(CELL_LEVEL)) > self.brightest_around
        return box_around(is_bright, box) if is_bright.any() else None

    def certainty(self, class_count: int, like: Array) -> Floats:
        """(class, 1, 1, 1): the probabilities in air."""
        return np.asarray(np.eye(class_count, dtype=np.float32)[self.index].reshape(-1, 1, 1, 1), like=like)

    def keep_specks(self, volume: Volume, box: Box, probabilities: Floats) -> None:
        """Give a bright speck that the classifier takes for air the class of the nearest grey, in place.

        Its wide features outvote a few voxels, since labels seldom hold anything that lies alone.
        """
        if self.dimmest_speck is None or not (found := lone_greys(volume, box, self.grey, self.brightest_voxel)):
            return
        part, greys = found
        own = probabilities[:, *part.inside(box)]
        # Blur dims a speck's rim, so its peak tells its class, and it ends half way down from there.
        peaks = maximum(volume.read(0, part.grown((1, 1, 1))), (1, 1, 1))
        is_speck = (greys > self.dimmest_speck) & (peaks > self.brightest_voxel)
        is_speck &= volume.read(0, part) > (peaks + self.grey) / 2
        shares = (is_speck & (decide(own)[0] == self.index)).astype(np.float32) * _SPECK_SHARE
        own *= 1 - shares
        others = sorted((grey, at) for at, grey in enumerate(self.class_greys) if at != self.index)
        borders = [-math.inf, *((one + other) / 2 for (one, _), (other, _) in itertools.pairwise(others)), math.inf]
        for (_, at), (low, high) in zip(others, itertools.pairwise(borders), strict=True):
            own[at] += shares * ((peaks > low) & (peaks <= high))


def lone_greys(volume: Volume, box: Box, air: float, dimmest: float) -> tuple[Box, Floats] | None:
    """Where `box` has something brighter than `dimmest` that lies alone in `air`: the part around it, and there the
    grey that 2×2×2 voxels reach together, as noise does not. It is -inf in the other cells."""
    cells = box.coarser(CELL_LEVEL)
    blurred, brightest = volume.read(CELL_LEVEL, cells.grown((1, 1, 1))), _brightest(volume, cells, 0)
    unevenness = maximum(blurred, (1, 1, 1)) - np.minimum(minimum(blurred, (1, 1, 1)), air)
    is_alone = (brightest > dimmest) & (unevenness <= _ALONE * (brightest.astype(np.float32) - air))
    if not (marked := downloaded(is_alone)).any():
        return None
    part = box_around(marked, box)
    greys = volume.read(0, part.grown((1, 1, 1)))
    for extreme, axis in itertools.product((np.minimum, np.maximum), range(3)):
        greys = extreme(greys[*[slice(None)] * axis, 1:], greys[*[slice(None)] * axis, :-1])
    return part, np.where(by_voxel(is_alone, box)[part.inside(box)], greys.astype(np.float32), -math.inf)


def brightest_around(volume: Volume, cells: Box) -> Floats:
    """For each cell, of level 1 in it and in the 26 that touch it."""
    return maximum(_brightest(volume, cells.grown((1, 1, 1)), 1), (1, 1, 1))


def _brightest(volume: Volume, cells: Box, level: int) -> Array:
    values, side = volume.read(level, cells.finer(CELL_LEVEL - level)), 2 ** (CELL_LEVEL - level)
    for axis in range(3):
        values = functools.reduce(np.maximum, (values[*[slice(None)] * axis, start::side] for start in range(side)))
    return values


def box_around(cells: Array, box: Box) -> Box:
    """The part of `box` that holds all the marked ones of the cells (z, y, x) that it touches."""
    spans = [np.flatnonzero(cells.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    marked = Box(as_shape(span[0] for span in spans), as_shape(span[-1] + 1 for span in spans))
    return marked.moved(box.coarser(CELL_LEVEL).start).finer(CELL_LEVEL).shared_with(box)


def by_voxel(cells: Array, box: Box) -> Array:
    """From a value for each cell that `box` touches, one for each of its voxels."""
    for axis in (2, 1, 0):
        cells = np.repeat(cells, 2**CELL_LEVEL, axis)
    return cells[box.inside(box.coarser(CELL_LEVEL).finer(CELL_LEVEL))]
