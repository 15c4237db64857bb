"""A glance at a few columns decides the plain voxels, and a closer look the others."""

import numpy as np
from pydantic import Field, SerializeAsAny

from ..core.arrays import Array, Floats
from ..kernels.decisions import short_of_lead
from .base import Classifier, require


class Cascade(Classifier):
    kind: str = "cascade"
    columns: tuple[int, ...] = Field(min_length=1)
    """Those of the glance."""
    glance: SerializeAsAny[Classifier]
    leads: tuple[float, ...]
    """By class: the lead over the runner-up from which the glance is enough."""
    closer: SerializeAsAny[Classifier]

    def probabilities(self, columns: Floats) -> Floats:
        result = self.glance.probabilities(columns.take(np.asarray(self.columns, like=columns), 0))
        if len(unsure := short_of_lead(result, self.leads)):
            result[:, unsure] = self.closer.probabilities(columns.take(unsure, 1))
        return result

    def check(self, column_count: int, class_count: int) -> None:
        require(set(self.columns) <= set(range(column_count)) and len(self.leads) == class_count)
        self.glance.check(len(self.columns), class_count)
        self.closer.check(column_count, class_count)

    def importances(self, column_count: int) -> Array:
        return self.closer.importances(column_count)

    def shifted(self, shifts: Array) -> Classifier:
        return self.replaced(glance=self.glance.shifted(shifts), closer=self.closer.shifted(shifts))
