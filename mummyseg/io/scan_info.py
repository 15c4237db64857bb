"""What is known of a scan, apart from its grey values."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ..core.geometry import Shape, Spacing
from ..core.placement import Orientation, Placement
from .header import Selection
from .numbering import Numbering


class ScanInfo(BaseModel):
    """The content of project.json."""

    format: Literal[1] = 1
    source: Path
    shape: Shape
    dtype: str
    voxel_size_um: Spacing | None
    size_is_given: bool = True
    """By the user, and not by the scan's files."""
    orientation: Orientation | None = None
    numbering: Numbering | None = None
    pick: Selection = Selection()

    @property
    def placement(self) -> Placement:
        return Placement(voxel_size_um=self.voxel_size_um, orientation=self.orientation)
