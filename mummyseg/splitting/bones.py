"""Which classes are bone, for a user who names none."""

import re
from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.classes import LabelClass

_BONE = re.compile(r"\b(bones?|skeleton)\b", re.IGNORECASE)
_NEARLY_AS_BRIGHT = 0.6


def likely_bones(legend: Sequence[LabelClass], labels: Array, grey: Array) -> tuple[LabelClass, ...]:
    """Those that are called so, or else the brightest in an overview (z, y, x) and any that are nearly as bright.

    Brightness counts from the median grey of the commonest class, which is air or soft tissue.
    """
    classes = tuple(each for each in legend if each.id)
    if named := tuple(each for each in classes if _BONE.search(each.name.replace("_", " "))):
        return named
    counts = np.bincount(labels.ravel())
    seen = [each for each in classes if each.id < len(counts) and counts[each.id]]
    if len(classes) == 1 or not seen:
        return classes
    greys = [float(np.median(grey[labels == each.id])) for each in seen]
    ground = float(np.median(grey[labels == counts.argmax()]))
    least = min(ground + _NEARLY_AS_BRIGHT * (max(greys) - ground), max(greys))
    return tuple(each for each, own in zip(seen, greys, strict=True) if own >= least)
