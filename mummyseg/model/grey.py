"""Bringing a scan's grey values onto the scale that a model was trained on."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field

from ..arrays import Array, Floats
from ..components import Record
from ..errors import MummysegError
from ..geometry import Box
from ..pyramid import BLUR_HALO, TAPS
from ..volumes import Volume, mirror

GreyChoice = Literal["check", "same", "match"]

_SHARES = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.995)
_PROFILE_PIXELS = 2**15
# A quantile that equals the lowest on this share of slices lies in a mask or in clipped air, which cannot drift.
_PADDED_SLICES = 0.9
# As shares of the grey range. Air is much the same in any specimen; the brightest matter is not.
_DARK_TOLERANCE, _BRIGHT_TOLERANCE = 0.03, 0.25


def slice_profile(image: Array) -> list[float]:
    """A few quantiles of a slice. A scan's `profiles` are these, as (slice, quantile)."""
    step = int((image.size / _PROFILE_PIXELS) ** 0.5) + 1
    ordered = np.sort(image[::step, ::step].astype(np.float32), axis=None)
    return [float(ordered[int(share * (len(ordered) - 1))]) for share in _SHARES]


def grey_range(profiles: Array) -> tuple[float, float]:
    dark, bright = float(np.median(profiles[:, 0])), float(np.quantile(profiles[:, -1], 0.9))
    return dark, bright if bright > dark else dark + 1


def steadiest_quantile(profiles: Array) -> int:
    """Drift moves every grey level alike and anatomy only some, so this one shows the drift best."""
    inner = profiles[:, 1:-1]
    is_padding = np.mean(inner == profiles[:, :1], axis=0) > _PADDED_SLICES
    return 1 + int(np.where(is_padding, np.inf, np.abs(np.diff(inner, axis=0)).sum(axis=0)).argmin())


@dataclass(frozen=True)
class GreyMap:
    """A value v on slice z becomes (v - offsets[z]) * gain."""

    offsets: Floats
    gain: float


class GreyScale(Record):
    dark: float
    bright: float
    drift_quantile: int | None = Field(ge=0, lt=len(_SHARES))
    """If set, each slice is shifted to bring this quantile to 0."""

    @classmethod
    def of(cls, profiles: Array, drift_quantile: int | None) -> Self:
        dark, bright = grey_range(profiles - _drift(profiles, drift_quantile)[:, None])
        return cls(dark=dark, bright=bright, drift_quantile=drift_quantile)

    def map_for(self, profiles: Array, choice: GreyChoice) -> GreyMap:
        other, offsets = self.of(profiles, self.drift_quantile), _drift(profiles, self.drift_quantile)
        span = self.bright - self.dark
        if choice == "match":
            gain = span / (other.bright - other.dark)
            return GreyMap((offsets + other.dark - self.dark / gain).astype(np.float32), gain)
        dark_tolerance = _DARK_TOLERANCE if self.drift_quantile is None else _BRIGHT_TOLERANCE
        if choice == "check" and (
            abs(other.dark - self.dark) > dark_tolerance * span
            or abs(other.bright - self.bright) > _BRIGHT_TOLERANCE * span
        ):
            raise MummysegError(
                f"The model knows grey values from {self.dark:g} to {self.bright:g}, but this scan's run from "
                f"{other.dark:g} to {other.bright:g}. Give `--grey match` if it shows the same materials on "
                "another scale, or `--grey same` if the scale is the same and the content differs."
            )
        return GreyMap(offsets.astype(np.float32), 1)


def _drift(profiles: Array, quantile: int | None) -> Array:
    return np.zeros(len(profiles)) if quantile is None else profiles[:, quantile]


class Regraded:
    """A volume seen through a grey map. The pyramid is linear, so the offsets get a pyramid too."""

    def __init__(self, volume: Volume, grey: GreyMap) -> None:
        self.shape, self._volume, self._gain = volume.shape, volume, np.float32(grey.gain)
        self._offsets = [grey.offsets]
        self._unchanged = grey.gain == 1 and not grey.offsets.any()

    def read(self, level: int, box: Box) -> Array:
        values = self._volume.read(level, box)
        if self._unchanged:
            return values
        while len(self._offsets) <= level:
            self._offsets.append(_halved(self._offsets[-1]))
        offsets = self._offsets[level][mirror(np.arange(*box.ranges[0]), len(self._offsets[level]))]
        shifted: Floats = np.subtract(values, np.asarray(offsets, like=values)[:, None, None], dtype=np.float32)
        shifted *= self._gain
        return shifted


def _halved(offsets: Floats) -> Floats:
    positions = np.arange(-BLUR_HALO[0], len(offsets) + len(offsets) % 2 + BLUR_HALO[0])
    padded = offsets[mirror(positions, len(offsets))].astype(np.float64)
    return np.correlate(padded, TAPS)[::2].astype(np.float32)
