"""Grey-level minimum, maximum, opening and closing over a cube, and how far the voxel lies from them."""

import functools
from collections.abc import Callable, Set
from typing import Literal

import numpy as np
from pydantic import Field

from ..core.arrays import Floats
from ..core.geometry import Shape, Spacing, as_shape
from ..imaging.filters import correlate, gaussian_radius, gaussian_taps, maximum, minimum, trimmed
from .base import COLUMN_WORK, Feature, radii, sliding_work

Operation = Literal["minimum", "maximum", "opening", "closing", "peak", "dip"]

_OPENING, _CLOSING = ("minimum", "opening"), ("maximum", "closing")
_STEPS = {
    "minimum": ("minimum",),
    "maximum": ("maximum",),
    "opening": _OPENING,
    "closing": _CLOSING,
    "peak": _OPENING,
    "dip": _CLOSING,
}


class Morphology(Feature):
    """`peak` is the voxel less its opening, and `dip` its closing less the voxel: the two top-hats."""

    kind: str = "morphology"
    radius: int = Field(ge=1, le=32)
    operations: tuple[Operation, ...] = Field(default=("minimum", "maximum", "opening", "closing"), min_length=1)
    sigma: float = Field(default=0, ge=0, le=8)
    """Of a blur that comes first, since extremes follow noise."""

    def columns(self) -> list[str]:
        blur = f" sigma={self.sigma:g}" if self.sigma else ""
        return [f"{operation} r={self.radius}{blur}" for operation in self.operations]

    def halo(self, spacing: Spacing) -> Shape:
        blur = [gaussian_radius(self.sigma / side) for side in spacing]
        return as_shape(2 * np.array(radii(self.radius, spacing)) + blur)

    def work(self, spacing: Spacing) -> float:
        steps = {step for each in self.operations for step in _STEPS[each]}
        blur = sliding_work(gaussian_radius(self.sigma / side) for side in spacing) if self.sigma else 0
        return blur + len(steps) * sliding_work(radii(self.radius, spacing)) + COLUMN_WORK * len(self.operations)

    def keeping(self, names: Set[str]) -> list[Feature]:
        kept = tuple(each for each, name in zip(self.operations, self.columns(), strict=True) if name in names)
        return [self.model_copy(update={"operations": kept})] if kept else []

    def compute(self, padded: Floats, spacing: Spacing, out: Floats) -> None:
        window = radii(self.radius, spacing)
        blurred = correlate(padded, [gaussian_taps(self.sigma / side) for side in spacing])
        own = trimmed(blurred, [2 * radius for radius in window])
        lowest = functools.cache(lambda: minimum(blurred, window))
        highest = functools.cache(lambda: maximum(blurred, window))
        targets = list(out)
        columns = dict(zip(self.operations, targets, strict=True))
        opened = functools.cache(lambda: maximum(lowest(), window, columns.get("opening")))
        closed = functools.cache(lambda: minimum(highest(), window, columns.get("closing")))
        results: dict[Operation, Callable[[], Floats]] = {
            "minimum": lambda: trimmed(lowest(), window),
            "maximum": lambda: trimmed(highest(), window),
            "opening": opened,
            "closing": closed,
            "peak": lambda: own - opened(),
            "dip": lambda: closed() - own,
        }
        for target, operation in zip(targets, self.operations, strict=True):
            if (result := results[operation]()) is not target:
                target[...] = result
