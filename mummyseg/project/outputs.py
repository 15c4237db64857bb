"""The images that `segment` writes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.classes import LabelClass
from ..core.geometry import Shape
from ..io import ome, store
from ..model.model import Model
from .folder import Project
from .scan import Scan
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
    def metadata(self) -> list[Path]:
        images = self.segmentation, *self.grey_images
        return [file for image in images for file in (image / store.METADATA, *store.level_metadata(image))]

    def create(self, shape: Shape, block: Shape) -> None:
        layout = store.Layout.for_results(block)
        fill = store.unused_id({each.id for each in self.legend}, self.dtype)
        store.create_levels(self.segmentation, shape, self.dtype, layout, fill)
        if self.before_cleanup:
            store.create_levels(self.before_cleanup, shape, self.dtype, layout)
        for image in self.grey_images:
            store.create_levels(image, shape, "uint8", layout)

    def describe(self, scan: Scan, model: Model, given: UserLabels) -> None:
        info, specimens = scan.info, model.history.specimens if model.history else ()
        ome.describe_image(self.segmentation, info.shape, info.voxel_size_um, **ome.label_legend(self.legend, "0.5"))
        own = [each for each in specimens if scan.is_that_of(each)]
        held = [file.name for file in given.kept_in(scan.project.held_labels).files]
        ome.note_training_slices(self.segmentation, [z for each in own for z in each.slices], held)
        for image in self.grey_images:
            ome.describe_image(image, info.shape, info.voxel_size_um, **ome.display_window(0, 255))
