"""Turning values into one-byte bin numbers."""

import numpy as np

from ..core.arrays import Bytes, Floats
from .compiled import LANES, count_reached, kernel, load, splat, store_counts, twinned


@twinned
def binned(values: Floats, edges: Floats) -> Bytes:
    codes = np.empty(values.shape, np.uint8)
    bin_values(values.ravel(), edges, codes.ravel())
    return codes


@kernel
def bin_values(values: Floats, edges: Floats, codes: Bytes) -> None:
    """codes[i] counts the edges that values[i] reaches. Comparing with all beats a search, as it vectorises."""
    whole = len(values) - len(values) % LANES
    for start in range(0, whole, LANES):
        lanes, counts = load(values, start), splat(0)
        for edge in edges:
            counts = count_reached(counts, lanes, splat(edge))
        store_counts(codes, start, counts)
    for i in range(whole, len(values)):
        count = 0
        for edge in edges:
            count += values[i] >= edge
        codes[i] = count
