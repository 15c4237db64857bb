"""What napari asks whenever something is dropped on it, so it imports nothing until that is a project."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def reader_for(path: str | list[str]) -> Callable[[Any], list[tuple[Any, ...]]] | None:
    """For a project's folder, or its project.json."""
    root = Path(path if isinstance(path, str) else path[0])
    root = root.parent if root.name == "project.json" else root
    if not ((root / "project.json").is_file() and (root / "volume.ome.zarr").is_dir()):
        return None
    return lambda _: _read(root)


def _read(root: Path) -> list[tuple[Any, ...]]:
    import napari

    from ..project.folder import Project
    from .stored_layers import result_layers, scan_layer
    from .window import open_panel

    project = Project.at(root)
    if not (viewer := napari.current_viewer()):
        return [scan_layer(project), *result_layers(project)]
    open_panel(viewer, root)
    return [(None,)]  # The panel has added the layers.
