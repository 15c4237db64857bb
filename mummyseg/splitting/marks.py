"""What a user says about objects. It is tied to voxels, since ids change whenever objects do."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..core.geometry import Shape
from ..core.records import Record

LONGEST_NAME = 200


class Mark(Record):
    """A seed starts an object, a merge makes one of those at its points, and a name renames the one at its point."""

    kind: Literal["seed", "merge", "name"]
    points: tuple[Shape, ...] = Field(min_length=1)
    name: Annotated[str, BeforeValidator(lambda name: " ".join(str(name).split()))] = Field("", max_length=LONGEST_NAME)
    """Seeds of the same name make one object."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.kind != "merge" and len(self.points) > 1:
            raise ValueError(f"a {self.kind} has one point")
        return self
