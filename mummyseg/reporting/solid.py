"""The classes of a coarse level, packed for the report's 3D view."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.classes import LabelClass
from ..core.geometry import Spacing

_MARGIN, _NO_CLASS = 2, 255
_SHOWN_SHARE = 0.15
_DARKEST = 70


def solid(labels: Array, classes: Sequence[LabelClass], spacing: Spacing) -> dict[str, Any]:
    """At first it shows the small classes, which air and wrappings would hide."""
    places = np.searchsorted([each.id for each in classes], labels).astype(np.uint8)
    shares = np.bincount(places.ravel(), minlength=len(classes)) / places.size
    order = np.argsort(shares, kind="stable")
    within = np.cumsum(shares[order]) <= max(_SHOWN_SHARE, shares[shares > 0].min())
    padded = np.pad(places, _MARGIN, constant_values=_NO_CLASS)
    volume = {
        "shape": padded.shape,
        "sides": spacing,
        "colours": [each.colour if max(each.colour) > _DARKEST else (_DARKEST,) * 3 for each in classes],
        "classes": base64.b64encode(zlib.compress(padded.tobytes())).decode(),
    }
    return {"volume": volume, "shown": order[within].tolist()}
