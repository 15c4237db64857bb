"""Small parts that the panel's boxes share."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGroupBox, QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget


def plain_label(text: str = "") -> QLabel:
    """Names and paths in it stay text."""
    label = QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    label.setMinimumWidth(1)  # Or a long path would widen the panel.
    return label


def button(text: str, action: Callable[[], object], hint: str = "") -> QPushButton:
    made = QPushButton(text, toolTip=hint)
    made.clicked.connect(lambda: action())
    return made


class Section(QGroupBox):
    def lay_out(self, *rows: QWidget | tuple[QWidget, ...]) -> None:
        column = QVBoxLayout(self)
        for widgets in rows:
            column.addLayout(row := QHBoxLayout())
            for widget in widgets if isinstance(widgets, tuple) else (widgets,):
                row.addWidget(widget)
