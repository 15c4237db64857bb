"""The selections of ImageJ's ROI Manager, by roifile: a RoiSet.zip, one .roi file, or a folder of those."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.classes import MOST_CLASSES, ClassName
from ...core.errors import InputError
from ..header import parsing
from ..scan_info import ScanInfo
from .outlines import Outline, as_segments, drawn_files, ellipse
from .segments import Segments

_LARGEST_SET = 2**28
# ImageJ names a selection by its slice, y and x, and numbers those that repeat.
_AUTOMATIC = re.compile(r"(?:([0-9]{4,})-)?[0-9]{4,}-[0-9]{4,}(?:-[0-9]{1,3})*")
_COUNTER = re.compile(r"(?<=\D)[-_ ]*[0-9][-_ 0-9]*$")
_POINTS_PER_KNOT = 32


def found_in(path: Path, scan: ScanInfo) -> Segments | None:
    if not (files := drawn_files(path, ".roi") or drawn_files(path, ".zip")):
        return None
    import roifile

    with parsing(path, "ImageJ's selections"):
        named = [(name, roifile.ImagejRoi.frombytes(content)) for file in files for name, content in _entries(file)]
        notes = roifile.ROI_SUBTYPE.TEXT, roifile.ROI_SUBTYPE.ARROW, roifile.ROI_SUBTYPE.IMAGE
        named = [(name, roi) for name, roi in named if roi.subtype not in notes]
        labels, classes = _classes(path, named)
        outlines = [
            each for label, entry in zip(labels, named, strict=True) for each in _outlines(path, *entry, label, scan)
        ]
    return as_segments(path, outlines, classes, scan)


def _entries(file: Path) -> Iterator[tuple[str, bytes]]:
    """The ROI Manager goes by the names of the files, and not by those within."""
    if file.suffix.lower() == ".roi":
        with file.open("rb") as opened:
            yield file.stem, opened.read(_LARGEST_SET)
        return
    with zipfile.ZipFile(file) as archive:
        entries = [each for each in archive.infolist() if re.search(r"(^|/)[^./][^/]*\.roi$", each.filename, re.I)]
        if not entries:
            raise InputError(f"{file} holds no selections of ImageJ. If it holds labels of another form, unpack it.")
        if sum(each.file_size for each in entries) > _LARGEST_SET:
            raise InputError(f"{file} unpacks to over {_LARGEST_SET >> 20} MiB. Turn its selections into masks.")
        yield from ((Path(each.filename).stem, archive.read(each)) for each in entries)


def _classes(path: Path, named: list[tuple[str, Any]]) -> tuple[list[int], list[ClassName]]:
    """Each selection's id, and the classes: by group, or else by name, or else by colour."""
    colours = [tuple(roi.stroke_color[1:]) if any(roi.stroke_color) else None for _, roi in named]
    names = [None if _AUTOMATIC.fullmatch(name) else _COUNTER.sub("", name).strip()[:200] for name, _ in named]
    is_numbered = len({name for name, _ in named if name.isdecimal()}) > 1
    names = [None if name and re.fullmatch("[-_ 0-9]*", name) else name for name in names]
    keys: list[Any] = [roi.group for _, roi in named]
    if by_group := any(keys):
        stray = next((name for name, roi in named if not roi.group), None)
    elif any(names):
        keys = [name and name.casefold() for name in names]
        stray = next((name for (name, _), key in zip(named, keys, strict=True) if not key), None)
    else:
        keys, stray = [each or () for each in colours], None
        if is_numbered and len(set(keys)) == 1:
            raise InputError(
                f"The selections in {path} are named by numbers, which may be no classes. Name each after its class."
            )
    if stray:
        mend = "Give each a group" if by_group else "Name each after its class"
        raise InputError(f"In {path}, others have a class, but the selection {stray} has none. {mend}.")
    if len(ids := {key: key if by_group else at for at, key in enumerate(sorted(set(keys)), 1)}) > MOST_CLASSES:
        raise InputError(f"{path} has over {MOST_CLASSES} names or colours. Name each selection after its class.")
    classes = []
    for key, label in ids.items():
        own = [(name, colour) for each, name, colour in zip(keys, names, colours, strict=True) if each == key]
        is_one_name = len({(name or "").casefold() for name, _ in own}) == 1
        colour = own[0][1] if len({colour for _, colour in own}) == 1 < len(set(colours)) else None
        classes.append(ClassName(id=label, name=own[0][0] if is_one_name else None, colour=colour))
    return [ids[key] for key in keys], classes


def _outlines(path: Path, name: str, roi: Any, label: int, scan: ScanInfo) -> list[Outline]:
    """Each point of a multi-point selection may have a slice of its own."""
    paths, width = _paths(path, name, roi)
    if roi.counter_positions is not None and roi.counter_positions.all():
        return [
            Outline(label, int(at) - 1, [point], width) for point, at in zip(paths, roi.counter_positions, strict=True)
        ]
    return [Outline(label, _slice_of(path, name, roi, scan), paths, width)]


def _slice_of(path: Path, name: str, roi: Any, scan: ScanInfo) -> int:
    # A stack that ImageJ takes for a hyperstack may have its slices as frames.
    number = max(roi.z_position, roi.t_position if roi.z_position <= 1 else 0) or roi.position
    if not number and (found := _AUTOMATIC.fullmatch(name)) and found[1]:
        number = int(found[1])
    if not number and scan.shape[0] > 1:
        raise InputError(
            f"In {path}, the selection {name} has no slice. Open the scan as a stack in ImageJ, and give the "
            "selection a position in the ROI Manager's Properties."
        )
    return max(int(number) - 1, 0)


def _paths(path: Path, name: str, roi: Any) -> tuple[list[Array], float | None]:
    """As `Outline` has them, with the width."""
    from roifile import ROI_OPTIONS, ROI_TYPE

    start, stop = np.array([roi.top, roi.left], float), np.array([roi.bottom, roi.right], float)
    if roi.composite:
        try:
            return [ring[:, ::-1].astype(float) for ring in roi.coordinates(multi=True)], None
        except NotImplementedError:
            raise InputError(f"In {path}, the selection {name} has curves. Turn it into a mask in ImageJ.") from None
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        # An oval is a box whose round corners meet.
        radii = np.minimum(stop - start, np.inf if roi.roitype == ROI_TYPE.OVAL else roi.rounded_rect_arc_size) / 2
        circle = ellipse(np.zeros(2), np.array([1, 0]), np.array([0, 1]))
        return [np.where(circle > 0, stop - radii, start + radii) + circle * radii], None
    corners = roi.coordinates()[:, ::-1].astype(float)
    is_ring = roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
    if roi.options & ROI_OPTIONS.SPLINE_FIT and len(corners) > 2:
        corners = _spline(corners, is_ring)
    if is_ring:
        return [corners], None
    if roi.roitype == ROI_TYPE.POINT:
        return list(corners[:, None] + 0.5), 1
    return [corners + 0.5], roi.float_stroke_width or roi.stroke_width or 1


def _spline(knots: Array, is_ring: bool) -> Array:
    """ImageJ stores the knots alone, and spaces them by the roots of their distances."""
    from scipy.interpolate import CubicSpline

    knots = np.vstack([knots, knots[:1]]) if is_ring else knots
    times = np.cumsum([0, *np.maximum(np.linalg.norm(np.diff(knots, axis=0), axis=1) ** 0.5, 1e-3)])
    spline = CubicSpline(times, knots, bc_type="periodic" if is_ring else "natural")
    return np.asarray(spline(np.linspace(0, times[-1], _POINTS_PER_KNOT * len(knots))))
