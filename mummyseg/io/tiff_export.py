"""Writing a volume as TIFF, a slice at a time."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..arrays import Array
from ..geometry import Shape, Spacing

_SOFTWARE = "mummyseg"
_CLASSIC_TIFF_BYTES = 2**32 - 2**27
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")


def write_tiff(
    path: Path, slices: Iterator[Array], shape: Shape, dtype: str, voxel_size_um: Spacing | None, threads: int = 1
) -> None:
    is_big = math.prod(shape) * np.dtype(dtype).itemsize > _CLASSIC_TIFF_BYTES
    options = _options("ZYX", voxel_size_um, not is_big and dtype in _IMAGEJ_TYPES)
    tifffile.imwrite(path, slices, shape=shape, dtype=dtype, bigtiff=is_big, maxworkers=threads, **options)


def write_slice(path: Path, image: Array, voxel_size_um: Spacing | None) -> None:
    tifffile.imwrite(path, image, maxworkers=1, **_options("YX", voxel_size_um, image.dtype.name in _IMAGEJ_TYPES))


def _options(axes: str, voxel_size_um: Spacing | None, imagej: bool) -> dict[str, Any]:
    options: dict[str, Any] = {"metadata": {"axes": axes}, "imagej": imagej, "software": _SOFTWARE}
    if voxel_size_um:
        z, y, x = voxel_size_um
        options["metadata"] |= {"spacing": z, "unit": "um"}
        options |= {"resolution": (1 / x, 1 / y), "resolutionunit": "NONE"}
    return options | {"photometric": "minisblack", "compression": "zlib", "compressionargs": {"level": 1}}


def is_our_tiff(path: Path) -> bool:
    try:
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.software == _SOFTWARE
    except (OSError, ValueError, IndexError):
        return False
