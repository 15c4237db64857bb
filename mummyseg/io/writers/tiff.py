"""One multi-page TIFF, with its voxel size as ImageJ reads it."""

from collections.abc import Iterator
from pathlib import Path

from ...core.arrays import Array
from ..export import ExportJob
from ..tiff_export import write_tiff

SUFFIXES = (".tif", ".tiff")


def write(out: Path, export: ExportJob) -> None:
    view = export.view

    def slices() -> Iterator[Array]:
        with export.slices() as images:
            yield from images

    write_tiff(out, slices, view.shape, view.dtype.name, view.voxel_size_um, export.threads)
