"""Finding how dark a place must be for the model to see only air there, and how bright a speck in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Floats, downloaded
from ..core.geometry import Box
from ..imaging.volumes import Volume
from ..model.air import CELL_LEVEL, Air, brightest_around, by_voxel, lone_greys

_EVERY = 3
_DARKEST = 0.02
"""The share of all voxels that shows what air is like."""
_STRAYS, _MOST_SPECKS = 0.005, 0.001
"""Shares of a class: what may be the classifier's slips, and what specks may add to it."""
# Of the way from air to the grey of any other class, or to its darkest surroundings.
_MARGIN = 0.5
# A speck stands out from the noise, and comes this far towards the grey of the dimmest other class.
_NOISE_DEVIATIONS, _TOWARDS_MATTER = 7, 0.75


class Surroundings(NamedTuple):
    """Of some voxels."""

    classes: Array
    greys: Floats
    brightest: Floats
    """What `brightest_around` gives for their cells."""
    alone: Floats
    """What `lone_greys` gives."""

    @classmethod
    def of(cls, volume: Volume, box: Box, classes: Array) -> "Surroundings":
        """`classes` (z, y, x) are the classifier's for the box."""
        greys, alone = downloaded(volume.read(0, box)).astype(np.float32), np.full(box.shape, -np.inf, np.float32)
        brightest = by_voxel(downloaded(brightest_around(volume, box.coarser(CELL_LEVEL))), box)
        if found := lone_greys(volume, box, air := float(np.median(greys[brightest == brightest.min()])), air):
            alone[found[0].inside(box)] = downloaded(found[1])
        return cls(*(each.ravel()[::_EVERY] for each in (classes, greys, brightest, alone)))


def air_of(windows: Sequence[Surroundings], class_count: int, shows_all: bool) -> Air | None:
    """None if a class is not met. `shows_all` is false if the model knows other scans, with other dark places."""
    classes, greys, brightest, alone = map(np.concatenate, zip(*windows, strict=True))
    if not (sizes := np.bincount(classes, minlength=class_count)).all():
        return None
    is_darkest = brightest <= np.quantile(brightest, _DARKEST)
    index, others = int(np.bincount(classes[is_darkest]).argmax()), list(range(class_count))
    others.remove(index)
    air, noise = float(np.median(greys[is_darkest])), float(greys[is_darkest].std())
    medians = tuple(float(np.median(greys[classes == each])) for each in range(class_count))
    dimmest = min(medians[each] for each in others)
    darkest_around = min(float(np.quantile(brightest[classes == each], _STRAYS)) for each in others)
    limit = air + _MARGIN * (min(dimmest, darkest_around) - air)
    speck = air + max(_NOISE_DEVIATIONS * noise, _TOWARDS_MATTER * (dimmest - air))
    # What is common in this scan's air, such as dust or a cable, belongs to it.
    common = np.sort(alone[classes == index])[-1 - min(int(_MOST_SPECKS * sizes[others].min()), sizes[index] - 1)]
    return Air(
        index=index,
        brightest_around=limit if shows_all and limit > air + noise / 2 else None,
        brightest_voxel=speck,
        grey=air,
        dimmest_speck=max((air + speck) / 2, float(common)),
        class_greys=medians,
    )
