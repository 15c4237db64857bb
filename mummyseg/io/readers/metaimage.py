"""MetaImage, by SimpleITK."""

import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.placement import Placement
from ..header import Axes, Header, Pick, damaged, parsing, stamp
from ..raw import BEST_DEFLATE_RATIO, data_file

SUFFIXES = (".mha", ".mhd")
_LONGEST_HEADER = 2**16


def _reader(path: Path) -> Any:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def survey(path: Path, pick: Pick) -> Header:
    import SimpleITK

    with parsing(path, "MetaImage"), path.open("rb") as file:
        reader, text = _reader(path), file.read(_LONGEST_HEADER)
        rank, samples = reader.GetDimension(), reader.GetNumberOfComponents()
        axes = Axes.of(path, "xyzt"[:rank][::-1] + "s", (*reader.GetSize()[::-1], samples))
        dtype = SimpleITK.GetArrayViewFromImage(SimpleITK.Image([1, 1], reader.GetPixelID())).dtype
        # ITK tells neither of these, and would fill what is missing with zeros.
        is_compressed = bool(re.search(rb"CompressedData\s*=\s*[Tt1]", text))
        name = re.findall(rb"ElementDataFile\s*=\s*([^\r\n]*)", text)[0].decode().strip()
        data, size = path if name.upper() == "LOCAL" else data_file(path, name), math.prod(axes.shape) * dtype.itemsize
        if data.stat().st_size * (BEST_DEFLATE_RATIO if is_compressed else 1) < size:
            raise damaged(data, f"it is too short for {size:,} bytes of declared voxels")
        affine = np.eye(4)
        if rank >= 3:
            affine[:3, :3] = (np.reshape(reader.GetDirection(), (rank, rank)) * reader.GetSpacing())[:3, :3]
            affine[:3, 3] = reader.GetOrigin()[:3]
        return axes.header(
            dtype,
            placement=Placement() if np.array_equal(affine, np.eye(4)) else Placement.of_affine(affine),
            companions=str(stamp(data)),
            reader_bytes=2 * size if is_compressed else 0,
            is_stream=is_compressed,
            layout=axes,
        )


def read(path: Path, header: Header, pages: range, pick: Pick) -> Iterator[Array]:
    import SimpleITK

    axes = header.layout
    with parsing(path, "MetaImage"):
        if header.is_stream:
            yield from axes.pages(_whole(path, header.companions).reshape(axes.shape), pages, pick)
            return
        reader = _reader(path)
        for z in pages:
            reader.SetExtractIndex([0, 0, z, (pick.time or 1) - 1][: reader.GetDimension()])
            reader.SetExtractSize([*header.size[::-1], 0, 0][: reader.GetDimension()])
            yield SimpleITK.GetArrayFromImage(reader.Execute())


@functools.lru_cache(maxsize=1)
def _whole(path: Path, version: str) -> Array:
    """ITK cannot read part of a compressed file."""
    import SimpleITK

    return np.asarray(SimpleITK.GetArrayFromImage(_reader(path).Execute()))
