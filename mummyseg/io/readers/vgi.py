"""Raw data with the .vgi description of VGStudio."""

from collections.abc import Iterator
from pathlib import Path

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.placement import Placement
from ..header import Axes, Header, Selection, parsing
from ..raw import Raw, data_file, read_sections

SUFFIXES = (".vgi",)
_KINDS = {"unsigned integer": "u", "integer": "i", "signed integer": "i", "float": "f"}


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "a .vgi file"):
        sections = read_sections(path)
        # [representation] says how VGStudio shows the values, which may not be how they are stored.
        file = sections["file1"]
        if "file2" in sections or file.get("fileformat", "raw").lower() != "raw":
            raise InputError(f"{path} does not describe one raw file. Give the folder of its slices instead.")
        dtype = f"<{_KINDS[file['datatype'].lower()]}{int(file['bitsperelement']) // 8}"
        axes = Axes.of(path, "zyx", [int(side) for side in file["size"].split()][::-1])
        raw = Raw(data_file(path, file["name"].strip('"')), axes, dtype, int(file.get("skipheader", "0")))
        if raw.path.stat().st_size > raw.start + raw.bytes:
            raise InputError(f"{raw.path} is larger than {path.name} says. Check its Size and BitsPerElement.")
        sides = sections.get("geometry", {}).get("resolution", "").replace(",", ".").split()[::-1]
        unit = sections.get("geometry", {}).get("unit", "").replace("\ufffd", "u")
        return raw.header(placement=Placement.of(sides, unit))


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield from header.layout.read(pages, pick)
