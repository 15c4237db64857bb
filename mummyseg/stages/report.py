"""Write report.html: pictures, held-out scores and times."""

import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from ..core.classes import LabelClass
from ..core.errors import MummysegError
from ..core.geometry import Box, as_shape, level_shape, relative_spacing
from ..core.keys import file_digest
from ..core.planes import plane_name, plane_of
from ..core.readable import Lines, Readable
from ..driver.resumption import StagesLeft, recording_options
from ..driver.staged import ReadsResult
from ..execution.ledger import Ledger
from ..execution.runner import Runner
from ..imaging.pyramid import level_count
from ..io import ome, store
from ..model.file import load_model
from ..model.grey import grey_range
from ..model.model import Model
from ..project.checks import checked
from ..project.edits import renewing
from ..project.folder import Project
from ..project.published import open_segmentation
from ..project.published_record import published_ledger
from ..project.scan import StoredScan
from ..project.status import status
from ..project.tuning_log import TuningLog
from ..project.user_files import renew
from ..reporting import pictures
from ..reporting.render import render_with_script
from ..reporting.solid import solid
from ..settings.presets import load_settings

_LONGEST_SIDE = 800
_IMPORTANCES = 15
_SOLID_VOXELS = 2**23


class ReportResult(Readable):
    output: Path

    def lines(self) -> Lines:
        yield f"Report: {self.output}"


class Report(ReadsResult):
    """
    Examples
    --------
    >>> page = mummyseg.report("project").output
    """

    hidden = "workers", "cluster"

    @property
    def writes(self) -> bool:
        return True

    def recording_options(self) -> AbstractContextManager[StagesLeft]:
        """The report of a named result is no part of a run."""
        return recording_options(
            self.folder, self.values, [] if self.result or not self.folder.segmentation.exists() else ["report"]
        )

    def work(self, runner: Runner) -> ReportResult:
        return report(self.shown)


def report(project: Project) -> ReportResult:
    open_segmentation(project)
    scan, model_file = StoredScan.whole(project), _model_behind_labels(project)
    model = load_model(model_file).for_scan(scan.info.shape, scan.slice_digests) if model_file else None
    classes = ome.read_legend(project.segmentation)
    page = render_with_script(
        "report.html",
        "solid.js",
        check=checked(project, classes),
        info=scan.info,
        status=(state := status(project)),
        result=project.result if project.is_named else None,
        renewal=None if state.is_current(project) else renewing(project).replace("`", ""),
        classes=classes,
        model=model,
        history=model.history if model else None,
        planes=middle_planes(scan, classes),
        solid=_solid(scan, classes),
        error_maps=_error_maps(scan, model) if model and _is_last_trained(project, model_file) else [],
        importances=importances(model)[:_IMPORTANCES] if model and model.passes else [],
        tuning=None if project.is_named else TuningLog.load(project),
        is_tuned=_is_tuned(project, model),
    )
    return ReportResult(output=renew(project, project.report, lambda file: file.write_text(page, encoding="utf-8")))


def _solid(scan: StoredScan, classes: list[LabelClass]) -> dict[str, Any]:
    shape = scan.info.shape
    levels = (level for level in range(level_count(shape)) if Box.of(shape).coarser(level).size <= _SOLID_VOXELS)
    labels = store.open_level(scan.project.segmentation, next(levels, level_count(shape) - 1))[:]
    is_mirrored = np.linalg.det(scan.info.placement.affine) < 0
    return solid(labels[..., ::-1] if is_mirrored else labels, classes, relative_spacing(scan.info.voxel_size_um))


def _is_tuned(project: Project, model: Model | None) -> bool:
    settings = model.history.settings if model and model.history else None
    try:
        return project.tuned_settings.exists() and settings == load_settings(config=project.tuned_settings)
    except MummysegError:  # The user may be in the middle of editing them.
        return False


