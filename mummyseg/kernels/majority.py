"""The commonest label of each 2×2×2 cell."""

from typing import Any

from ..core.arrays import Array
from .compiled import inlined, kernel, twinned


@twinned
@kernel
def vote(labels: Array, out: Array) -> None:
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            a, b = labels[2 * z, 2 * y], labels[2 * z, 2 * y + 1]
            c, d = labels[2 * z + 1, 2 * y], labels[2 * z + 1, 2 * y + 1]
            for x in range(out.shape[2]):
                i, j = 2 * x, 2 * x + 1
                out[z, y, x] = commonest((a[i], a[j], b[i], b[j], c[i], c[j], d[i], d[j]))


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
