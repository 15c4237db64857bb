"""NIfTI 1 and 2. nibabel reads the header."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...placement import RAS_TO_LPS, Placement
from ..header import Axes, Header, Pick, parsing
from ..raw import Raw

SUFFIXES = (".nii", ".nii.gz")


def survey(path: Path, pick: Pick) -> Header:
    import nibabel

    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
    with parsing(path, "NIfTI"):
        image: Any = nibabel.load(path)
        values, dtype = image.dataobj, image.dataobj.dtype
        names, shape = "xyztc"[: len(values.shape)][::-1], values.shape[::-1]
        if dtype.names:
            names, shape, dtype = names + "s", (*shape, len(dtype.names)), dtype[0]
        compression = "gzip" if path.suffix.lower() == ".gz" else None
        start, skipped = (0, values.offset) if compression else (values.offset, 0)
        raw = Raw(path, Axes.of(path, names, shape), dtype.str, start, compression, skipped)  # type: ignore[arg-type]
        scaling = None if (values.slope, values.inter) == (1, 0) else (float(values.slope), float(values.inter))
        return raw.header("float32" if scaling else None, placement=_placement(image), layout=(raw, scaling))


def _placement(image: Any) -> Placement:
    header = image.header
    sides, unit = header["pixdim"][3:0:-1], header.get_xyzt_units()[0]
    if unit == "unknown":  # Millimetres are the custom, but sides of 1 are what a writer leaves if it knows none.
        unit = "" if (sides == 1).all() else "mm"
    if header["sform_code"] or header["qform_code"]:
        return Placement.of_affine(RAS_TO_LPS @ image.affine, unit)
    return Placement.of(sides, unit)


def read(path: Path, header: Header, pages: range, pick: Pick) -> Iterator[Array]:
    raw, scaling = header.layout
    for image in raw.read(pages, pick):
        yield image * np.float64(scaling[0]) + scaling[1] if scaling else image
