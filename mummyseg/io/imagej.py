"""ImageJ's calibration of grey values, by which it also keeps signed values in an unsigned type."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from .header import smallest_type

_LINE, _OPTICAL_DENSITY, _SIGNED_OFFSET = 0, 21, 2**15


def _polynomial(x: Array, *coefficients: float) -> Any:
    return np.polynomial.polynomial.polyval(x, coefficients)


# By the number that a file gives as `cf`. ImageJ shows the stored values under any other.
_FUNCTIONS: dict[int, Callable[..., Any]] = {
    **dict.fromkeys(range(4), _polynomial),
    4: lambda x, a, b, *_: a * np.exp(b * x),
    5: lambda x, a, b, *_: a * x**b,
    6: lambda x, a, b, *_: a * np.log(b * x),
    7: lambda x, a, b, c, d, *_: d + (a - d) / (1 + (x / c) ** b),
    8: lambda x, a, b, c, d, *_: np.where(x > a, b * (x - a) ** c * np.exp((a - x) / d), 0),
    9: lambda x, a, b, c, *_: a + b * np.log(x - c),
    10: lambda x, a, b, c, d, *_: np.where(x > a, c * ((x - a) / (d - x)) ** (1 / b), 0),
    11: lambda x, a, b, c, *_: a * np.exp(-b * x) + c,
    12: lambda x, a, b, c, d, *_: a + (b - a) * np.exp(-((x - c) ** 2) / (2 * d**2)),
    13: lambda x, a, b, c, *_: a * (1 - np.exp(-b * x)) + c,
    _OPTICAL_DENSITY: lambda x, *_: np.log10(255 / np.maximum(x, 0.5)),
}


@dataclass(frozen=True)
class Calibration:
    function: int
    coefficients: tuple[float, ...]
    clips_at_zero: bool
    bits: int
    for_labels: bool = False
    """Labels inherit the calibration of the scan that they were drawn on, which says nothing about ids."""

    @classmethod
    def of(cls, fields: Mapping[str, Any], dtype: Any) -> Self | None:
        """From the fields of a TIFF's description. None if ImageJ would show the values as they are stored."""
        function = fields.get("cf")
        if function not in _FUNCTIONS or dtype not in (np.uint8, np.uint16):
            return None
        count = function + 2 if _FUNCTIONS[function] is _polynomial else 4
        coefficients = tuple(float(fields.get(f"c{index}", 0)) for index in range(count))
        if dtype == np.uint8 if function == _OPTICAL_DENSITY else "c0" in fields and coefficients != (0, 1):
            return cls(function, coefficients, bool(fields.get("zeroclip")), 8 * np.dtype(dtype).itemsize)
        return None

    @property
    def table(self) -> Array:
        """The calibrated value for each stored one, in the smallest type that holds them all."""
        return _table(self)


@functools.lru_cache(maxsize=4)
def _table(calibration: Calibration) -> Array:
    stored = np.arange(2**calibration.bits)
    if calibration.for_labels:
        is_signed = (calibration.function, calibration.coefficients) == (_LINE, (-_SIGNED_OFFSET, 1))
        return (stored % _SIGNED_OFFSET if is_signed else stored).astype(np.uint16)
    with np.errstate(all="ignore"):
        values = _FUNCTIONS[calibration.function](stored.astype(float), *np.array(calibration.coefficients))
        values = np.maximum(values, 0) if calibration.clips_at_zero else values
        is_whole = calibration.function == _LINE and not (values % 1).any()
        return np.asarray(values.astype(smallest_type(values.min(), values.max()) if is_whole else "float32"))
