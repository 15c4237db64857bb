"""What a stage that writes blocks tells its caller."""

from pathlib import Path

from pydantic import BaseModel


class StageResult(BaseModel):
    output: Path
    blocks: int
    computed: int
    """The others were already done."""


class UnwrapResult(StageResult):
    result: str
    air: float
    """The grey up to which a voxel is air."""
    metal: float | None
    supports: int
    bandage_pixels: float
    """Its usual thickness."""
    level: int
    """Of the pyramid, on which the borders were found."""


class ClassicalResult(StageResult):
    result: str
    classes: int
    thresholds: list[float]
    """The greys at which one class gives way to the next, other things being equal."""
    thresholded: Path | None
