"""The images that `segment` writes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.classes import LabelClass
from ..model.model import Model
from .folder import Project
from .result import Image
from .user_labels import UserLabels


@dataclass(frozen=True)
class Outputs:
    segmentation: Path
    before_cleanup: Path | None
    uncertainty: Path
    probabilities: tuple[Path, ...]
    legend: tuple[LabelClass, ...]

    @classmethod
    def of(cls, place: Project, model: Model, probabilities: bool, given: UserLabels) -> "Outputs":
        """The user may have painted with ids that the model does not know."""
        by_class = tuple(place.probability(each.id) for each in model.classes if probabilities)
        others = map(LabelClass.unnamed, given.ids - set(model.ids.tolist()))
        legend = tuple(sorted((*model.classes, *others), key=lambda each: each.id))
        before_cleanup = place.before_cleanup if model.islands else None
        return cls(place.segmentation, before_cleanup, place.uncertainty, by_class, legend)

    @property
    def dtype(self) -> str:
        return np.min_scalar_type(self.legend[-1].id).name

    @property
    def grey_images(self) -> list[Path]:
        return [self.uncertainty, *self.probabilities]

    @property
    def images(self) -> list[Image]:
        """Those beside the labels."""
        unclean = [Image(self.before_cleanup, self.dtype, is_shown=False)] if self.before_cleanup else []
        return unclean + [Image(path, "uint8") for path in self.grey_images]
