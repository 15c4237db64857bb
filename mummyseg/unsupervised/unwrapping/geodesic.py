"""Geodesic distance from the exterior over 3×3 patches, and the step in it at which the body begins."""

import numpy as np

from ...core.arrays import Array, Floats
from ...kernels.patch_means import PATCH
from ...kernels.paths import mean_to_nearest
from .squares import framed, grown

NEAREST = 10
_SHARES = np.linspace(0, 1, 101)
_LEAST_SHARE, _STEP_WIDTH = 10, 8


def by_pixel(patches: Array) -> Array:
    return patches.repeat(PATCH, -2).repeat(PATCH, -1)


def geodesic_distances(grey: Floats, is_wrapped: Array, toll: float) -> Floats:
    """For patches. Without a toll on length, one spot where the bandage touches the skin would let every path in
    for free."""
    grey, is_wrapped = framed(grey, 2), framed(is_wrapped, 2)
    is_open = grown(is_wrapped, 3)
    return mean_to_nearest(grey, is_open & ~is_wrapped, is_open, NEAREST, toll)[2:-2, 2:-2]


def largest_step(distances: Array) -> float:
    """The distance in the middle of the steepest rise of the sorted distances.

    Between two neighbours, the largest step lies among the outliers at either end. So the ends are left out, and a
    step spans several percent of the patches.
    """
    quantiles = np.quantile(distances, _SHARES)[_LEAST_SHARE:-_LEAST_SHARE]
    low, high = quantiles[:-_STEP_WIDTH], quantiles[_STEP_WIDTH:]
    # As a ratio, since distances spread out as they grow.
    steepest = ((high - low) / np.maximum(high + low, 1e-6)).argmax()
    return float(low[steepest] + high[steepest]) / 2
