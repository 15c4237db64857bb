"""The labels to learn from and to validate on, read once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.classes import ClassName, merged
from ..core.errors import InputError
from ..core.planes import plane_name
from ..io.labels.masks import Locator
from ..io.labels.reading import LabelFiles, anywhere
from ..training.collecting import check_two_classes
from ..training.labels import Labels, Zero
from .corrections import meant_corrections
from .folder import Project
from .locating import locate
from .scan import StoredScan

_MOST_NAMED = 24

logger = logging.getLogger(__name__)


@dataclass
class TrainingLabels:
    project: Project
    training: LabelFiles
    validation: LabelFiles | None
    zero: Zero | None
    known: Sequence[ClassName]
    corrections: Sequence[LabelFiles] = ()
    """Each wins over those before it."""
    _read: tuple[Labels, Labels | None] | None = None

    def check(self, has_scan: bool) -> None:
        """Slices that are found by their content must wait for the scan."""
        if has_scan or not any(each.needs_scan for each in (self.training, self.validation, *self.corrections) if each):
            self.read()
        else:
            self._both(anywhere)

    def classes(self) -> tuple[ClassName, ...]:
        return (self._read or self._both(anywhere))[0].classes

    def read(self) -> tuple[Labels, Labels | None]:
        if not self._read:
            labels, validation = self._both(lambda copies: locate(StoredScan.whole(self.project), copies))
            if validation and (shared := labels.slices.keys() & validation.slices.keys()):
                raise InputError(
                    f"{validation.path} and {labels.path} both label slice {plane_name(min(shared))}. Keep it in one."
                )
            names = [plane_name(plane) for plane in labels.slices]
            logger.info(
                "labels: slices %s%s (from 1)", ", ".join(names[:_MOST_NAMED]), ", ..." * (len(names) > _MOST_NAMED)
            )
            if labels.overlaps:
                logger.info("labels: left out %s voxels that have several classes", f"{labels.overlaps:,}")
            self._read = labels, validation
        return self._read

    def _known_from(self, labels: Labels) -> tuple[ClassName, ...]:
        return merged([ClassName(id=label) for label in labels.ids], labels.classes, self.known)

    def _both(self, locator: Locator) -> tuple[Labels, Labels | None]:
        is_placed = locator is not anywhere
        labels = self.training.read(self.zero, self.known, locator)
        for corrections in self.corrections:
            read = corrections.read("background", self._known_from(labels), locator)
            if is_placed or not corrections.needs_scan:
                read = meant_corrections(self.project, read, 0 in labels.ids)
                labels = labels.corrected_by(read)
        check_two_classes(labels)
        if not self.validation:
            return labels, None
        validation = self.validation.read(self.zero, self._known_from(labels), locator)
        if new := set(validation.ids) - set(labels.ids):
            raise InputError(f"{validation.path} has class {min(new)}, which {labels.path} lacks. Label it there too.")
        return labels, validation
