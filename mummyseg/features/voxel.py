"""The grey value itself."""

from ..core.arrays import Floats
from ..core.geometry import Shape, Spacing
from .base import Feature


class Voxel(Feature):
    kind: str = "voxel"

    def columns(self) -> list[str]:
        return ["voxel"]

    def halo(self, spacing: Spacing) -> Shape:
        return 0, 0, 0

    def compute(self, padded: Floats, spacing: Spacing, out: Floats) -> None:
        out[0] = padded
