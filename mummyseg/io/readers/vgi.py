"""Raw data with the .vgi description of VGStudio, in one file or several. It may list images instead."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.placement import Orientation, Placement
from ..header import Axes, Header, Selection, parsing
from ..raw import Raw, Sections, StatedVolume, data_file, numbers, read_sections

SUFFIXES = (".vgi",)
_KINDS = {"unsigned integer": "u", "integer": "i", "signed integer": "i", "float": "f"}


def stated_volume(sections: Sections) -> StatedVolume:
    """Of all its files together."""
    files = _files(sections)
    if all("size" in file for file in files):
        shape = (sum(_shape(file)[0] for file in files), *_shape(files[0])[1:])
    else:
        shape = _shape(sections["representation"])
    return StatedVolume(shape, placement(sections))


def placement(sections: Sections) -> Placement:
    """VGStudio mirrors the axes that `Mirror` marks. The voxels keep their order, and the orientation says so."""
    geometry, flags = sections.get("geometry", {}), numbers(sections["file1"].get("mirror", ""))[:3]
    unit = geometry.get("unit", "").replace("\ufffd", "u")
    directions = np.diag(np.where(flags, -1, 1))[::-1].tolist() if len(flags) == 3 and any(flags) else None
    orientation = Orientation(directions=directions) if directions else None
    return Placement.of(numbers(geometry.get("resolution", ""))[::-1], unit, orientation)


def voxel_files(path: Path) -> list[Path]:
    """In the order of z."""
    with parsing(path, "a .vgi file"):
        return [data_file(path, file["name"]) for file in _files(read_sections(path))]


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "a .vgi file"):
        sections = read_sections(path)
        parts = [_raw(path, file, data) for file, data in zip(_files(sections), voxel_files(path), strict=True)]
        headers, whole = [part.header() for part in parts], stated_volume(sections)
        if len({replace(header, pages=0) for header in headers}) > 1:
            raise InputError(f"The files that {path} lists differ in size or type. Export them as one volume.")
        stamps = "".join(header.companions for header in headers)
        return replace(headers[0], pages=whole.shape[0], placement=whole.placement, companions=stamps, layout=parts)


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    starts = itertools.accumulate((part.axes["z"] for part in header.layout), initial=0)
    for part, start in zip(header.layout, starts, strict=False):
        if own := range(max(pages.start - start, 0), min(pages.stop - start, part.axes["z"])):
            yield from part.read(own, pick)


def _files(sections: Sections) -> list[dict[str, str]]:
    count = sum(bool(re.fullmatch(r"file\d+", name)) for name in sections)
    return [sections[f"file{number + 1}"] for number in range(max(count, 1))]


def _shape(fields: dict[str, str]) -> tuple[int, ...]:
    sides = [int(side) for side in fields["size"].split()]
    return (1, *sides[::-1]) if len(sides) == 2 else tuple(sides[::-1])


def _raw(path: Path, file: dict[str, str], data: Path) -> Raw:
    """[representation] says how VGStudio shows the values, which may not be how they are stored."""
    if not (file.get("fileformat") or "raw").lower().startswith("raw"):
        raise InputError(f"{path} lists {file['fileformat']} files, which mummyseg cannot decode. Export raw or TIFF.")
    dtype = f"<{_KINDS[file['datatype'].lower()]}{int(file['bitsperelement']) // 8}"
    raw = Raw(data, Axes.of(path, "zyx", _shape(file)), dtype, int(file.get("skipheader", "0")))
    if data.stat().st_size > raw.start + raw.bytes:
        raise InputError(f"{data} is larger than {path.name} says. Check its Size and BitsPerElement.")
    return raw
