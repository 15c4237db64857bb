"""NRRD, with the segments that 3D Slicer names in it. pynrrd reads the header."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.classes import ClassName
from ...core.errors import InputError
from ...core.placement import Placement
from ..header import Axes, Header, Segment, Selection, damaged, parsing
from ..raw import Raw, data_file

SUFFIXES = (".nrrd", ".nhdr")
_COMPRESSIONS: dict[str, Any] = {"raw": None, "gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2"}
_TO_LPS = {
    **dict.fromkeys(("ras", "right-anterior-superior"), (-1, -1, 1)),
    **dict.fromkeys(("las", "left-anterior-superior"), (1, -1, 1)),
}


def survey(path: Path, pick: Selection) -> Header:
    import nrrd

    with parsing(path, "NRRD"), path.open("rb") as file:
        # pynrrd would drop what is not ASCII from the segments' names.
        fields = nrrd.read_header(line.decode(errors="replace") for line in iter(lambda: file.readline(2**20), b""))
        if fields["encoding"].lower() not in _COMPRESSIONS:
            raise InputError(f"{path} has its voxels as text. Save it with raw or gzip encoding.")
        name, compression = fields.get("data file", fields.get("datafile")), _COMPRESSIONS[fields["encoding"].lower()]
        with (data := data_file(path, name) if name else path).open("rb") as values:
            values.seek(0 if name else file.tell())
            for _ in itertools.islice(values, fields.get("line skip", fields.get("lineskip", 0))):
                pass
            start = values.tell()
        raw = Raw(data, _axes(path, fields), nrrd.reader._determine_datatype(fields).str, start, compression)
        skipped = fields.get("byte skip", fields.get("byteskip", 0))
        if compression:
            if skipped < 0:
                raise InputError(f"{path} does not say where its voxels start. Save it without a byte skip.")
            raw = replace(raw, skipped=skipped)
        else:
            raw = replace(raw, start=start + skipped if skipped >= 0 else max(data.stat().st_size - raw.bytes, start))
        classes, segments = _segments(path, fields, raw.axes["s"])
        return raw.header(placement=_placement(fields), classes=classes, segments=segments)


def _axes(path: Path, fields: dict[str, Any]) -> Axes:
    """NRRD lists the fastest axis first."""
    sizes, directions = fields["sizes"], fields.get("space directions")
    if directions is not None:
        in_space = np.isfinite(directions).all(axis=1).tolist()
    else:
        in_space = [kind in ("domain", "space", "???", "none") for kind in fields.get("kinds", ["space"] * len(sizes))]
    spatial = iter("xyzt")
    names = [next(spatial, "?") if flag else "t" if place else "s" for place, flag in enumerate(in_space)]
    if "t" in names[:3]:
        names = []
    return Axes.of(path, names[::-1], sizes[::-1])


def _placement(fields: dict[str, Any]) -> Placement:
    unit = next(filter(None, fields.get("space units", fields.get("units", []))), "mm").strip('"')
    if (directions := fields.get("space directions")) is None:
        sides = np.array(fields.get("spacings", []))
        return Placement.of(sides[np.isfinite(sides)][2::-1], unit)
    steps = directions[np.isfinite(directions).all(axis=1)]
    if steps.shape != (3, 3):
        return Placement()
    affine = np.eye(4)
    affine[:3] = np.vstack([steps, fields.get("space origin", np.zeros(3))]).T
    if "space units" not in fields and np.array_equal(affine, np.eye(4)):
        return Placement()
    return Placement.of_affine(np.diag([*_TO_LPS.get(fields.get("space", "").lower(), (1, 1, 1)), 1]) @ affine, unit)


def _segments(path: Path, fields: dict[str, Any], layers: int) -> tuple[tuple[ClassName, ...], tuple[Segment, ...]]:
    """The classes, and where each is kept unless the file's values are their ids.

    Up to version 4.10, Slicer gave each segment a layer and no label value. Since then, layers may repeat a value.
    """
    numbers = sorted({int(found[1]) for key in fields if (found := re.fullmatch(r"Segment(\d+)_\w+", key))})
    if not numbers and layers > 1 and fields.get("kinds", [])[:1] == ["list"]:
        numbers = list(range(layers))
    keys = [f"Segment{number}_" for number in numbers]
    values = [int(fields[f"{key}LabelValue"]) if f"{key}LabelValue" in fields else None for key in keys]
    spare = (label for label in itertools.count(1) if label not in values)
    classes, segments = [], []
    for at, (number, key, value) in enumerate(zip(numbers, keys, values, strict=True)):
        label = next(spare) if value is None or value in values[:at] else value
        colour = _colour(fields[f"{key}Color"]) if f"{key}Color" in fields else None
        classes.append(ClassName(id=label, name=fields.get(f"{key}Name", "")[:200] or None, colour=colour))
        if value is None and layers == 1 < len(keys):  # A label map with names, whose values count the segments.
            value = label
        segments.append(Segment(label, int(fields.get(f"{key}Layer", number if value is None else 0)), value))
    if any(each.layer >= layers for each in segments):
        raise damaged(path, "it names a layer that it does not hold")
    is_plain = layers == 1 and all(each.id == each.value for each in segments)
    return tuple(classes), () if is_plain else tuple(segments)


def _colour(shares: str) -> tuple[int, int, int]:
    red, green, blue = (round(255 * float(share)) for share in shares.split())
    return red, green, blue


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield from header.layout.read(pages, pick)
