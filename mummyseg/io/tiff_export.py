"""Writing a volume as TIFF, a slice at a time, so that ImageJ opens it with its values, size and place."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..core.arrays import Array
from ..core.classes import LabelClass
from ..core.geometry import Shape, Spacing

_CLASSIC_TIFF_BYTES = 2**32 - 2**27
_COLOUR_MAP, _IMAGE_HISTORY = 320, 37395
_COMPRESSED: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}
# ImageJ takes signed bytes for unsigned ones, and opens nothing of 64 bits.
_STORED_AS = {"int8": "int16", "int64": "float32", "uint64": "float32", "float16": "float32", "float64": "float32"}


@dataclass(frozen=True)
class Showing:
    """How ImageJ is to show an image."""

    first: Spacing = (0, 0, 0)
    """Where its first voxel lies along z, y and x, in its own voxels."""
    steps: Spacing = (1, 1, 1)
    """Its voxel size in voxels of the scan, for a scan that has none."""
    classes: tuple[LabelClass, ...] = ()
    history: str | None = None
    """ASCII, for the first page's tag ImageHistory."""


_PLAIN = Showing()


class _TooLargeError(Exception):
    pass


def write_tiff(
    path: Path,
    slices: Callable[[], Iterator[Array]],
    shape: Shape,
    dtype: str,
    voxel_size_um: Spacing | None,
    threads: int = 1,
    showing: Showing = _PLAIN,
) -> None:
    """Write a (z, y, x) stack. `slices` gives its images in order, and may be called twice.

    ImageJ reads no BigTIFF. So a stack that compresses to over 4 GB is written as ImageJ would: uncompressed, and
    with only the first page listed.
    """
    dtype = _STORED_AS.get(dtype, dtype)
    options = _options(shape, dtype, voxel_size_um, showing)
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


def write_slice(path: Path, image: Array, voxel_size_um: Spacing | None, showing: Showing = _PLAIN) -> None:
    """Write one (y, x) image, with the step between slices too."""
    image = image.astype(_STORED_AS.get(image.dtype.name, image.dtype), copy=False)
    options = _options((1, *image.shape), image.dtype.name, voxel_size_um, showing)
    tifffile.imwrite(path, image, maxworkers=1, **options, **_COMPRESSED)


def _options(shape: tuple[int, ...], dtype: str, voxel_size_um: Spacing | None, showing: Showing) -> dict[str, Any]:
    """tifffile's own ImageJ mode refuses 32-bit integers, which ImageJ reads."""
    options: dict[str, Any] = {"metadata": None, "photometric": "minisblack", "software": "mummyseg"}
    fields: dict[str, Any] = {f"{axis}origin": -at for axis, at in zip("zyx", showing.first, strict=True) if at}
    if voxel_size_um or showing.steps != _PLAIN.steps:
        z, y, x = voxel_size_um or showing.steps
        fields |= {"spacing": z, "unit": "um" if voxel_size_um else "pixel"}
        options |= {"resolution": (1 / x, 1 / y), "resolutionunit": "NONE"}
    if showing.classes:
        names = "".join(f"{each.id} = {' '.join(each.name.split())}\n" for each in showing.classes)
        options["extratags"] = [*tifffile.imagej_metadata_tag({"Info": names}, "<")]
        # ImageJ takes the colours of a grey image too, if each page has them. Other programs then still read ids.
        if dtype == "uint8":
            options["extratags"].append((_COLOUR_MAP, "H", 3 * 256, _colour_map(showing.classes), False))
    if showing.history:
        options.setdefault("extratags", []).append((_IMAGE_HISTORY, "s", 0, showing.history, True))
    return options | {"description": tifffile.imagej_description(shape, "ZYX", **fields)}


def _colour_map(classes: tuple[LabelClass, ...]) -> list[int]:
    """All reds, greens and blues, in 16 bits. Ids without a class have a colour too, since a user may paint them."""
    colours = np.array([LabelClass.unnamed(label).colour for label in range(256)])
    for each in filter(lambda each: each.id, classes):
        colours[each.id] = each.colour if any(each.colour) else 1  # In labels that come back, black means 0.
    return list(257 * colours.T.ravel())
