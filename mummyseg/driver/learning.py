"""The options that `train`, `tune` and `compare` share, and the reading of what they name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from ..core.classes import ClassName, merged
from ..core.errors import ArgumentError
from ..io.labels.reading import LabelFiles
from ..io.labels.table import read_table
from ..project.folder import Project
from ..project.painted import Painted
from ..project.scan import StoredScan
from ..project.strokes import Strokes
from ..project.training_labels import TrainingLabels
from ..training.labels import Labels, Zero
from ..training.training_set import LabelledScan
from .options import ANY_CASE, Options, Paths, Where, option
from .staged import GreyOption, OnDevice, Remembering

LABELS_HELP = "A label volume, a folder of labelled slices, or a folder of masks for each class."


class LabelMeaning(Options):
    zero: Annotated[Zero, ANY_CASE] | None = option(
        None, "What 0 means on labelled slices. Needed if over 1% of them is 0."
    )
    classes: Where | None = option(None, "A CSV or YAML table of the classes' ids, names and colours.")


class Learning(LabelMeaning, Remembering):
    by_position: ClassVar[tuple[str, ...]] = ("labels",)

    labels: Where | None = option(None, LABELS_HELP)
    corrections: Paths = option((), "More labelled slices, in any form. They add to earlier ones, and the latest win.")
    validation: Where | None = option(None, "Other labels, to score on in place of held-out ones.")

    @property
    def writes(self) -> bool:
        return True

    @property
    def known_classes(self) -> Sequence[ClassName]:
        """Their names and colours keep their ids."""
        return ()

    @cached_property
    def painted(self) -> Painted | None:
        """The project's strokes, as they are when the command begins."""
        return Strokes(self.folder).read() if self.folder.strokes.exists() else None

    @property
    def has_labels(self) -> bool:
        return bool(self.labels or (self.painted and self.painted.patches))

    @cached_property
    def training_labels(self) -> TrainingLabels:
        if not self.has_labels:
            raise ArgumentError(
                f"{self.project} remembers no labels. Give --labels, or paint some with `mummyseg paint`."
            )
        opened = partial(LabelFiles.open, scan=self.scan_info, table=self.classes)
        unlabelled = Labels.none(self.folder.strokes, self.scan_info.shape)
        training = (
            opened(self.labels)
            if self.labels
            else replace(unlabelled, classes=read_table(self.classes) if self.classes else ())
        )
        validation, corrections = (
            opened(self.validation) if self.validation else None,
            list(map(opened, self.corrections)),
        )
        return TrainingLabels(
            self.folder, training, validation, self.zero, self.known_classes, corrections, self.painted
        )

    def all_labels(self) -> tuple[Labels, Labels | None]:
        """From the files and the strokes together, and those for validation."""
        labels, validation = self.training_labels.read()
        return self.training_labels.with_strokes(labels), validation


class SettingsOptions(Options):
    preset: str | None = option(None, "default, fast, best, unet, or a paper's, such as dog-forest.")
    config: Where | None = option(None, "YAML settings that replace the preset's, or ASEMI's JSON.")


def _as_pairs(also: Any) -> Any:
    if isinstance(also, Mapping):
        return also
    pairs = [str(each) for each in (also if isinstance(also, list | tuple) else filter(None, [also]))]
    if odd := [each for each in pairs if "=" not in each]:
        raise ArgumentError(f"--also is {odd[0]}. Write an ingested project and its labels as PROJECT=LABELS.")
    return dict(each.split("=", 1) for each in pairs)


class LearningFromSeveral(Learning, GreyOption, OnDevice):
    also: Annotated[dict[Where, Where], BeforeValidator(_as_pairs)] = option(
        {}, "Another ingested scan with its labels, as PROJECT=LABELS."
    )

    @cached_property
    def other_scans(self) -> list[LabelledScan]:
        """Their names and colours keep the ids that they have in the project's own labels."""
        scans, known = [], merged(self.training_labels.classes(), self.known_classes) if self.also else ()
        for root, path in self.also.items():
            if root.resolve() == self.project.resolve():
                raise ArgumentError(f"--also names {root}, which is the project itself. Name another scan's project.")
            scan = StoredScan.whole(Project.at(root))
            files = LabelFiles.open(path, scan.info, self.classes)
            labels, _ = TrainingLabels(scan.project, files, None, self.zero, known).read()
            scans.append(LabelledScan(scan, labels))
            known = merged(labels.classes, known)
        return scans
