"""Grey-level minimum, maximum, opening and closing over a cube."""

from typing import Literal

from pydantic import Field

from ..arrays import Floats
from ..filters import maximum, minimum, trimmed
from ..geometry import Shape, Spacing, as_shape
from .base import Feature, radii

Operation = Literal["minimum", "maximum", "opening", "closing"]


class Morphology(Feature):
    kind: str = "morphology"
    radius: int = Field(ge=1, le=32)
    operations: tuple[Operation, ...] = Field(default=("minimum", "maximum", "opening", "closing"), min_length=1)

    def columns(self) -> list[str]:
        return [f"{operation} r={self.radius}" for operation in self.operations]

    def halo(self, spacing: Spacing) -> Shape:
        return as_shape(2 * radius for radius in radii(self.radius, spacing))

    def compute(self, padded: Floats, spacing: Spacing, out: Floats) -> None:
        window = radii(self.radius, spacing)
        for single, double, first, second in (
            ("minimum", "opening", minimum, maximum),
            ("maximum", "closing", maximum, minimum),
        ):
            if single not in self.operations and double not in self.operations:
                continue
            once = first(padded, window)
            for target, operation in zip(out, self.operations, strict=True):
                if operation == single:
                    target[...] = trimmed(once, window)
                elif operation == double:
                    target[...] = second(once, window)
