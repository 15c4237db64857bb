"""Choosing slices to label: the first ones by what the scan shows, and later ones by where the result is unsure."""

from collections.abc import Collection

import numpy as np

from ..core.arrays import Array

_MOST_CANDIDATES = 1000
# Steps of grey up to this many times the usual one count as noise.
_NOISE = 2


def structure(greys: Array) -> Array:
    """By slice of a coarse level (z, y, x): the strength of its edges, which is 0 in empty air however noisy."""
    from scipy.ndimage import gaussian_gradient_magnitude

    steps = gaussian_gradient_magnitude(greys.astype(np.float32), 0.7)
    noise = _NOISE * np.quantile(steps[steps > 0], 0.25) if steps.any() else 0  # Padding has no noise.
    return np.asarray(np.sqrt(np.mean(np.maximum(steps - noise, 0) ** 2, axis=(1, 2), dtype=np.float64)))


def first_slices(amounts: Array, count: int) -> list[int]:
    """Rising. Each is the middle of an equal share of the slices' `amounts`, such as their `structure`."""
    amounts = amounts + 1e-6 * (amounts.max() or 1)
    middles, free = np.cumsum(amounts) - amounts / 2, list(range(len(amounts)))
    count = min(count, len(amounts))
    shares = (np.arange(count) + 0.5) / count * amounts.sum()
    return sorted(free.pop(int(np.abs(middles[free] - share).argmin())) for share in shares)


def next_slices(uncertainty: Array, labelled: Collection[int], count: int) -> list[int]:
    """Best first. Each pick most lowers the distance to the nearest labelled slice, weighed by uncertainty."""
    slices = np.arange(len(uncertainty))
    distance = np.full(len(slices), len(slices))
    for z in labelled:
        distance = np.minimum(distance, np.abs(slices - z))
    weights, chosen = uncertainty**2 + 1e-9, list[int]()
    while len(chosen) < count and distance.any():
        free = np.flatnonzero(distance)
        candidates = free[:: len(free) // _MOST_CANDIDATES + 1]
        best = min(candidates, key=lambda z: float(weights @ np.minimum(distance, np.abs(slices - z))))
        chosen.append(int(best))
        distance = np.minimum(distance, np.abs(slices - best))
    return chosen
