"""MetaImage: lines of `Key = value`, and then or beside them the raw voxels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.placement import Placement
from ..header import Axes, Header, Selection, parsing
from ..raw import Raw, data_file

SUFFIXES = (".mha", ".mhd")
_LONGEST_HEADER = 2**16
_SIZES = {"CHAR": 1, "SHORT": 2, "INT": 4, "LONG": 4, "LONG_LONG": 8}
_TYPES = {"FLOAT": "f4", "DOUBLE": "f8"} | {name: f"i{size}" for name, size in _SIZES.items()}
_TYPES |= {f"U{name}": f"u{size}" for name, size in _SIZES.items()}


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "MetaImage"):
        fields, end = _fields(path)
        name, sides = fields["ElementDataFile"], [int(side) for side in fields["DimSize"].split()]
        if name.upper().startswith("LIST") or "%" in name or not _is_true(fields.get("BinaryData", "True")):
            raise InputError(f"{path} has its voxels as text or in several files. Save it as one binary .mha file.")
        samples = int(fields.get("ElementNumberOfChannels", 1))
        axes = Axes.of(path, "xyzt"[: len(sides)][::-1] + "s", (*sides[::-1], samples))
        order = "<>"[_is_true(fields.get("BinaryDataByteOrderMSB", fields.get("ElementByteOrderMSB", "")))]
        dtype = order + _TYPES[fields["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")]
        data, start = (path, end) if name.upper() == "LOCAL" else (data_file(path, name), 0)
        raw = Raw(data, axes, dtype, start, "zlib" if _is_true(fields.get("CompressedData", "")) else None)
        if skipped := int(fields.get("HeaderSize", 0)):  # -1 means that the voxels end the file.
            raw = replace(raw, start=skipped if skipped > 0 else max(data.stat().st_size - raw.bytes, start))
        return raw.header(placement=_placement(fields, len(sides)))


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    for image in header.layout.read(pages, pick):
        yield image if header.samples > 1 else image[..., 0]


def _fields(path: Path) -> tuple[dict[str, str], int]:
    """With the place where they end."""
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while (
            "ElementDataFile" not in fields
            and file.tell() < _LONGEST_HEADER
            and (line := file.readline(_LONGEST_HEADER))
        ):
            key, _, value = line.decode("utf-8-sig", "replace").partition("=")
            fields[key.strip()] = value.strip()
        return fields, file.tell()


def _is_true(value: str) -> bool:
    return value.startswith(("T", "t", "1"))


def _placement(fields: dict[str, str], rank: int) -> Placement:
    def numbers(default: Array, *synonyms: str) -> Array:
        given = [fields[key].split() for key in synonyms if key in fields]
        return np.array(given[0][: default.size], float).reshape(default.shape) if given else default

    affine = np.eye(4)
    if rank >= 3:
        directions = numbers(np.eye(rank), "TransformMatrix", "Rotation", "Orientation").T
        affine[:3, :3] = (directions * numbers(np.ones(rank), "ElementSpacing", "ElementSize"))[:3, :3]
        affine[:3, 3] = numbers(np.zeros(rank), "Origin", "Offset", "Position")[:3]
    return Placement() if np.array_equal(affine, np.eye(4)) else Placement.of_affine(affine)
