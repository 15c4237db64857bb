"""A glance at a few columns decides the plain voxels, and a closer look the others."""

from pydantic import Field, SerializeAsAny

from ..core.arrays import Array, Floats
from ..kernels.decisions import short_of_lead
from ..kernels.interpolation import of_voxels
from .base import Classifier, require


class Cascade(Classifier):
    kind: str = "cascade"
    column_count: int = Field(ge=1)
    """The glance sees the first so many."""
    glance: SerializeAsAny[Classifier]
    leads: tuple[float, ...]
    """By class: the lead over the runner-up from which the glance is enough."""
    closer: SerializeAsAny[Classifier]

    def probabilities(self, columns: Floats) -> Floats:
        result = self.glance.probabilities(columns[: self.column_count])
        if len(unsure := short_of_lead(result, self.leads)):
            for row, values in zip(result, self.closer.probabilities(of_voxels(columns, unsure)), strict=True):
                row[unsure] = values
        return result

    def check(self, column_count: int, class_count: int) -> None:
        require(self.column_count <= column_count and len(self.leads) == class_count)
        self.glance.check(self.column_count, class_count)
        self.closer.check(column_count, class_count)

    def importances(self, column_count: int) -> Array:
        return self.closer.importances(column_count)

    def shifted(self, shifts: Array) -> Classifier:
        return self.replaced(glance=self.glance.shifted(shifts), closer=self.closer.shifted(shifts))
