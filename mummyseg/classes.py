"""The classes that a user labels: id, name and colour."""

import colorsys
from typing import Annotated

from pydantic import Field

from .components import Record

MOST_CLASSES = 255
LARGEST_ID = 65_535

Channel = Annotated[int, Field(ge=0, le=255)]


class LabelClass(Record):
    id: int = Field(ge=0, le=LARGEST_ID)
    name: str = Field(min_length=1, max_length=200)
    colour: tuple[Channel, Channel, Channel]

    @classmethod
    def unnamed(cls, label: int) -> "LabelClass":
        if label == 0:
            return cls(id=0, name="background", colour=(0, 0, 0))
        # Steps of the golden angle keep nearby ids far apart in hue.
        red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb((0.2 + 0.382 * label) % 1, 0.68, 0.95))
        return cls(id=label, name=f"class {label}", colour=(red, green, blue))
