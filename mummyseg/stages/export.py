"""Exporting the labels."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from ..arrays import Array
from ..cluster.progress import progress
from ..errors import MummysegError
from ..geometry import Box, Shape
from ..io.project import Project
from ..io.tiff_export import write_tiff
from .published import open_segmentation


class ExportResult(BaseModel):
    output: Path
    shape: Shape


def export(project: Project, out: Path) -> ExportResult:
    if out.suffix.lower() not in (".tif", ".tiff"):
        raise MummysegError(f"{out} does not end in .tif or .tiff. Name a file such as labels.tif.")
    labels, info = open_segmentation(project), project.info()
    published = project.segmentation.stat().st_ino
    with progress("export", info.shape[0]) as advance:

        def slices() -> Iterator[Array]:
            for image in labels.slices(Box.of(info.shape)):
                if project.segmentation.stat().st_ino != published:
                    raise MummysegError(f"A new result was published in {project.root} meanwhile. Export again.")
                advance()
                yield image

        write_tiff(out, slices(), info.shape, labels.dtype.name, info.voxel_size_um)
    return ExportResult(output=out, shape=info.shape)
