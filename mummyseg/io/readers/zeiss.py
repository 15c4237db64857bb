"""Zeiss Xradia's .txm, an OLE file with a stream for each slice. olefile reads its directory."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.geometry import describe_shape
from ...core.placement import Placement
from ..header import Header, RadiographsError, Selection, damaged, parsing

SUFFIXES = (".txm", ".txrm", ".xrm")
_TYPES = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
_IMAGES_IN_A_STORAGE = 100

logging.getLogger("olefile").setLevel(logging.ERROR)


def survey(path: Path, pick: Selection) -> Header:
    if path.suffix.lower() != ".txm" and not pick.series:
        raise RadiographsError(
            f"{path} holds radiographs, not slices. Give the reconstruction (.txm), or `--series 1` if this is one."
        )
    with parsing(path, "a Zeiss TXM file"), _opened(path) as ole:

        def number(name: str, dtype: str = "<i4") -> Any:
            return np.frombuffer(ole.openstream(f"ImageInfo/{name}").read(), dtype)[0].item()

        depth, size, kind = number("NoOfImages"), (number("ImageHeight"), number("ImageWidth")), number("DataType")
        if kind not in _TYPES:
            raise InputError(f"{path} holds values of Zeiss's type {kind}, which mummyseg cannot decode. Export TIFF.")
        dtype = np.dtype(_TYPES[kind])
        streams, length = [], size[0] * size[1] * dtype.itemsize
        if depth * length > path.stat().st_size:
            raise damaged(path, f"it is too short for {describe_shape((depth, *size))} voxels")
        for z in range(depth):
            storage, name = _stream_name(z)
            stream = storage in ole.root.kids_dict and ole.root.kids_dict[storage].kids_dict.get(name)
            if not stream or stream.size < length:
                raise damaged(path, f"it lacks slice {z + 1} of {depth}")
            streams.append(stream)
        is_small = length < ole.minisectorcutoff  # Such streams lie within another.
        side = number("PixelSize", "<f4") if ole.exists("ImageInfo/PixelSize") else 0
        placement, extents = Placement.of([side] * 3, "um"), None if is_small else _extents(path, ole, streams, length)
        return Header(depth, size, dtype.name, placement=placement, layout=extents)


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    dtype, count = np.dtype(header.dtype).newbyteorder("<"), header.size[0] * header.size[1]
    with parsing(path, "a Zeiss TXM file"):
        if header.layout is None:
            with _opened(path) as ole:
                for z in pages:
                    yield np.frombuffer(ole.openstream(_stream_name(z)).read(), dtype, count).reshape(header.size)
            return
        with path.open("rb") as file:
            for z in pages:
                image, filled = np.empty(count * dtype.itemsize, np.uint8), 0
                for start, length in header.layout[z]:
                    file.seek(start)
                    filled += file.readinto(image.data[filled : filled + length])
                if filled < len(image):
                    raise damaged(path, "it is cut short")
                yield image.view(dtype).reshape(header.size)


def _stream_name(z: int) -> list[str]:
    return [f"imagedata{z // _IMAGES_IN_A_STORAGE + 1}", f"image{z + 1}"]


def _opened(path: Path) -> Any:
    import olefile

    class Ole(olefile.OleFileIO):  # type: ignore[misc]
        def loadfat_sect(self, sect: Any) -> None:
            """olefile copies the whole allocation table for each of its sectors, which takes long in large files."""
            for sector in self.sect2array(sect) if isinstance(sect, bytes) else sect:
                if sector in (olefile.ENDOFCHAIN, olefile.FREESECT):
                    break
                self.fat.extend(self.sect2array(self.getsect(sector)))

    return Ole(str(path))


def _extents(path: Path, ole: Any, streams: list[Any], length: int) -> list[list[tuple[int, int]]]:
    """For each stream, the start and the length of the parts of the file that hold its first `length` bytes.

    With these, no worker needs the allocation table, which grows with the scan.
    """
    following = np.frombuffer(ole.fat, np.uint32)
    ends = np.flatnonzero(following != np.arange(1, len(following) + 1, dtype=np.uint32))
    extents: list[list[tuple[int, int]]] = []
    size = path.stat().st_size
    for stream in streams:
        extents.append([])
        sector, left = stream.isectStart, length
        while left:
            if (place := np.searchsorted(ends, sector)) == len(ends):
                raise damaged(path, "it is cut short")
            start, part = (sector + 1) * ole.sectorsize, min(int(ends[place] + 1 - sector) * ole.sectorsize, left)
            if start + part > size:
                raise damaged(path, "it is cut short")
            extents[-1].append((start, part))
            sector, left = int(following[ends[place]]), left - part
    return extents
