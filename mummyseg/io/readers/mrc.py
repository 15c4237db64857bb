"""MRC and CCP4 maps, as IMOD and others write them. mrcfile gives the header's fields."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.placement import Placement
from ..header import Axes, Header, RadiographsError, Selection, parsing
from ..raw import Raw

_VOLUMES, _TILT_SERIES = (".mrc", ".rec", ".map", ".ccp4"), (".st", ".ali", ".preali")
SUFFIXES = (*_VOLUMES, *(f"{suffix}.gz" for suffix in _VOLUMES), *_TILT_SERIES)
_TYPES = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2", 16: "u1"}
_RGB, _UNREAD = 16, {3: "complex values", 4: "complex values", 101: "4-bit values"}
_IMOD_STAMP, _IMOD_PLACE, _SIGNED_BYTES, _STANDARD_ORIGIN = 1146047817, 152, 1, 4
_STACKS_OF_VOLUMES = range(401, 631)
_MOST_TILTS = 361


def voxel_files(path: Path) -> list[Path]:
    """Other programs write .rec and .map files too."""
    try:
        return [path] if _fields(path) is not None else []
    except InputError:
        return []


def survey(path: Path, pick: Selection) -> Header:
    if (fields := _fields(path)) is None:
        raise InputError(f"{path} has no MRC header. If it is raw data, give --shape and --dtype.")
    with parsing(path, "MRC"):
        if (mode := int(fields.mode)) in _UNREAD:
            raise InputError(f"{path} holds {_UNREAD[mode]}. Save it with one 8-bit, 16-bit or float value per voxel.")
        if not pick.series and (sign := _sign_of_tilt_series(path, fields)):
            raise RadiographsError(
                f"By {sign}, {path} is a tilt series, not slices. Give the tomogram, or `--series 1` if this is one."
            )
        depth = int(fields.mz if fields.ispg in _STACKS_OF_VOLUMES else fields.nz)
        axes = Axes.of(
            path, "tzyxs", (fields.nz // (depth or 1), depth, fields.ny, fields.nx, 3 if mode == _RGB else 1)
        )
        kind = "u1" if mode == 0 and not _has_signed_bytes(fields) else _TYPES[mode]
        dtype, start = fields.mode.dtype.byteorder.replace("|", "=") + kind, fields.nbytes + int(fields.nsymbt)
        raw = Raw(path, axes, dtype, 0, "gzip", start) if _is_packed(path) else Raw(path, axes, dtype, start)
        return raw.header("float32" if kind == "f2" else None, placement=_placement(fields))


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield from header.layout.read(pages, pick)


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _fields(path: Path) -> Any:
    """None if they cannot be those of MRC. Old files have no mark, and theirs may give the wrong byte order."""
    # `mrcfile.open` would first load the extended header, however long it claims to be.
    from mrcfile.dtypes import HEADER_DTYPE

    with parsing(path, "MRC"), gzip.open(path) if _is_packed(path) else path.open("rb") as file:
        content = file.read(HEADER_DTYPE.itemsize)
    if len(content) < HEADER_DTYPE.itemsize:
        return None
    readings = [
        np.frombuffer(content, HEADER_DTYPE.newbyteorder(order)).reshape(()).view(np.recarray) for order in "<>"
    ]
    sound = [each for each in readings if int(each.mode) in _TYPES | _UNREAD and min(_sides(each)) > 0 <= each.nsymbt]
    return min(sound, key=lambda each: max(_sides(each)), default=None)


def _sides(fields: Any) -> tuple[int, int, int]:
    return int(fields.nz), int(fields.ny), int(fields.nx)


def _imod_flags(fields: Any) -> int | None:
    stamp, flags = np.frombuffer(fields.tobytes(), fields.mode.dtype, 2, _IMOD_PLACE)
    return int(flags) if stamp == _IMOD_STAMP else None


def _has_signed_bytes(fields: Any) -> bool:
    """The standard of 2014 makes them signed, but many programs write unsigned ones, as their range shows."""
    if (flags := _imod_flags(fields)) is not None:
        return bool(flags & _SIGNED_BYTES)
    if fields.dmin < fields.dmax and (fields.dmin < 0 or fields.dmax > 127):
        return bool(fields.dmin < 0)
    return bool(fields.nversion // 10 == 2014)


def _sign_of_tilt_series(path: Path, fields: Any) -> str | None:
    """A tomogram inherits the titles of its tilt series, and often the stem of its name."""
    titles = b" ".join(fields.label).lower()
    if path.suffix.lower() in _TILT_SERIES:
        return "its suffix"
    if path.suffix.lower() == ".rec" or b"reconstr" in titles or fields.nz > _MOST_TILTS:
        return None
    for angles in (path.with_suffix(".rawtlt"), path.with_suffix(".tlt")):
        if angles.is_file() and len(angles.read_bytes().split()) == fields.nz:
            return angles.name
    if (record := path.with_name(f"{path.name}.mdoc")).is_file() and b"TiltAngle" in record.read_bytes():
        return record.name
    return "its titles" if b"tilt axis angle" in titles else None


def _placement(fields: Any) -> Placement:
    """The cell and the origin are in Å, along the world's axes, which the columns, rows and sections may take in
    any order."""
    cell, angles, origin = (np.array(each.item()) for each in (fields.cella, fields.cellb, fields.origin))
    grid, mapping = np.array([fields.mx, fields.my, fields.mz]), np.array([fields.mapc, fields.mapr, fields.maps])
    # A writer that knows no size leaves sides of 1 or 0. A crystal's cell may be skewed.
    if grid.min() <= 0 or np.array_equal(cell, grid) or not np.isin(angles.round(2), (0, 90)).all():
        return Placement()
    if sorted(np.abs(mapping)) != [1, 2, 3]:
        mapping = np.array([1, 2, 3])
    steps = np.diag(cell / grid)[:, np.abs(mapping) - 1] * np.sign(mapping)
    if (flags := _imod_flags(fields)) is not None:
        origin *= 1 if flags & _STANDARD_ORIGIN else -1
    elif not origin.any():
        origin = steps @ [fields.nxstart, fields.nystart, fields.nzstart]
    affine = np.eye(4)
    affine[:3] = np.column_stack([steps, origin]) / 10
    return Placement.of_affine(affine, "nm")
