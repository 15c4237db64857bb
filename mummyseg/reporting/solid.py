"""The classes of a coarse level, packed for the report's 3D view."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.classes import LARGEST_ID, LabelClass
from ..core.geometry import Spacing

_MARGIN, _NO_CLASS = 2, 255
_SHOWN_SHARE = 0.15
_DARKEST = 70
_OTHERS = (170, 170, 170)


def solid(labels: Array, classes: Sequence[LabelClass], spacing: Spacing) -> dict[str, Any]:
    """At first it shows the small classes, which air and wrappings would hide. Of a legend that is cut short it shows
    all, and the labels that are left out, but for the background, follow as one."""
    table = np.full(LARGEST_ID + 1, len(classes), np.uint8)
    table[0], table[[each.id for each in classes]] = _NO_CLASS, np.arange(len(classes))
    places = table[labels]
    shares = np.bincount(places.ravel(), minlength=len(classes) + 1)[: len(classes) + 1] / places.size
    order = np.argsort(shares, kind="stable")
    within = np.cumsum(shares[order]) <= (1 if shares[-1] else max(_SHOWN_SHARE, shares[shares > 0].min(initial=1)))
    colours = [each.colour if max(each.colour) > _DARKEST else (_DARKEST,) * 3 for each in classes]
    padded = np.pad(places, _MARGIN, constant_values=_NO_CLASS)
    volume = {
        "shape": padded.shape,
        "sides": spacing,
        "colours": [*colours, _OTHERS],
        "classes": base64.b64encode(zlib.compress(padded.tobytes())).decode(),
    }
    return {"volume": volume, "shown": order[within].tolist()}
