"""Raw data with the .vol.info or .vol.xml description of ESRF's PyHST and nabu."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.placement import Placement
from ..header import Axes, Header, Selection, parsing
from ..raw import Raw, data_file, numbers, read_sections

SUFFIXES = (".vol.info", ".raw.info", ".vol.xml", ".raw.xml")
_AS_IN_INFO = {"sizex": "num_x", "sizey": "num_y", "sizez": "num_z", "byte_order": "byteorder"}


def voxel_files(path: Path) -> list[Path]:
    return [data_file(path, path.stem)]


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "a PyHST description"):
        if not {"num_x", "num_y", "num_z"} <= (fields := _fields(path)).keys():
            raise InputError(
                f"{path} does not give the sides along x, y and z as PyHST does. Give --shape and --dtype."
            )
        (data,), axes = voxel_files(path), Axes.of(path, "zyx", [int(fields[f"num_{name}"]) for name in "zyx"])
        order: Any = ">" if fields.get("byteorder", "").upper() == "HIGHBYTEFIRST" else "<"
        # Converters to 8 and 16 bits copy the description of the floats, and 16 may be signed or not.
        size = data.stat().st_size
        kind = fields.get("data_type", "uint8" if size == Raw(data, axes, "u1").bytes else "float32").lower()
        raw = Raw(data, axes, np.dtype(kind).newbyteorder(order).str) if kind in np.sctypeDict else None
        if not raw or size > raw.bytes or size in (raw.bytes / 2, raw.bytes / 4):
            raise InputError(
                f"{data} does not have the size of the {kind} voxels in {path.name}. "
                "Name their type there as DATA_TYPE, such as uint16."
            )
        return raw.header(placement=Placement.of(numbers(fields.get("voxelsize", "")) * 3, "um"))


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield from header.layout.read(pages, pick)


def _fields(path: Path) -> dict[str, str]:
    if path.suffix.lower() == ".info":
        return {key: value.partition("#")[0].strip() for key, value in read_sections(path)[""].items()}
    volumes = [each for each in ElementTree.parse(path).iter() if each.tag.lower() == "subvolume"]
    named = [
        each for each in volumes if each.findtext("SUBVOLUME_NAME", "").strip() in (path.stem, Path(path.stem).stem)
    ]
    own = volumes if len(volumes) == 1 else named[:1]
    return {_AS_IN_INFO.get(each.tag.lower(), each.tag.lower()): (each.text or "").strip() for at in own for each in at}
