"""Writing the labels as one multi-page TIFF, a slab at a time."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tifffile
from pydantic import BaseModel

from ..arrays import Array
from ..cluster.progress import progress
from ..errors import MummysegError
from ..geometry import Shape
from ..io import store
from ..io.files import replacing
from ..io.project import Project
from .published import open_segmentation

_SOFTWARE = "mummyseg"
_CLASSIC_TIFF_BYTES = 2**32 - 2**27


class ExportResult(BaseModel):
    output: Path
    shape: Shape


def export(project: Project, out: Path) -> ExportResult:
    if out.suffix.lower() not in (".tif", ".tiff"):
        raise MummysegError(f"{out} does not end in .tif or .tiff. Name a file such as labels.tif.")
    if out.exists() and not _is_ours(out):
        raise MummysegError(f"{out} exists, and mummyseg did not write it. Choose another name, or remove it.")
    labels, info = open_segmentation(project), project.info()
    published = project.segmentation.stat().st_ino
    is_big = math.prod(info.shape) * labels.dtype.itemsize > _CLASSIC_TIFF_BYTES
    scale: dict[str, Any] = {"metadata": {"axes": "ZYX"}}
    if info.voxel_size_um:
        z, y, x = info.voxel_size_um
        scale = {
            "metadata": {"axes": "ZYX", "spacing": z, "unit": "um"},
            "resolution": (1 / x, 1 / y),
            "resolutionunit": "NONE",
        }
    with replacing(out) as scratch, progress("export", info.shape[0]) as advance:

        def slices() -> Iterator[Array]:
            depth = store.Layout.for_slices(info.shape, labels.dtype.name).shard[0]
            for start in range(0, info.shape[0], depth):
                for image in labels[start : start + depth]:
                    advance()
                    yield image

        tifffile.imwrite(
            scratch,
            slices(),
            shape=info.shape,
            dtype=labels.dtype,
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            bigtiff=is_big,
            imagej=not is_big,
            software=_SOFTWARE,
            **scale,
        )
        if project.segmentation.stat().st_ino != published:
            raise MummysegError(f"A new result was published in {project.root} meanwhile. Export again.")
    return ExportResult(output=out, shape=info.shape)


def _is_ours(path: Path) -> bool:
    try:
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.software == _SOFTWARE
    except (OSError, ValueError, IndexError):
        return False
