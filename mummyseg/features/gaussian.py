"""Gaussian blurs, their differences, and their first and second derivatives."""

import itertools
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ..arrays import Floats
from ..compiled import inlined, kernel, larger, smaller
from ..filters import correlate, gaussian_radius, gaussian_taps, trimmed
from ..geometry import Shape, Spacing, as_shape
from .base import Feature

Measure = Literal["value", "difference", "gradient", "hessian", "slopes", "curvatures"]

_COLUMNS = {
    "value": ["gaussian"],
    "difference": [],
    "gradient": ["gradient"],
    "hessian": ["hessian high", "hessian middle", "hessian low"],
    "slopes": ["slope z", "slope y", "slope x"],
    "curvatures": ["curvature z", "curvature y", "curvature x"],
}

# cos(2/3 acos(s)) is smooth on 0...1, so a polynomial stands in for trigonometry, which would not vectorise.
_THIRD_ANGLE = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: np.cos(2 / 3 * np.arccos(s)), 7, domain=(0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)
_ZERO, _QUARTER, _HALF, _ONE, _TWO, _THIRD, _SIXTH = np.array([0, 1 / 4, 1 / 2, 1, 2, 1 / 3, 1 / 6], np.float32)
_ROOT_THREE, _TINY = np.array([3**0.5, 1e-30], np.float32)


class Gaussian(Feature):
    """`gradient` (its length) and `hessian` (eigenvalues) ignore direction; `slopes` and `curvatures`
    follow the scan's axes. `difference` subtracts each blur from the one before it."""

    kind: str = "gaussian"
    sigmas: tuple[Annotated[float, Field(ge=0, le=32)], ...] = Field(min_length=1)
    measures: tuple[Measure, ...] = Field(default=("value", "difference", "gradient", "hessian"), min_length=1)

    def columns(self) -> list[str]:
        names = [
            f"{name} sigma={sigma:g}"
            for sigma in self.sigmas
            for measure in self.measures
            for name in _COLUMNS[measure]
        ]
        pairs = itertools.pairwise(self.sigmas if "difference" in self.measures else ())
        return names + [f"difference sigma={fine:g}-{wide:g}" for fine, wide in pairs]

    def halo(self, spacing: Spacing) -> Shape:
        return as_shape(gaussian_radius(max(self.sigmas) / side) + 1 for side in spacing)

    def compute(self, padded: Floats, spacing: Spacing, out: Floats) -> None:
        per_unit = np.float32(1) / np.array(spacing, np.float32)
        column, blurs = 0, []
        for sigma in self.sigmas:
            taps = [gaussian_taps(sigma / side) for side in spacing]
            spare = [halo - 1 - len(t) // 2 for halo, t in zip(self.halo(spacing), taps, strict=True)]
            blurred = correlate(trimmed(padded, spare), taps)
            blurs.append(trimmed(blurred, (1, 1, 1)))
            for measure in self.measures:
                target = out[column : column + len(_COLUMNS[measure])]
                column += len(target)
                if measure == "value":
                    target[0] = blurs[-1]
                elif measure == "hessian":
                    _hessian_eigenvalues(blurred, per_unit, target)
                elif measure == "gradient":
                    _gradient_length(blurred, per_unit, target)
                elif measure != "difference":
                    _along_axes(blurred, per_unit, measure == "curvatures", target)
        for target, (fine, wide) in zip(out[column:], itertools.pairwise(blurs), strict=False):
            np.subtract(fine, wide, out=target)


@kernel
def _gradient_length(blurred: Floats, per_unit: Floats, out: Floats) -> None:
    uz, uy, ux = per_unit[0] * _HALF, per_unit[1] * _HALF, per_unit[2] * _HALF
    for z in range(out.shape[1]):
        for y in range(out.shape[2]):
            for x in range(out.shape[3]):
                dz = (blurred[z + 2, y + 1, x + 1] - blurred[z, y + 1, x + 1]) * uz
                dy = (blurred[z + 1, y + 2, x + 1] - blurred[z + 1, y, x + 1]) * uy
                dx = (blurred[z + 1, y + 1, x + 2] - blurred[z + 1, y + 1, x]) * ux
                out[0, z, y, x] = np.sqrt(dz * dz + dy * dy + dx * dx)


@kernel
def _along_axes(blurred: Floats, per_unit: Floats, second: bool, out: Floats) -> None:
    for axis in range(3):
        dz, dy, dx = int(axis == 0), int(axis == 1), int(axis == 2)
        unit = per_unit[axis] * (per_unit[axis] if second else _HALF)
        for z in range(out.shape[1]):
            for y in range(out.shape[2]):
                before = blurred[z + 1 - dz, y + 1 - dy, 1 - dx :]
                here = blurred[z + 1, y + 1, 1:]
                after = blurred[z + 1 + dz, y + 1 + dy, 1 + dx :]
                for x in range(out.shape[3]):
                    change = (after[x] - here[x]) + (before[x] - here[x]) if second else after[x] - before[x]
                    out[axis, z, y, x] = change * unit


@kernel
def _hessian_eigenvalues(b: Floats, per_unit: Floats, out: Floats) -> None:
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
            _cross(b[z, y, 1:], b[z, y + 2, 1:], b[z + 2, y, 1:], b[z + 2, y + 2, 1:], uz * uy * _QUARTER, zy)
            _cross(b[z, y + 1], b[z, y + 1, 2:], b[z + 2, y + 1], b[z + 2, y + 1, 2:], uz * ux * _QUARTER, zx)
            _cross(b[z + 1, y], b[z + 1, y, 2:], b[z + 1, y + 2], b[z + 1, y + 2, 2:], uy * ux * _QUARTER, yx)
            high, middle, low = out[0, z, y], out[1, z, y], out[2, z, y]
            for x in range(width):
                high[x], middle[x], low[x] = _eigenvalues(zz[x], yy[x], xx[x], zy[x], zx[x], yx[x])


@inlined
def _cross(a: Floats, b: Floats, c: Floats, d: Floats, unit: float, out: Floats) -> None:
    for x in range(len(out)):
        out[x] = ((a[x] - b[x]) - (c[x] - d[x])) * unit


@inlined
def _eigenvalues(zz: Any, yy: Any, xx: Any, zy: Any, zx: Any, yx: Any) -> tuple[Any, Any, Any]:
    """Of a symmetric 3×3 matrix, from high to low, by the closed form of Smith (1961)."""
    mean = (zz + yy + xx) * _THIRD
    a, b, c = zz - mean, yy - mean, xx - mean
    size = np.sqrt((a * a + b * b + c * c + _TWO * (zy * zy + zx * zx + yx * yx)) * _SIXTH)
    shrink = _ONE / larger(size, _TINY)
    a, b, c, zy, zx, yx = a * shrink, b * shrink, c * shrink, zy * shrink, zx * shrink, yx * shrink
    determinant = a * (b * c - yx * yx) - zy * (zy * c - yx * zx) + zx * (zy * yx - b * zx)
    half_angle = np.sqrt(smaller(larger(_HALF + _QUARTER * determinant, _ZERO), _ONE))
    cosine = _ZERO
    for coefficient in _THIRD_ANGLE:
        cosine = cosine * half_angle + coefficient
    sine = _ROOT_THREE * np.sqrt(larger(_ONE - cosine * cosine, _ZERO))
    return mean + _TWO * size * cosine, mean + size * (sine - cosine), mean - size * (sine + cosine)
