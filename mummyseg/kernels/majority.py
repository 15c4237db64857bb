"""The commonest label of each 2×2×2 cell."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from .compiled import inlined, kernel, twinned


@twinned
@kernel
def vote(labels: Array, out: Array) -> None:
    differs = np.empty(labels.shape[2], labels.dtype)
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            a, b = labels[2 * z, 2 * y], labels[2 * z, 2 * y + 1]
            c, d = labels[2 * z + 1, 2 * y], labels[2 * z + 1, 2 * y + 1]
            # Most cells hold one label, which this loop finds many at a time.
            for k in range(len(a)):
                differs[k] = (a[k] ^ b[k]) | (a[k] ^ c[k]) | (a[k] ^ d[k])
            for x in range(out.shape[2]):
                i, j = np.uint64(2 * x), np.uint64(2 * x + 1)
                if differs[i] | differs[j] | (a[i] ^ a[j]):
                    out[z, y, x] = commonest((a[i], a[j], b[i], b[j], c[i], c[j], d[i], d[j]))
                else:
                    out[z, y, x] = a[i]


@inlined
def commonest(cell: tuple[Any, ...]) -> Any:
    """The first on a tie."""
    winner, most = cell[0], 0
    for label in cell:
        votes = 0
        for other in cell:
            votes += other == label
        if votes > most:
            winner, most = label, votes
        if most >= 4:
            break
    return winner
