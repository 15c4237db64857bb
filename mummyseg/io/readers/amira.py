"""A lattice in Amira's and Avizo's .am format, with the materials of a label field."""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.classes import ClassName
from ...core.errors import InputError
from ...core.placement import Placement
from ..header import Axes, Header, Selection, chosen_series, damaged, parsing
from ..raw import Raw
from ..streams import Packing

SUFFIXES = (".am", ".amiramesh")
_FIRST_LINE = re.compile(rb"\s*#\s*(?:AmiraMesh|Avizo)\s+(?:3D\s+)?(ASCII|BINARY-LITTLE-ENDIAN|BINARY)")
_LONGEST_HEADER = 2**24  # Avizo copies a scan's DICOM elements and its own history into it.
_FIELD = re.compile(
    r"^[ \t]*(?P<place>\w+)\s*\{\s*(?P<type>\w+)\s*(?:\[(?P<samples>\d+)])?\s*(?P<name>[^\s}]*)\s*}\s*=?\s*"
    r"@(?P<number>\d+)(?:\s*\(\s*(?P<packing>\w+)\s*,\s*(?P<bytes>\d+)\s*\))?",
    re.MULTILINE,
)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|#.*|[{},\n]|[^\s{},"]+')
_TYPES = {"byte": "u1", "ubyte": "u1", "sbyte": "i1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_PACKINGS: dict[str | None, Packing | None] = {None: None, "HxZip": "zlib", "HxByteRLE": "HxByteRLE"}

_Entries = list[tuple[str, Any]]
"""Names, each with the words of its value or with the entries of its block."""


def voxel_files(path: Path) -> list[Path]:
    """Surfaces, landmarks and colour maps have the same suffix."""
    with path.open("rb") as file:
        head = file.read(2**12)
    return [path] if _FIRST_LINE.match(head) and _counts(head.decode(errors="replace"), "Lattice")[2:] else []


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "AmiraMesh"), path.open("rb") as file:
        if not (first := _FIRST_LINE.match(file.read(100))):
            raise InputError(f"{path} does not start as an AmiraMesh or Avizo file does. Save it as Avizo binary.")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if not (data := re.compile(rb"[\r\n]@\d+\s").search(content, 0, _LONGEST_HEADER)):
                raise damaged(path, "it is cut short")
            text = content[: data.start()].decode(errors="replace")
            fields = sorted(_FIELD.finditer(text), key=lambda field: int(field["number"]))
            field, is_text = _chosen_field(path, text, fields, pick), first[1] == b"ASCII"
            start = data.start()
            for each in fields[: fields.index(field) + 1]:
                if not (mark := re.compile(rb"@%d[ \t]*\r?\n" % int(each["number"])).search(content, start)):
                    raise damaged(path, "it is cut short")
                start = mark.end() + (0 if is_text or each is field else _stored_bytes(text, each))
        if field["type"] not in _TYPES or field["packing"] not in _PACKINGS:
            kind = f"{field['type']} {field['packing'] or 'values'}"
            raise InputError(f"{path} holds {kind}, which mummyseg cannot decode. Save it as Avizo binary.")
        if path.stat().st_size < start + int(field["bytes"] or 0):
            raise damaged(path, "it is cut short")
        shape = _counts(text, "Lattice")[::-1]
        axes = Axes.of(path, "zyxs", (*shape, int(field["samples"] or 1)))
        dtype = {b"BINARY": ">", b"ASCII": "="}.get(first[1], "<") + _TYPES[field["type"]]
        raw = Raw(path, axes, dtype, start, "text" if is_text else _PACKINGS[field["packing"]])
        parameters = _parameters(text)
        return raw.header(placement=_placement(parameters, shape), classes=_materials(parameters))


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield from header.layout.read(pages, pick)


def _counts(text: str, place: str) -> list[int]:
    """Of the nodes of a lattice or a list, with x first."""
    found = re.search(rf"^[ \t]*(?:define\s+|n){place}((?:[ \t]+\d+)+)", text, re.MULTILINE)
    return [int(word) for word in found[1].split()] if found else []


def _chosen_field(path: Path, text: str, fields: list[re.Match[str]], pick: Selection) -> re.Match[str]:
    own = [field for field in fields if field["place"] == "Lattice" and field["name"] != "Coordinates"]
    if not own or len(_counts(text, "Lattice")) != 3:
        raise InputError(f"{path} holds no lattice of voxels, but perhaps a surface. Give the image or label field.")
    names = [field["name"] for field in own]
    # A label field may have the weights of its smoothing beside it.
    return own[chosen_series(path, names, pick.series or ("Labels" if "Labels" in names else None))]


def _stored_bytes(text: str, field: re.Match[str]) -> int:
    values = np.prod(_counts(text, field["place"]), dtype=object) * int(field["samples"] or 1)
    return int(field["bytes"] or values * np.dtype(_TYPES[field["type"]]).itemsize)


def _parameters(text: str) -> dict[str, Any]:
    """A block's entries end at a comma or at the end of a line."""
    tokens = (token for token in _TOKEN.findall(text) if not token.startswith("#"))

    def block() -> _Entries:
        entries: _Entries = []
        words: list[str] = []
        for token in tokens:
            if token == "{":
                name = " ".join(words) or (entries.pop()[0] if entries else "")
                entries.append((name, block()))
            elif token not in ",\n}":
                words.append(token.strip('"'))
                continue
            elif words:
                entries.append((words[0], words[1:]))
            if token == "}":
                break
            words = []
        return entries

    return _by_name(_by_name(block()).get("parameters", []))


def _by_name(entries: _Entries) -> dict[str, Any]:
    return {name.casefold(): value for name, value in entries}


def _placement(parameters: dict[str, Any], shape: list[int]) -> Placement:
    """The box runs from the centre of the first voxel to that of the last. Without `Units`, it may be in any."""
    unit = " ".join(_by_name(parameters.get("units", [])).get("coordinates", [])).replace("\ufffd", "u")
    box = np.array(" ".join(parameters.get("boundingbox", [])).split(), float)
    if parameters.get("coordtype", ["uniform"]) != ["uniform"] or len(box) != 6 or min(shape) < 2:
        return Placement()
    return Placement.of((box[1::2] - box[::2])[::-1] / np.subtract(shape, 1), unit)


def _materials(parameters: dict[str, Any]) -> tuple[ClassName, ...]:
    """A voxel holds the place of its material in the list. `Id` is Amira's own handle, and often another number."""
    classes = []
    blocks = [each for each in parameters.get("materials", []) if all(isinstance(at, tuple) for at in each[1])]
    for label, (name, entries) in enumerate(blocks):
        material = _by_name(entries)
        shares = np.array(" ".join(material.get("color", [])).split()[:3], float).clip(0, 1)
        colour = np.rint(255 * shares).astype(int).tolist() if len(shares) == 3 else None
        classes.append(
            ClassName(id=label, name=(name or " ".join(material.get("name", [])))[:200] or None, colour=colour)
        )
    return tuple(classes)
