"""The ESRF Data Format: blocks of `{ Key = value ; }`, each followed by a frame, or one by a whole volume."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from ...core.arrays import Array
from ...core.errors import InputError
from ..header import Axes, Header, Selection, damaged, parsing
from ..raw import Raw
from ..streams import Packing

SUFFIXES = (".edf",)
_BLOCK, _LONGEST_HEADER = 1024, 2**20
_END = re.compile(rb"}\r?\n")
_INTEGERS = {"byte": 1, "char": 1, "8": 1, "short": 2, "shortinteger": 2, "16": 2, "integer": 4, "long": 4, "32": 4}
_INTEGERS |= {"longinteger": 4, "64": 8}
_TYPES = {
    **{f"signed{name}": f"i{size}" for name, size in _INTEGERS.items()},
    **{f"unsigned{name}": f"u{size}" for name, size in _INTEGERS.items()},
    **dict.fromkeys(("floatvalue", "float", "float32", "floatieee32", "real"), "f4"),
    **dict.fromkeys(("doublevalue", "double", "floatieee64", "doubleieee64"), "f8"),
}
_PACKINGS: dict[str, Packing | None] = {"none": None, "no": None, "nospecificvalue": None, "gzip": "zlib", "z": "zlib"}


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "EDF"), path.open("rb") as file:
        if not file.read(8).lstrip().startswith(b"{"):
            raise InputError(f"{path} does not start as the ESRF Data Format does. Copy or export it again.")
        file.seek(0)
        first, *others = frames = list(_frames(path, file))
        if any(replace(frame, start=first.start) != first or first.axes["z"] > 1 for frame in others):
            raise InputError(f"The frames of {path} differ in size or type. Save slices of one kind.")
        header = frames[-1].header(layout=(first, tuple(frame.start for frame in frames)), is_stream=False)
        return replace(header, pages=header.pages * len(frames))


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    first, starts = header.layout
    if len(starts) == 1:
        yield from first.read(pages, pick)
    else:
        for z in pages:
            yield from replace(first, start=starts[z]).read(range(1), pick)


def _frames(path: Path, file: BinaryIO) -> Iterator[Raw]:
    general: dict[str, str] = {}
    size = path.stat().st_size
    while (own := _fields(path, file)) is not None:
        fields, start = general | own, file.tell()
        if "edf_dataformatversion" in own and "edf_datablockid" not in own:  # It gives defaults, and has no frame.
            general = own
            continue
        kind, packing = fields.get("datatype", "unsignedshort"), fields.get("compression", "none")
        packing = packing.removesuffix("compression")
        if kind not in _TYPES or packing not in _PACKINGS or "edf_binaryfilename" in fields:
            raise InputError(f"{path} stores its {kind} values in a way that mummyseg cannot decode. Save it plain.")
        # Some writers give sides as 2048.000000.
        shape = [int(float(side)) for side in (fields.get("dim_3", 1), fields["dim_2"], fields["dim_1"])]
        order = ">" if fields.get("byteorder") == "highbytefirst" else "<"
        frame = Raw(path, Axes.of(path, "zyx", shape), order + _TYPES[kind], start, _PACKINGS[packing])
        stored = int(float(fields.get("edf_binarysize", fields.get("size", 0))))
        # `Size` overflows in large volumes.
        if not 0 <= (stored := stored if frame.compression else max(stored, frame.bytes)) <= size - start:
            raise damaged(path, "it is cut short")
        yield frame
        file.seek(start + stored)


def _fields(path: Path, file: BinaryIO) -> dict[str, str] | None:
    """Of the header at which `file` stands, in lower case, or None at the end. It is left at the frame."""
    start, text = file.tell(), file.read(_BLOCK)
    if not text.strip(b"\0 \r\n"):
        return None
    while not (end := _END.search(text)):
        if len(text) > _LONGEST_HEADER or not (more := file.read(len(text))):
            raise damaged(path, "it is cut short")
        text += more
    file.seek(start + end.end())
    entries = (entry.partition("=") for entry in text[: end.start()].decode("latin-1").lower().split(";"))
    return {key.rpartition("\n")[2].strip("{ \t"): value.strip() for key, _, value in entries}
