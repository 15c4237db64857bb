"""The part of the panel for the result: its check, its volumes and exports."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from ..core.readable import percent, with_interval
from ..io.measurements import Measurements
from ..project.checks import LEAST_ANSWERS, CheckResult
from .answering import Answering
from .jobs import Job, command
from .session import Session
from .widgets import Section, button, plain_label

_POINTS = 300
_LABEL_FILES = "TIFF (*.tif);;3D Slicer (*.seg.nrrd);;NIfTI (*.nii.gz);;OME-Zarr (*.ome.zarr);;VGStudio (*.vgi)"
_MESH_FILES = "STL mesh (*.stl);;PLY mesh (*.ply);;glTF mesh (*.glb)"


class ResultSection(Section):
    def __init__(self, session: Session) -> None:
        super().__init__("The result")
        self._session, self._root, self.job, self.figures = session, session.project.root, Job(), plain_label()
        self.answering = Answering(session, self._score)
        self.lay_out(
            (
                button("Check", self._check, "Name the class at random points, for true volumes with intervals."),
                button("Volumes", self._measure),
            ),
            (
                button("Export result…", partial(self._export, f"{_LABEL_FILES};;{_MESH_FILES}")),
                button("Export strokes…", partial(self._export, _LABEL_FILES, "--strokes")),
            ),
            self.answering,
            self.job,
            self.figures,
        )

    def _check(self) -> None:
        draw = command("check", self._root, "--points", _POINTS, "--json")
        self.job.start("Drawing points…", [draw], lambda _: self.answering.begin())

    def _score(self, answered: int) -> None:
        def show(output: str) -> None:
            found = CheckResult.model_validate_json(output)
            lines = [f"Accuracy: {percent(found.accuracy, found.accuracy_interval)}", _heading(found.unit, True)]
            lines += [f"{each.name}: {with_interval(each.volume, each.volume_interval)}" for each in found.classes]
            self.figures.setText("\n".join(lines))

        if answered < LEAST_ANSWERS:
            self.job.message.setText(
                f"Your {answered} answers are kept. A score needs {LEAST_ANSWERS}: check again to go on."
            )
        else:
            self.job.start("Scoring…", [command("check", self._root, "--json")], show)

    def _measure(self) -> None:
        def show(output: str) -> None:
            found = Measurements.model_validate_json(output)
            lines = [_heading(found.unit, not found.why_no_interval)]
            for each in found.classes:
                volume = each.volume if each.corrected_volume is None else each.corrected_volume
                lines.append(f"{each.name}: {with_interval(volume, each.volume_interval)}")
            self.figures.setText("\n".join([*lines, *["Check gives 95% intervals."] * bool(found.why_no_interval)]))

        self.job.start("Measuring…", [command("measure", self._root, "--json")], show)

    def _export(self, kinds: str, *options: str) -> None:
        out, kind = QFileDialog.getSaveFileName(self, "Export", str(self._root.parent), kinds)
        if out and self._session.canvas.save():
            out += "" if Path(out).suffix else kind.partition("*")[2].rstrip(")")
            self.job.start("Exporting…", [command("export", self._root, out, *options)], self.job.message.setText)


def _heading(unit: str, is_checked: bool) -> str:
    cubic = "mm³" if unit == "mm" else "voxels"
    return f"Corrected volumes in {cubic} (95% interval)" if is_checked else f"Volumes of the result in {cubic}"
