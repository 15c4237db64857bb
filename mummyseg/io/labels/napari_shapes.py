"""A Shapes layer as napari saves it, or a folder of those: a table of corners for each class."""

import itertools
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.classes import ClassName
from ...core.errors import InputError
from ..header import parsing
from ..scan_info import ScanInfo
from ..spreadsheets import read_rows
from .outlines import Outline, as_segments, drawn_files, ellipse
from .segments import Segments

_AXES = ("axis-0", "axis-1", "axis-2")
_KINDS = ("polygon", "rectangle", "ellipse", "line", "path")
_LARGEST_MIB = 32


def found_in(path: Path, scan: ScanInfo) -> Segments | None:
    tables = {file: table for file in drawn_files(path, ".csv") if (table := _table(file))}
    if not tables:
        return None
    outlines = [each for label, table in enumerate(tables.items(), 1) for each in _outlines(label, *table)]
    return as_segments(
        path, outlines, [ClassName(id=at, name=file.stem[:200]) for at, file in enumerate(tables, 1)], scan
    )


def _table(file: Path) -> list[list[str]]:
    """From napari's titles on. Empty if it has none."""
    rows = ([cell.casefold() for cell in row] for row in read_rows(file, _LARGEST_MIB) if any(row))
    return list(itertools.dropwhile(lambda row: "shape-type" not in row, rows))


def _outlines(label: int, file: Path, table: list[list[str]]) -> list[Outline]:
    titles, *rows = table
    if {title for title in titles if title.startswith("axis-")} != set(_AXES):
        raise InputError(f"The shapes in {file} do not have three axes. Draw them on the scan as a volume.")
    outlines = []
    with parsing(file, "napari's shapes"):
        records = (dict(zip(titles, row, strict=False)) for row in rows)
        for index, shape in itertools.groupby(records, lambda each: each["index"]):
            if (kind := (group := list(shape))[0]["shape-type"]) not in _KINDS:
                raise InputError(f"Shape {index} of {file} is none of {', '.join(_KINDS)}. Save the layer again.")
            corners = np.array([[each[axis].replace(",", ".") for axis in _AXES] for each in group], float)
            if np.ptp(heights := np.rint(corners[:, 0])):
                raise InputError(f"Shape {index} of {file} lies on no one slice along z. Convert the layer to labels.")
            outlines.append(_outline(label, int(heights[0]), kind, corners[:, 1:] + 0.5))  # Its 0 is a pixel's centre.
    return outlines


def _outline(label: int, z: int, kind: str, corners: Array) -> Outline:
    if kind == "ellipse":  # By the corners of its box.
        corners = ellipse(corners.mean(axis=0), (corners[1] - corners[0]) / 2, (corners[2] - corners[1]) / 2)
    return Outline(label, z, [corners], 1 if kind in ("line", "path") else None)
