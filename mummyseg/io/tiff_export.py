"""Writing a volume as TIFF, a slice at a time, so that ImageJ opens it with its values and its voxel size."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..core.arrays import Array
from ..core.geometry import Shape, Spacing

_CLASSIC_TIFF_BYTES = 2**32 - 2**27
_COMPRESSED: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}
# ImageJ takes signed bytes for unsigned ones, and opens nothing of 64 bits.
_STORED_AS = {"int8": "int16", "int64": "float32", "uint64": "float32", "float16": "float32", "float64": "float32"}


class _TooLargeError(Exception):
    pass


def write_tiff(
    path: Path,
    slices: Callable[[], Iterator[Array]],
    shape: Shape,
    dtype: str,
    voxel_size_um: Spacing | None,
    threads: int = 1,
) -> None:
    """Write a (z, y, x) stack. `slices` gives its images in order, and may be called twice.

    ImageJ reads no BigTIFF. So a stack that compresses to over 4 GB is written as ImageJ would: uncompressed, and
    with only the first page listed.
    """
    dtype = _STORED_AS.get(dtype, dtype)
    options = _options(shape, voxel_size_um)
    slice_bytes = math.prod(shape[1:]) * np.dtype(dtype).itemsize
    is_huge = slice_bytes > _CLASSIC_TIFF_BYTES  # Only BigTIFF holds such a slice.

    def while_they_fit() -> Iterator[Array]:
        for image in slices():
            if not is_huge and path.stat().st_size + slice_bytes > _CLASSIC_TIFF_BYTES:
                raise _TooLargeError
            yield image.astype(dtype, copy=False)

    try:
        tifffile.imwrite(
            path,
            while_they_fit(),
            shape=shape,
            dtype=dtype,
            bigtiff=is_huge,
            maxworkers=threads,
            **options | _COMPRESSED,
        )
    except _TooLargeError:
        images = (image.astype(dtype, copy=False) for image in slices())
        tifffile.imwrite(path, next(images), **options)
        with path.open("ab") as file:
            file.writelines(image.tobytes() for image in images)


def write_slice(path: Path, image: Array, voxel_size_um: Spacing | None) -> None:
    """Write one (y, x) image, with the step between slices too."""
    image = image.astype(_STORED_AS.get(image.dtype.name, image.dtype), copy=False)
    tifffile.imwrite(path, image, maxworkers=1, **_options((1, *image.shape), voxel_size_um), **_COMPRESSED)


def _options(shape: tuple[int, ...], voxel_size_um: Spacing | None) -> dict[str, Any]:
    """tifffile's own ImageJ mode refuses 32-bit integers, which ImageJ reads."""
    options: dict[str, Any] = {"metadata": None, "photometric": "minisblack", "software": "mummyseg"}
    size: dict[str, Any] = {}
    if voxel_size_um:
        z, y, x = voxel_size_um
        size = {"spacing": z, "unit": "um"}
        options |= {"resolution": (1 / x, 1 / y), "resolutionunit": "NONE"}
    return options | {"description": tifffile.imagej_description(shape, "ZYX", **size)}
