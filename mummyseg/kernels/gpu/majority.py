"""The commonest label of each cell."""

from numba import cuda

from ...core.arrays import Array
from ..majority import commonest
from .launch import gpu_kernel, launch


def vote(labels: Array, out: Array) -> None:
    launch(_vote, out.shape, labels, out)


@gpu_kernel
def _vote(labels: Array, out: Array) -> None:
    x, y, z = cuda.grid(3)
    if y < out.shape[1] and x < out.shape[2]:
        a, b = labels[2 * z, 2 * y], labels[2 * z, 2 * y + 1]
        c, d = labels[2 * z + 1, 2 * y], labels[2 * z + 1, 2 * y + 1]
        i, j = 2 * x, 2 * x + 1
        out[z, y, x] = commonest((a[i], a[j], b[i], b[j], c[i], c[j], d[i], d[j]))
