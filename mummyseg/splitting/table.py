"""The objects of a result of `split`, as it stores them."""

from typing import Literal

from pydantic import BaseModel

from ..core.classes import LabelClass
from ..core.geometry import Shape


class FoundObject(BaseModel):
    id: int
    name: str
    voxels: int
    at: Shape
    """One of its voxels (z, y, x): its first seed, or one far from any joint."""


class ObjectTable(BaseModel):
    format: Literal[1] = 1
    objects: list[FoundObject]
    """Those with seeds in the order of the seeds, and then the others from the largest down."""
    left_out: int = 0
    """Pieces that are too small, or past the last id. They are background."""
    left_out_voxels: int = 0
    unused_names: list[str] = []
    """Their objects have become one with another, whose name was given later."""

    def legend(self) -> list[LabelClass]:
        named = (LabelClass.unnamed(each.id).model_copy(update={"name": each.name}) for each in self.objects)
        return [LabelClass.unnamed(0), *named]
