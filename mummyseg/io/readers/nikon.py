"""A .vol or .raw file with the .xtekct or .xtekVolume description of Nikon's CT Pro."""

from collections.abc import Iterator
from pathlib import Path

from ...core.arrays import Array
from ...core.placement import Placement
from ..header import Header, Selection, parsing
from ..raw import Sections, StatedVolume, data_file, numbers, read_sections

SUFFIXES = (".xtekct", ".xtekvolume")


def stated_volume(sections: Sections) -> StatedVolume:
    fields = sections["xtekct"]
    sides = numbers(" ".join(fields.get(f"voxelsize{axis}", "") for axis in "zyx"))
    unit = fields.get("units", "mm").replace("\ufffd", "u")
    return StatedVolume(tuple(int(fields[f"voxels{axis}"]) for axis in "zyx"), Placement.of(sides, unit))


def voxel_files(path: Path) -> list[Path]:
    fields = read_sections(path).get("xtekct", {})
    name, folder = fields.get("name", path.stem), fields.get("outputfoldername") or "."
    return [data_file(path, f"{path.stem}.vol", f"{path.stem}.raw", f"{folder}/{name}.vol", f"{folder}/{name}.raw")]


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "a Nikon description"):
        sections, (data,) = read_sections(path), voxel_files(path)
        is_float = sections["xtekct"].get("outputtype") == "0" and data.suffix.lower() == ".vol"
        return stated_volume(sections).header(path, data, "float32" if is_float else None)


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield from header.layout.read(pages, pick)
