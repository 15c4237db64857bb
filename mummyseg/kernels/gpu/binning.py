"""Turning values into bin numbers."""

import cupy
import numpy as np

from ...arrays import Bytes, Floats


def binned(values: Floats, edges: Floats) -> Bytes:
    codes: Bytes = cupy.searchsorted(cupy.asarray(edges), values, side="right").astype(np.uint8)
    return codes