def importances(model: Model) -> list[tuple[str, float]]:
    names, classifier = model.columns(), model.passes[-1].classifier
    assert classifier
    return sorted(zip(names, classifier.importances(len(names)).tolist(), strict=True), key=lambda pair: -pair[1])


def middle_planes(scan: StoredScan, classes: list[LabelClass]) -> list[dict[str, Any]]:
    project, shape, spacing = scan.project, scan.info.shape, relative_spacing(scan.info.voxel_size_um)
    planes = []
    for axis, name in enumerate("zyx"):
        rows, columns = (other for other in range(3) if other != axis)
        level = min(((max(shape[rows], shape[columns]) - 1) // _LONGEST_SIDE).bit_length(), level_count(shape) - 1)
        middle = level_shape(shape, level)[axis] // 2
        where: Any = (*[slice(None)] * axis, middle)
        grey, labels = (store.open_level(image, level)[where] for image in (project.volume, project.segmentation))
        doubt = None if project.is_named else store.open_level(project.uncertainty, level)[where]
        picture = pictures.grey_picture(grey, grey_range(scan.profiles))
        planes.append(
            {
                "name": f"Scan at {name} = {(middle << level) + 1} of {shape[axis]}",
                "aspect": shape[columns] * spacing[columns] / (shape[rows] * spacing[rows]),
                "scan": picture,
                "labels": pictures.with_labels(picture, labels, classes),
                "uncertainty": None if doubt is None else pictures.with_uncertainty(picture, doubt),
            }
        )
    return planes


def _model_behind_labels(project: Project) -> Path | None:
    """The project's present model or one that it replaced, if either made the result in view."""
    if project.is_named or not (plan := published_ledger(project).plan):
        return None
    own = project.model, *sorted(project.models.glob("*.mummyseg"), reverse=True)
    return next((file for file in own if file.is_file() and file_digest(file) == plan.needs["model"]), None)


def _is_last_trained(project: Project, model_file: Path | None) -> bool:
    """The held-out pictures are of that model alone. An earlier one may have been copied to its place."""
    trained = Ledger(project.records, "train").done.get("model")
    return bool(model_file == project.model and trained and trained.is_intact(project.root))


def _error_maps(scan: StoredScan, model: Model) -> list[dict[str, Any]]:
    if not scan.project.held_out_pictures.exists():
        return []
    maps, ids = [], np.append(model.ids.astype(np.int32), -1)
    with np.load(scan.project.held_out_pictures, allow_pickle=False) as held_out:
        for name, (given, predicted) in held_out.items():
            bounds = [int(number) for number in re.split("[:,]", name)]
            box = Box(as_shape(bounds[::2]), as_shape(bounds[1::2]))
            grey = store.open_level(scan.project.volume, 0)[box.slices].reshape(given.shape)
            axis = next(
                at for at in range(3) if box.shape[:at] + box.shape[at + 1 :] == given.shape and box.shape[at] == 1
            )
            rows, columns = (other for other in range(3) if other != axis)
            picture, wrong = (
                pictures.grey_picture(grey, grey_range(scan.profiles)),
                (given >= 0) & (given != predicted),
            )
            is_whole = given.shape == (scan.info.shape[rows], scan.info.shape[columns])
            corner = ", ".join(f"{'zyx'[at]} {box.start[at]}" for at in (rows, columns))
            maps.append(
                {
                    "name": f"Slice {plane_name(plane_of(axis, box.start[axis]))}"
                    + ("" if is_whole else f", from {corner}"),
                    "aspect": box.shape[columns] * model.spacing[columns] / (box.shape[rows] * model.spacing[rows]),
                    "scan": picture,
                    "given": pictures.with_labels(picture, ids[given], model.classes),
                    "predicted": pictures.with_labels(picture, ids[predicted], model.classes),
                    "errors": pictures.with_errors(picture, wrong),
                    "error_rate": 100 * wrong.sum() / (given >= 0).sum(),
                }
            )
    return maps
