"""One multi-page TIFF, with its voxel size as ImageJ reads it."""

from pathlib import Path

from ..export import Export
from ..tiff_export import write_tiff

SUFFIXES = (".tif", ".tiff")


def write(out: Path, export: Export) -> None:
    view = export.view
    with export.slices() as slices:
        write_tiff(out, slices, view.shape, view.dtype.name, view.voxel_size_um, export.threads)
