"""Opening a project in napari."""

import logging
from pathlib import Path
from typing import Any

import napari

from .panel import Panel


def open_panel(viewer: Any, root: Path) -> Panel:
    panel: Panel = viewer.window.add_plugin_dock_widget("mummyseg")[1]
    panel.open(root)
    return panel


def show(root: Path) -> None:
    """Until the window is closed."""
    logging.getLogger("mummyseg").setLevel(logging.WARNING)  # Or each prediction would draw progress in the terminal.
    open_panel(napari.Viewer(title=f"{root.name}: mummyseg"), root)
    napari.run()
