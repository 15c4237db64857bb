"""Answering the points of `check` in the viewer, one key each. Every answer is stored at once."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QGridLayout, QWidget

from ..core.errors import MummysegError
from ..core.geometry import Shape
from ..io import ome
from ..project.checks import Sheet, add_answers, sheet_file
from ..project.published import chosen_result
from .session import Session
from .stored_layers import placed
from .widgets import button, plain_label

_ZOOM, _RING = 10, 3


class Answering(QWidget):
    def __init__(self, session: Session, on_end: Callable[[int], None]) -> None:
        """`on_end` gets the number of answers so far."""
        super().__init__(visible=False)
        self._session, self._on_end, self._file = session, on_end, Path()
        self._points: list[Shape] = []
        self._at, self._parts = 0, list[Any]()
        self._hidden: list[Any] = []
        self._marker: Any = None
        self._grid, self.question = QGridLayout(self), plain_label()
        self._grid.addWidget(self.question, 0, 0, 1, 2)
        self._grid.addWidget(button("Back", self._back, "Backspace"), 1, 0)
        self._grid.addWidget(button("Finish", self.end), 1, 1)

    @property
    def point(self) -> Shape:
        return self._points[self._at]

    def begin(self) -> None:
        """At the first point that has no answer."""
        self.stop()
        project, viewer = chosen_result(self._session.project, None), self._session.viewer
        self._file, legend = sheet_file(project), ome.read_legend(project.segmentation)
        sheet = Sheet.load(self._file)
        self._points = [each.at for each in sheet.answered] + [each.at for each in sheet.points if each.answer is None]
        # Any labels in view would sway the answer.
        self._hidden = [layer for layer in self._session.layers if layer.visible and layer is not self._session.scan]
        for layer in self._hidden:
            layer.visible = False
        ring = {"face_color": "transparent", "border_color": "yellow", "border_width": 0.06, "size": _RING}
        self._marker = viewer.add_points([self._points[0]], name="point to check", **ring, **placed(project))
        self._marker.editable = False
        # Qt's shortcuts come before napari's, which take digits for the tools.
        self._parts = [QShortcut(QKeySequence("Backspace"), self, self._back)]
        for index, each in enumerate(legend):
            answer, has_key = partial(self._answer, each.id), index < 9
            self._parts.append(button(f"{index + 1}: " * has_key + each.name.replace("&", "&&"), answer))
            self._grid.addWidget(self._parts[-1], 2 + index // 2, index % 2)
            self._parts += [QShortcut(QKeySequence(str(index + 1)), self, answer, autoRepeat=False)] if has_key else []
        self.show()
        self._go_to(len(sheet.answered))

    def stop(self) -> None:
        if self._marker in self._session.viewer.layers:
            self._session.viewer.layers.remove(self._marker)
        for layer in self._hidden:
            self._session.viewer.dims.ndisplay = 2
            layer.visible = True
        for part in self._parts:
            part.setEnabled(False)
            part.deleteLater()
        self._parts, self._hidden, self._marker = [], [], None
        self.hide()

    def end(self) -> None:
        self.stop()
        self._session.viewer.reset_view()
        self._on_end(len(Sheet.load(self._file).answered))

    def _answer(self, label: int) -> None:
        try:
            add_answers(self._file, {self.point: label})
        except (MummysegError, OSError) as error:
            self.question.setText(f"The answer was not stored: {error}")
        else:
            self._go_to(self._at + 1)

    def _back(self) -> None:
        self._go_to(max(self._at - 1, 0))

    def _go_to(self, index: int) -> None:
        if index == len(self._points):
            self.end()
            return
        self._at = index
        self._marker.data = [self.point]
        self._session.go_to(self.point, _ZOOM)
        self.question.setText(f"Point {index + 1} of {len(self._points)}. What is in the middle of the ring?")
