"""Central differences."""

from numba import cuda

from ...core.arrays import Floats
from ..derivatives import QUARTER, along_axis, eigenvalues, length, second_difference, slope
from .launch import gpu_kernel, launch


def gradient_length(blurred: Floats, per_unit: Floats, out: Floats) -> None:
    launch(_gradient_length, out.shape[1:], blurred, *per_unit, out)


def along_axes(blurred: Floats, per_unit: Floats, second: bool, out: Floats) -> None:
    launch(_along_axes, out.shape[1:], blurred, *per_unit, second, out)


def hessian_eigenvalues(blurred: Floats, per_unit: Floats, out: Floats) -> None:
    launch(_hessian_eigenvalues, out.shape[1:], blurred, *per_unit, out)


@gpu_kernel
def _gradient_length(b: Floats, uz: float, uy: float, ux: float, out: Floats) -> None:
    x, y, z = cuda.grid(3)
    if y < out.shape[2] and x < out.shape[3]:
        out[0, z, y, x] = length(
            slope(b[z, y + 1, x + 1], b[z + 2, y + 1, x + 1], uz),
            slope(b[z + 1, y, x + 1], b[z + 1, y + 2, x + 1], uy),
            slope(b[z + 1, y + 1, x], b[z + 1, y + 1, x + 2], ux),
        )


@gpu_kernel
def _along_axes(b: Floats, uz: float, uy: float, ux: float, second: bool, out: Floats) -> None:
    x, y, z = cuda.grid(3)
    if y < out.shape[2] and x < out.shape[3]:
        here = b[z + 1, y + 1, x + 1]
        out[0, z, y, x] = along_axis(b[z, y + 1, x + 1], here, b[z + 2, y + 1, x + 1], uz, second)
        out[1, z, y, x] = along_axis(b[z + 1, y, x + 1], here, b[z + 1, y + 2, x + 1], uy, second)
        out[2, z, y, x] = along_axis(b[z + 1, y + 1, x], here, b[z + 1, y + 1, x + 2], ux, second)


@gpu_kernel
def _hessian_eigenvalues(b: Floats, uz: float, uy: float, ux: float, out: Floats) -> None:
    x, y, z = cuda.grid(3)
    if y < out.shape[2] and x < out.shape[3]:
        k, j, i = z + 1, y + 1, x + 1
        here = b[k, j, i]
        out[0, z, y, x], out[1, z, y, x], out[2, z, y, x] = eigenvalues(
            second_difference(b[z, j, i], here, here, b[k + 1, j, i], uz * uz),
            second_difference(b[k, y, i], here, here, b[k, j + 1, i], uy * uy),
            second_difference(b[k, j, x], here, here, b[k, j, i + 1], ux * ux),
            second_difference(b[z, y, i], b[z, j + 1, i], b[k + 1, y, i], b[k + 1, j + 1, i], uz * uy * QUARTER),
            second_difference(b[z, j, x], b[z, j, i + 1], b[k + 1, j, x], b[k + 1, j, i + 1], uz * ux * QUARTER),
            second_difference(b[k, y, x], b[k, y, i + 1], b[k, j + 1, x], b[k, j + 1, i + 1], uy * ux * QUARTER),
        )
