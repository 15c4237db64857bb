"""What the stages that need no labels share: writing a label image under a name of its own."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.classes import LabelClass
from ..core.errors import MummysegError
from ..core.geometry import Box, Shape
from ..execution.ledger import Ledger
from ..execution.runner import Block, Runner
from ..io import ome, store
from .edits import refuse_if_edited
from .folder import Project
from .publishing import Publisher
from .pyramid import pyramid_phases
from .result import StageResult
from .scan import Scan
from .status import STAGES

# Marks refine a result, which keeps its name.
_MARKS = {"seeds", "veto"}
_OPTIONS = _MARKS | {"stages", "air", "metal", "tracking", "method", "class_count", "thresholds", "thresholding"}
_OPTIONS |= {"domain", "wavelet", "levels", "tile", "dimensions", "local_borders"}


def check_name(project: Project) -> None:
    if project.result in (*STAGES, Project.result):
        raise ArgumentError(f"--result is {project.result}, which is the name of a stage or its result. Give another.")
    for path in (project.segmentation, project.thresholded):
        if path.exists() and not Ledger(*project.ledger).plan:
            raise OverwriteError(f"{path} exists, and mummyseg did not write it. Give another name with --result.")


@dataclass(frozen=True)
class NamedResult:
    scan: Scan
    classes: Sequence[LabelClass]
    block: Shape
    phases: list[list[Block]]
    """They write to the project's staging folder."""
    key_around: Callable[[Box], str]
    """Of all that the labels in a box depend on."""
    others: dict[Path, tuple[Shape, str, Shape]]
    """Further images in the staging folder, each with its shape, type and block."""

    def write(self, runner: Runner, started: float) -> StageResult:
        project, info = self.scan.project, self.scan.info
        staging = project.staging
        shown = [staging.thresholded] if staging.thresholded in self.others else []
        phases = self.phases + pyramid_phases(
            info.shape,
            shown,
            staging.segmentation,
            lambda level, box: self.key_around(box.finer(level).grown((6 << level,) * 3)),
            runner.device,
        )
        publisher, computed = Publisher(project, phases, self.scan.needs), 0
        is_current, changed = publisher.keep_if_current(), _changed_options(project)
        if not is_current:
            refuse_if_edited(project)
            if changed - _MARKS:
                raise OverwriteError(
                    f"{project.segmentation} was made with other options. Give the new result another name with "
                    "--result, or delete that folder."
                )
        keeps_earlier = staging.root / "keep-earlier"  # A run that resumes no longer sees that the marks changed.
        if changed and not is_current:
            staging.root.mkdir(parents=True, exist_ok=True)
            keeps_earlier.touch()
        if project.next_request.exists():
            project.next_request.replace(project.last_request)
        if not is_current:
            computed = publisher.compute(runner, self._create)
            legend = ome.label_legend(self.classes, "0.5")
            ome.describe_image(staging.segmentation, info.shape, info.voxel_size_um, **legend)
            ome.note_training_slices(staging.segmentation, [])
            for image in shown:
                ome.describe_image(image, info.shape, info.voxel_size_um)
            metadata = [staging.segmentation / store.METADATA, *store.level_metadata(staging.segmentation)]
            others = project.drafts, project.thresholded
            publisher.publish(started, computed, metadata, others, keep=keeps_earlier.exists())
        return StageResult(output=project.segmentation, blocks=len(publisher.keys), computed=computed)

    def _create(self) -> None:
        labels, fill = self.scan.project.staging.segmentation, store.unused_id({c.id for c in self.classes}, "uint8")
        store.create_levels(labels, self.scan.info.shape, "uint8", store.Layout.for_results(self.block), fill)
        for image, (shape, dtype, block) in self.others.items():
            store.create_levels(image, shape, dtype, store.Layout.for_results(block))


def _changed_options(project: Project) -> set[str]:
    """Those in which the command at hand differs from the one that made the published result."""
    if not all(path.exists() for path in (project.segmentation, project.last_request, project.next_request)):
        return set()
    try:
        last, new = (json.loads(path.read_bytes()) for path in (project.last_request, project.next_request))
        return {name for name in _OPTIONS if last[name] != new[name]}
    except (ValueError, KeyError, TypeError):
        return _OPTIONS
