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
from .own_labels import with_strokes
from .painted import Painted
from .scan import StoredScan

_MOST_NAMED = 24

logger = logging.getLogger(__name__)


@dataclass
class TrainingLabels:
    project: Project
    training: LabelFiles | Labels
    """Without files, it is empty labels that carry the class table's names."""
    validation: LabelFiles | None
    zero: Zero | None
    known: Sequence[ClassName]
    corrections: Sequence[LabelFiles] = ()
    """Each wins over those before it."""
    painted: Painted | None = None
    """`read` leaves these out, but checks the other labels together with them."""
    _read: tuple[Labels, Labels | None] | None = None

    def check(self, has_scan: bool) -> None:
        """Slices that are found by their content must wait for the scan."""
        if has_scan or not any(
            isinstance(each, LabelFiles) and each.needs_scan
            for each in (self.training, self.validation, *self.corrections)
        ):
            self.read()
        else:
            self._both(anywhere)

    def classes(self) -> tuple[ClassName, ...]:
        return self.with_strokes((self._read or self._both(anywhere))[0]).classes

    def with_strokes(self, labels: Labels) -> Labels:
        return with_strokes(labels, self.painted) if self.painted else labels

    def read(self) -> tuple[Labels, Labels | None]:
        if not self._read:
            given, validation = self._both(lambda copies: locate(StoredScan.whole(self.project), copies))
            labels = self.with_strokes(given)
            if validation and self.painted and (shared := self.painted.planes & validation.slices.keys()):
                raise InputError(
                    f"You have painted on slice {plane_name(min(shared))}, which {validation.path} keeps for "
                    "validation. Erase those strokes, or give `--forget validation`."
                )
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
            self._read = given, validation
        return self._read

    def _known_from(self, labels: Labels) -> tuple[ClassName, ...]:
        labels = self.with_strokes(labels)
        return merged([ClassName(id=label) for label in labels.ids], labels.classes, self.known)

    def _both(self, locator: Locator) -> tuple[Labels, Labels | None]:
        is_placed = locator is not anywhere
        given = self.training
        labels = given.read(self.zero, self.known, locator) if isinstance(given, LabelFiles) else given
        for corrections in self.corrections:
            read = corrections.read("background", self._known_from(labels), locator)
            if is_placed or not corrections.needs_scan:
                read = meant_corrections(self.project, read, 0 in labels.ids)
                labels = labels.corrected_by(read)
        check_two_classes(every := self.with_strokes(labels))
        if not self.validation:
            return labels, None
        validation = self.validation.read(self.zero, self._known_from(labels), locator)
        if new := set(validation.ids) - set(every.ids):
            raise InputError(f"{validation.path} has class {min(new)}, which {labels.path} lacks. Label it there too.")
        return labels, validation
