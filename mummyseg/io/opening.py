"""Finding the volume in a file or folder that the user names. Every header is checked, and nothing is decoded."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import MummysegError
from ..geometry import describe_shape
from . import dicom_series, numbering
from .header import Header, Pick, chosen_series, damaged
from .readers import dicom, format_of, omezarr, reader_named
from .stack import Pages, Stack

LARGEST_SLICE = 20_000**2
MOST_SLICES = 1_000_000
MOST_VOXELS = 10**13
SLICE_FORMATS = ("jpeg2000", "tiff", "png")
# Beside a series of a lower rank that is at least as long, one of a higher rank is taken for previews or by-products.
_RANKS = {"jpeg2000": 0, "tiff": 0, "dicom": 1, "png": 3}
_VOLUME_RANK, _LONE_IMAGE_RANK = 2, 4
_DICOM_DEPTH = 4

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Candidate:
    name: str
    rank: int
    files: list[Path]
    open: Callable[[Pick], Stack]


def open_stack(path: Path, pick: Pick | None = None, colours: bool = False) -> Stack:
    """With `colours`, these stay together instead of being picked from."""
    path, pick = path.absolute(), pick or Pick()
    if not path.exists():
        raise MummysegError(f"{path} does not exist. Check the path.")
    if omezarr.is_zarr(path):
        stack = _of_file(path, "omezarr", pick)
    elif path.is_dir():
        stack = replace(_chosen(path, _candidates(path), pick.series).open(replace(pick, series=None)), path=path)
    else:
        stack = _of_any_file(path, pick)
    _check(stack, pick, colours)
    return replace(stack, pick=pick)


def visible_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if not file.name.startswith(".") and not file.is_dir())


def _of_any_file(path: Path, pick: Pick) -> Stack:
    kind = format_of(path)
    if kind == "dicom" or (not kind and dicom.is_dicom(path)):
        if not (header := dicom.survey(path, pick)).pages:
            raise MummysegError(f"{path} is a DICOM file without an image. Give the folder of the series.")
        return replace(_of_dicom({path: header}, pick), path=path)
    if kind:
        return _of_file(path, kind, pick)
    for beside in visible_files(path.parent):
        if beside.stem == path.stem and beside.suffix.lower() in (".vgi", ".mhd", ".nhdr"):
            return _of_any_file(beside, pick)
    raise _nothing_in(path)


def _of_file(path: Path, kind: str, pick: Pick) -> Stack:
    header = reader_named(kind).survey(path, pick)
    return Stack(path, [Pages(path, kind, range(header.pages), header, pick)], header)


def _of_slices(series: numbering.Series, pick: Pick) -> Stack:
    runs = [_of_any_file(file, pick).runs[0] for file in series.in_order()]
    usual = Counter(run.header for run in runs).most_common(1)[0][0]
    for run in runs:
        if run.header.pages > 1 and len(runs) > 1:
            raise MummysegError(f"{run.path} has {run.header.pages} pages. Give that file alone, or move it away.")
        if run.header != usual:
            raise MummysegError(
                f"{run.path} is {_describe(run.header)}, but the other slices are {_describe(usual)}. "
                "Replace it, or move it away."
            )
    return Stack(runs[0].path, runs, usual, series.numbering if usual.pages == 1 else numbering.Numbering())


def _describe(header: Header) -> str:
    colours = f" in {header.samples} colour channels" if header.samples > 1 else ""
    return f"{describe_shape(header.size)} {header.dtype}{colours}"


def _of_dicom(headers: dict[Path, Header], pick: Pick) -> Stack:
    slices, whole = dicom_series.in_order(headers, pick)
    own = {path: replace(header, dtype=whole.dtype) for path, header in headers.items()}
    runs = [Pages(path, "dicom", range(at, at + 1), own[path], pick) for path, at in slices]
    return Stack(slices[0][0], runs, whole, dicom_series.numbering_of(slices, headers))


def _candidates(folder: Path) -> list[_Candidate]:
    kinds = {file: format_of(file) for file in visible_files(folder)}
    found = []
    for rank in (_RANKS["tiff"], _RANKS["png"]):
        images = [file for file, kind in kinds.items() if kind in SLICE_FORMATS and _RANKS[kind] == rank]
        all_series = numbering.split_series(images)
        for series in all_series:
            files = list(series.numbers)
            found.append(_Candidate(series.pattern + files[0].suffix, rank, files, partial(_of_slices, series)))
        for file in sorted(set(images).difference(*(series.numbers for series in all_series))):
            if not all_series:
                is_volume = kinds[file] == "tiff" and reader_named("tiff").survey(file, Pick()).pages > 1
                lone_rank = _VOLUME_RANK if is_volume else _LONE_IMAGE_RANK
                found.append(_Candidate(file.name, lone_rank, [file], partial(_of_any_file, file)))
            elif len(images) * 2 > len(kinds):
                logger.warning("Left out %s: its name has no slice number.", file)
    for file, kind in kinds.items():
        if kind and kind not in _RANKS:
            found.append(_Candidate(file.name, _VOLUME_RANK, [file], partial(_of_any_file, file)))
    files, levels = [file for file, kind in kinds.items() if _is_dicom(file, kind)], range(1, _DICOM_DEPTH + 1)
    if not files and all(each.rank == _LONE_IMAGE_RANK for each in found):  # As on a disc from a hospital.
        below = (file for level in levels for file in folder.glob("[!.]*/" * level + "[!.]*") if file.is_file())
        files = [file for file in below if _is_dicom(file, format_of(file))]
    wordings = {numbering.wording(file.name) for file in files}
    for file in kinds.keys() - files:
        if numbering.numbers_in(file.name) and numbering.wording(file.name) in wordings:
            raise damaged(file, "it is named like the DICOM files beside it, but is none")
    headers = {file: dicom.survey(file, Pick()) for file in files}
    for name, members in dicom_series.split_series(headers):
        found.append(
            _Candidate(name, _RANKS["dicom"], members, partial(_of_dicom, {at: headers[at] for at in members}))
        )
    return found


def _is_dicom(file: Path, kind: str | None) -> bool:
    return kind == "dicom" or (not kind and file.is_file() and dicom.is_dicom(file))


def _chosen(folder: Path, candidates: list[_Candidate], choice: str | None) -> _Candidate:
    if not candidates:
        raise _nothing_in(folder)
    candidates.sort(key=lambda each: (-max(len(each.files), 2 * (each.rank == _VOLUME_RANK)), each.rank, each.name))
    longest = candidates[0]
    rivals = [each for each in candidates[1:] if each.rank <= longest.rank]
    if not choice and not rivals:
        return longest
    try:
        names = [each.name for each in candidates]
        return candidates[chosen_series(folder, names, choice)]
    except MummysegError as error:
        if choice or longest.rank not in (_RANKS["tiff"], _RANKS["png"]):
            raise
        raise MummysegError(f"{rivals[-1].files[0]} is not named like {longest.files[0].name}. {error}") from None


def _nothing_in(path: Path) -> MummysegError:
    return MummysegError(
        f"{path} {'holds no volume' if path.is_dir() else 'is in no format'} that mummyseg reads. Give a folder of "
        "JPEG 2000, TIFF, PNG or DICOM slices, or TIFF, "
        "NIfTI, NRRD, MetaImage, HDF5, OME-Zarr, or raw data with its .vgi."
    )


def _check(stack: Stack, pick: Pick, colours: bool) -> None:
    header, file = stack.header, stack.runs[0].path
    if np.dtype(header.dtype).kind not in "iuf":
        raise MummysegError(f"{file} holds {header.dtype} values. Export it with one grey value per voxel.")
    if min(stack.shape) <= 0 or not (
        math.prod(header.size) <= LARGEST_SLICE
        and stack.shape[0] <= MOST_SLICES
        and math.prod(stack.shape) <= MOST_VOXELS
    ):
        raise MummysegError(
            f"{stack.path} declares {describe_shape(stack.shape)} voxels; the limits are {MOST_SLICES:,} slices "
            f"of {LARGEST_SLICE:,} pixels, and {MOST_VOXELS:,} voxels. Check the file, or crop or bin it."
        )
    channels = header.channels * (1 if colours else header.samples)
    kind = "colour channels" if header.samples > 1 else "channels"
    faults = [
        (f"{count} {what}", f"--{option} (1 to {count})")
        for option, what, count, chosen in (
            ("channel", kind, channels, pick.channel),
            ("time", "time points", header.times, pick.time),
        )
        if (chosen or 1) > count or (count > 1 and not chosen)
    ]
    if faults:
        held, options = (" and ".join(parts) for parts in zip(*faults, strict=True))
        mend = "Save the labels as a single volume" if colours else f"Pick one with {options}"
        raise MummysegError(f"{file} holds {held}. {mend}.")
