"""Central differences of a blurred volume that has one more voxel all round than `out`."""

import math
from typing import Any

import numpy as np

from ..core.arrays import Floats
from .compiled import inlined, kernel, larger, smaller, twinned

# cos(2/3 acos(s)) is smooth on 0...1, so a polynomial stands in for trigonometry, which would not vectorise.
_THIRD_ANGLE = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: np.cos(2 / 3 * np.arccos(s)), 7, domain=(0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)
_ZERO, QUARTER, _HALF, _ONE, _TWO, _THIRD, _SIXTH = np.array([0, 1 / 4, 1 / 2, 1, 2, 1 / 3, 1 / 6], np.float32)
_ROOT_THREE, _TINY = np.array([3**0.5, 1e-30], np.float32)


@twinned
@kernel
def gradient_length(blurred: Floats, per_unit: Floats, out: Floats) -> None:
    uz, uy, ux = per_unit[0], per_unit[1], per_unit[2]
    for z in range(out.shape[1]):
        for y in range(out.shape[2]):
            for x in range(out.shape[3]):
                out[0, z, y, x] = length(
                    slope(blurred[z, y + 1, x + 1], blurred[z + 2, y + 1, x + 1], uz),
                    slope(blurred[z + 1, y, x + 1], blurred[z + 1, y + 2, x + 1], uy),
                    slope(blurred[z + 1, y + 1, x], blurred[z + 1, y + 1, x + 2], ux),
                )


@twinned
@kernel
def along_axes(blurred: Floats, per_unit: Floats, second: bool, out: Floats) -> None:
    for axis in range(3):
        dz, dy, dx = int(axis == 0), int(axis == 1), int(axis == 2)
        unit = per_unit[axis]
        for z in range(out.shape[1]):
            for y in range(out.shape[2]):
                before = blurred[z + 1 - dz, y + 1 - dy, 1 - dx :]
                here = blurred[z + 1, y + 1, 1:]
                after = blurred[z + 1 + dz, y + 1 + dy, 1 + dx :]
                for x in range(out.shape[3]):
                    out[axis, z, y, x] = along_axis(before[x], here[x], after[x], unit, second)


@twinned
@kernel
def hessian_eigenvalues(b: Floats, per_unit: Floats, out: Floats) -> None:
    uz, uy, ux = per_unit[0], per_unit[1], per_unit[2]
    width = out.shape[3]
    # Each loop touches few arrays: with more, the compiler cannot rule out overlaps, and does not vectorise.
    zz, yy, xx = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    zy, zx, yx = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for z in range(out.shape[1]):
        for y in range(out.shape[2]):
            row = b[z + 1, y + 1]
            _cross(b[z, y + 1, 1:], row[1:], row[1:], b[z + 2, y + 1, 1:], uz * uz, zz)
            _cross(b[z + 1, y, 1:], row[1:], row[1:], b[z + 1, y + 2, 1:], uy * uy, yy)
            _cross(row[0:], row[1:], row[1:], row[2:], ux * ux, xx)
            _cross(b[z, y, 1:], b[z, y + 2, 1:], b[z + 2, y, 1:], b[z + 2, y + 2, 1:], uz * uy * QUARTER, zy)
            _cross(b[z, y + 1], b[z, y + 1, 2:], b[z + 2, y + 1], b[z + 2, y + 1, 2:], uz * ux * QUARTER, zx)
            _cross(b[z + 1, y], b[z + 1, y, 2:], b[z + 1, y + 2], b[z + 1, y + 2, 2:], uy * ux * QUARTER, yx)
            # In one loop, the chain of steps would be too long for the processor to overlap voxels.
            for x in range(width):
                zz[x], yy[x], xx[x] = _invariants(zz[x], yy[x], xx[x], zy[x], zx[x], yx[x])
            for x in range(width):
                xx[x] = _cosine(xx[x])
            high, middle, low = out[0, z, y], out[1, z, y], out[2, z, y]
            for x in range(width):
                high[x], middle[x], low[x] = _roots(zz[x], yy[x], xx[x])


@inlined
def _cross(a: Floats, b: Floats, c: Floats, d: Floats, unit: float, out: Floats) -> None:
    for x in range(len(out)):
        out[x] = second_difference(a[x], b[x], c[x], d[x], unit)


@inlined
def slope(before: Any, after: Any, unit: Any) -> Any:
    return (after - before) * (unit * _HALF)


@inlined
def length(z: Any, y: Any, x: Any) -> Any:
    return math.sqrt(z * z + y * y + x * x)


@inlined
def second_difference(a: Any, b: Any, c: Any, d: Any, unit: Any) -> Any:
    return ((a - b) - (c - d)) * unit


@inlined
def along_axis(before: Any, here: Any, after: Any, unit: Any, second: bool) -> Any:
    return second_difference(before, here, here, after, unit * unit) if second else slope(before, after, unit)


@inlined
def eigenvalues(zz: Any, yy: Any, xx: Any, zy: Any, zx: Any, yx: Any) -> tuple[Any, Any, Any]:
    """Of a symmetric 3×3 matrix, from high to low, by the closed form of Smith (1961)."""
    mean, size, determinant = _invariants(zz, yy, xx, zy, zx, yx)
    return _roots(mean, size, _cosine(determinant))


@inlined
def _invariants(zz: Any, yy: Any, xx: Any, zy: Any, zx: Any, yx: Any) -> tuple[Any, Any, Any]:
    mean = (zz + yy + xx) * _THIRD
    a, b, c = zz - mean, yy - mean, xx - mean
    size = math.sqrt((a * a + b * b + c * c + _TWO * (zy * zy + zx * zx + yx * yx)) * _SIXTH)
    shrink = _ONE / larger(size, _TINY)
    a, b, c, zy, zx, yx = a * shrink, b * shrink, c * shrink, zy * shrink, zx * shrink, yx * shrink
    return mean, size, a * (b * c - yx * yx) - zy * (zy * c - yx * zx) + zx * (zy * yx - b * zx)


@inlined
def _cosine(determinant: Any) -> Any:
    half_angle = math.sqrt(smaller(larger(_HALF + QUARTER * determinant, _ZERO), _ONE))
    cosine = _ZERO
    for coefficient in _THIRD_ANGLE:
        cosine = cosine * half_angle + coefficient
    return cosine


@inlined
def _roots(mean: Any, size: Any, cosine: Any) -> tuple[Any, Any, Any]:
    sine = _ROOT_THREE * math.sqrt(larger(_ONE - cosine * cosine, _ZERO))
    return mean + _TWO * size * cosine, mean + size * (sine - cosine), mean - size * (sine + cosine)
