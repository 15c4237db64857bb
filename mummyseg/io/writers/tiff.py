"""One multi-page TIFF, with its voxel size, place and classes as ImageJ reads it."""

from collections.abc import Iterator
from pathlib import Path

from ...core.arrays import Array
from ..export import ExportJob
from ..grids import first_voxel, warn_of_distortion
from ..tiff_export import Showing, write_tiff

SUFFIXES = (".tif", ".tiff")


def write(out: Path, export: ExportJob) -> None:
    view = export.view

    def slices() -> Iterator[Array]:
        with export.slices() as images:
            yield from images

    classes, history = view.classes if view.shows_labels else (), export.provenance and export.provenance.as_text()
    showing = Showing(tuple(first_voxel(view)), (2**view.level,) * 3, classes, history)
    write_tiff(out, slices, view.shape, view.dtype.name, view.voxel_size_um, export.threads, showing)
    warn_of_distortion(out, view)
