"""A guard against a crash.

napari 0.10 frees a removed layer's buffers in whichever OpenGL context is current. In Qt's own, a later draw fails.
"""

from functools import partial
from typing import Any

from qtpy.QtOpenGLWidgets import QOpenGLWidget


def make_layers_safe_to_remove(window: Any) -> None:
    for widget in window.findChildren(QOpenGLWidget):
        if canvas := getattr(widget, "_vispy_canvas", None):
            canvas.context.finish = partial(_finish, widget, canvas.context)


def _finish(widget: QOpenGLWidget, context: Any) -> None:
    widget.makeCurrent()
    type(context).finish(context)
