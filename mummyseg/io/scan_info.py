"""What is known of a scan, apart from its grey values."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field, PlainSerializer, PlainValidator

from ..core.addresses import Source, source_of
from ..core.arrays import Array
from ..core.geometry import CUBIC, Shape, Spacing
from ..core.placement import Directions, Orientation, Placement
from .cut import Cut
from .header import Selection
from .numbering import Numbering


class ScanInfo(BaseModel):
    """The content of project.json."""

    format: Literal[1] = 1
    source: Annotated[Source, PlainValidator(source_of), PlainSerializer(str)]
    shape: Shape
    dtype: str
    voxel_size_um: Spacing | None
    size_is_given: bool = True
    """By the user, and not by the scan's files."""
    orientation: Orientation | None = None
    numbering: Numbering | None = None
    pick: Selection = Selection()
    cut: Cut | None = Field(default=None, exclude_if=lambda cut: cut is None)
    whole: "ScanInfo | None" = Field(default=None, exclude_if=lambda whole: whole is None)
    """With a `cut`: the scan as it is in its files."""

    def cut_to(self, cut: Cut | None) -> "ScanInfo":
        if not cut:
            return self
        numbering = self.numbering and cut.numbering(self.numbering)
        changes = {"shape": cut.shape, "numbering": numbering, "cut": cut, "whole": self}
        return self.model_copy(update=changes | dict(cut.placement(self.placement)))

    @property
    def offset_um(self) -> Array:
        """(z, y, x) from the whole scan's first voxel to the project's. In voxels, if their size is unknown."""
        if not self.cut:
            return np.zeros(3)
        return np.asarray(self.cut.to_files[:3, 3] / self.cut.bin * (self.voxel_size_um or CUBIC))

    @property
    def directions(self) -> Directions | None:
        """Of its axes in the world, if the files declare them. OME-Zarr can declare only a place."""
        return self.orientation.directions if self.orientation and ".zarr" not in str(self.source).lower() else None

    @property
    def placement(self) -> Placement:
        """A part of a scan that declares no place lies where it does in the whole, which starts at 0."""
        orientation = self.orientation
        if self.cut and not orientation:
            orientation = Orientation(origin_mm=(self.offset_um[::-1] / (1e3 if self.voxel_size_um else 1)).tolist())
        return Placement(voxel_size_um=self.voxel_size_um, orientation=orientation)
