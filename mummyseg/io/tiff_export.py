"""Writing a volume as one multi-page TIFF, a slice at a time."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..arrays import Array
from ..errors import MummysegError
from ..geometry import Shape, Spacing
from .files import replacing

_SOFTWARE = "mummyseg"
_CLASSIC_TIFF_BYTES = 2**32 - 2**27
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")


def write_tiff(path: Path, slices: Iterator[Array], shape: Shape, dtype: str, voxel_size_um: Spacing | None) -> None:
    if path.exists() and not _is_ours(path):
        raise MummysegError(f"{path} exists, and mummyseg did not write it. Choose another name, or remove it.")
    is_big = math.prod(shape) * np.dtype(dtype).itemsize > _CLASSIC_TIFF_BYTES
    scale: dict[str, Any] = {"metadata": {"axes": "ZYX"}}
    if voxel_size_um:
        z, y, x = voxel_size_um
        scale = {
            "metadata": {"axes": "ZYX", "spacing": z, "unit": "um"},
            "resolution": (1 / x, 1 / y),
            "resolutionunit": "NONE",
        }
    with replacing(path) as scratch:
        tifffile.imwrite(
            scratch,
            slices,
            shape=shape,
            dtype=dtype,
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            bigtiff=is_big,
            imagej=not is_big and dtype in _IMAGEJ_TYPES,
            software=_SOFTWARE,
            **scale,
        )


def _is_ours(path: Path) -> bool:
    try:
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.software == _SOFTWARE
    except (OSError, ValueError, IndexError):
        return False
