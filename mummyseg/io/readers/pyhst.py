"""Raw data with the .vol.info description of ESRF's PyHST."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.placement import Placement
from ..header import Axes, Header, Selection, parsing
from ..raw import Raw, data_file, read_sections

SUFFIXES = (".vol.info", ".raw.info")


def survey(path: Path, pick: Selection) -> Header:
    fields = read_sections(path)[""]
    if not {"num_x", "num_y", "num_z"} <= fields.keys():
        raise InputError(f"{path} does not give NUM_X, NUM_Y and NUM_Z as PyHST does. Describe the data in a .vgi.")
    with parsing(path, "a PyHST description"):
        data, axes = data_file(path, path.stem), Axes.of(path, "zyx", [int(fields[f"num_{name}"]) for name in "zyx"])
        order: Any = ">" if fields.get("byteorder", "").upper() == "HIGHBYTEFIRST" else "<"
        kind = fields.get("data_type", "float32").lower()
        raw = Raw(data, axes, np.dtype(kind).newbyteorder(order).str) if kind in np.sctypeDict else None
        # Converters to 8 and 16 bits copy the description of the floats.
        if not raw or data.stat().st_size > raw.bytes or data.stat().st_size in (raw.bytes / 2, raw.bytes / 4):
            raise InputError(f"{data} does not have the size of the {kind} voxels in {path.name}. Check DATA_TYPE.")
        return raw.header(placement=Placement.of([float(fields.get("voxelsize", 0))] * 3, "um"))


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield from header.layout.read(pages, pick)
