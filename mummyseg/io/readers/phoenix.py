"""A .vol file with the .pcr description of GE phoenix's datos|x."""

from collections.abc import Iterator
from pathlib import Path

from ...core.arrays import Array
from ...core.placement import Placement
from ..header import Header, Selection, parsing
from ..raw import Sections, StatedVolume, data_file, numbers, read_sections

SUFFIXES = (".pcr",)
_TYPES = {"1": "uint8", "5": "uint16", "10": "float32"}


def stated_volume(sections: Sections) -> StatedVolume:
    fields = sections["volumedata"]
    shape = tuple(int(fields[f"volume_size{axis}"]) for axis in "zyx")
    return StatedVolume(shape, Placement.of(numbers(fields.get("voxelsizerec", "")) * 3, "mm"))


def voxel_files(path: Path) -> list[Path]:
    named = read_sections(path).get("volumedata", {}).get("vol_file")
    return [data_file(path, *filter(None, (named, f"{path.stem}.vol")))]


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "a .pcr file"):
        sections = read_sections(path)
        return stated_volume(sections).header(
            path, voxel_files(path)[0], _TYPES.get(sections["volumedata"].get("format", ""))
        )


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield from header.layout.read(pages, pick)
