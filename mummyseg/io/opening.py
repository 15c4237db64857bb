"""Finding the volume in a file or folder that the user names. Every header is checked, and nothing is decoded."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.addresses import Address, Source
from ..core.errors import InputError, MummysegError
from ..core.geometry import describe_shape
from . import dicom_series, numbering
from .header import Header, Selection, chosen_series, damaged
from .readers import bare, dicom, format_of, omezarr, reader_named, tiff
from .scanners import ScannerFiles
from .stack import Pages, Stack, is_grey

LARGEST_SLICE = 20_000**2
MOST_SLICES = 1_000_000
MOST_VOXELS = 10**13
SLICE_FORMATS = ("jpeg2000", "tiff", "png", "bmp")
# Beside a series of a lower rank that is at least as long, one of a higher rank is taken for previews or by-products.
_RANKS = {"jpeg2000": 0, "tiff": 0, "dicom": 1, "png": 3, "bmp": 3}
_VOLUME_RANK, _LONE_IMAGE_RANK = 2, 4
_DICOM_DEPTH, _RECONSTRUCTION_DEPTH = 4, 2
_BARE_SUFFIXES = (".raw", ".bin", ".dat")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Candidate:
    name: str
    rank: int
    files: list[Path]
    open: Callable[[Selection], Stack]
    radiographs_by: Path | None = None
    """The scanner's file that shows these images to be radiographs."""


def open_stack(path: Source, pick: Selection | None = None, colours: bool = False) -> Stack:
    """With `colours`, these stay together instead of being picked from."""
    path, pick = path.absolute() if isinstance(path, Path) else path, pick or Selection()
    if isinstance(path, Address):
        stack = _of_file(path, "omezarr", pick)
    elif not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    elif pick.bare:
        stack = _of_bare(path, pick)
    elif omezarr.is_zarr(path):
        stack = _of_file(path, "omezarr", pick)
    elif path.is_dir():
        candidates = _candidates(path)
        if not (pick.series or colours):
            candidates = _without_radiographs(path, candidates)
        stack = replace(_chosen(path, candidates, pick.series).open(replace(pick, series=None)), path=path)
    else:
        stack = _of_any_file(path, pick)
    _check_size(stack, colours)
    if colours:
        stack = stack.with_headers(_for_labels)
    elif not pick.channel and _is_grey_in_colour(stack):
        stack = stack.with_headers(partial(replace, is_grey=True))
    _check_pick(stack, pick, colours)
    return replace(stack, pick=pick)


def _for_labels(header: Header) -> Header:
    if not header.calibration:
        return header
    return replace(header, dtype="uint16", calibration=replace(header.calibration, for_labels=True))


def _is_grey_in_colour(stack: Stack) -> bool:
    """Many programs save grey slices as RGB. The middle slice decides, and the others are checked as they are read."""
    middle = stack.shape[0] // 2
    if stack.header.samples not in (3, 4) or stack.runs[0].format not in SLICE_FORMATS:
        return False
    return all(map(is_grey, stack.part(middle, middle + 1)[0].read()))


def visible_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if not file.name.startswith(".") and not file.is_dir())


def _of_any_file(path: Path, pick: Selection) -> Stack:
    kind = format_of(path)
    if dicom.is_dicom(path, kind):
        if not (header := dicom.survey(path, pick)).pages:
            raise InputError(
                f"{path} is a DICOM file without an image, such as contours or a report. Give a series of images."
            )
        return replace(_of_dicom({path: header}, pick), path=path)
    if kind:
        return _of_file(path, kind, pick)
    for beside in visible_files(path.parent):
        if beside.stem == path.stem and beside.suffix.lower() in (".vgi", ".mhd", ".nhdr"):
            return _of_any_file(beside, pick)
    if format_of(info := path.with_name(f"{path.name}.info")) and info.is_file():
        return _of_any_file(info, pick)
    raise _nothing_in(path)


def _of_bare(path: Path, pick: Selection) -> Stack:
    assert pick.bare
    if path.is_dir():
        pick = replace(pick, bare=pick.bare._replace(shape=pick.bare.shape[-2:]))
        found = numbering.split_series(file for file in visible_files(path) if file.suffix.lower() in _BARE_SUFFIXES)
        if not (found := [each for each in found if len(each.numbers) > 1]):
            raise InputError(
                f"{path} holds no numbered {' or '.join(_BARE_SUFFIXES)} slices. Give the raw file itself."
            )
        series = found[chosen_series(path, [each.pattern for each in found], pick.series)]
        runs = [_of_file(file, "bare", pick).runs[0] for file in series.in_order()]
        stack = Stack(path, runs, runs[0].header, series.numbering)
    else:
        stack = _of_file(path, "bare", pick)
    assert pick.bare
    bare.check_reading(stack.runs[len(stack.runs) // 2].header.layout, pick.bare)
    return stack


def _of_file(path: Source, kind: str, pick: Selection) -> Stack:
    header = reader_named(kind).survey(path, pick)
    return Stack(path, [Pages(path, kind, range(header.pages), header, pick)], header)


def _of_slices(series: numbering.Series, scanner: ScannerFiles, pick: Selection) -> Stack:
    some, (first, *others) = next(iter(series.numbers)), sorted(series.numbers.values())
    if others and others[0] - first == scanner.slice_step(some):
        series = replace(series, step=others[0] - first)
    runs = [_of_any_file(file, pick).runs[0] for file in series.in_order()]
    usual = Counter(run.header for run in runs).most_common(1)[0][0]
    for run in runs:
        if run.header.pages > 1 and len(runs) > 1:
            raise InputError(f"{run.path} has {run.header.pages} pages. Give that file alone, or move it away.")
        if run.header != usual:
            raise InputError(
                f"{run.path} is {_describe(run.header)}, but the other slices are {_describe(usual)}. "
                "Replace it, or move it away."
            )
    if not usual.placement.voxel_size_um and (logged := scanner.placement(some, usual.size[1])).voxel_size_um:
        usual = replace(usual, placement=logged)
    return Stack(runs[0].path, runs, usual, series.numbering if usual.pages == 1 else numbering.Numbering())


def _describe(header: Header) -> str:
    colours = f" in {header.samples} colour channels" if header.samples > 1 else ""
    return f"{describe_shape(header.size)} {header.dtype}{colours}"


def _of_dicom(headers: dict[Path, Header], pick: Selection) -> Stack:
    if segmentation := next((path for path, header in headers.items() if header.layout.is_segmentation), None):
        raise InputError(f"{segmentation} is a DICOM segmentation, not a scan. Give that file itself as --labels.")
    slices, whole = dicom_series.in_order(headers, pick)
    own = {path: replace(header, dtype=whole.dtype) for path, header in headers.items()}
    runs = [Pages(path, "dicom", range(at, at + 1), own[path], pick) for path, at in slices]
    return Stack(slices[0][0], runs, whole, dicom_series.numbering_of(slices, headers))


def _candidates(folder: Path) -> list[_Candidate]:
    scanner = ScannerFiles.of(folder)
    kinds = {file: format_of(file) for file in visible_files(folder) if not scanner.is_preview(file)}
    found = []
    for rank in (_RANKS["tiff"], _RANKS["png"]):
        images = [file for file, kind in kinds.items() if kind in SLICE_FORMATS and _RANKS[kind] == rank]
        all_series = _with_slice_numbers(numbering.split_series(images))
        for series in all_series:
            files, opener = list(series.numbers), partial(_of_slices, series, scanner)
            name = series.pattern + files[0].suffix
            found.append(_Candidate(name, rank, files, opener, scanner.calling_radiographs(files)))
        for file in sorted(set(images).difference(*(series.numbers for series in all_series))):
            if not all_series:
                is_volume = kinds[file] == "tiff" and reader_named("tiff").survey(file, Selection()).pages > 1
                lone_rank = _VOLUME_RANK if is_volume else _LONE_IMAGE_RANK
                found.append(_Candidate(file.name, lone_rank, [file], partial(_of_any_file, file)))
            elif len(images) * 2 > len(kinds):
                logger.warning("Left out %s: its name has no slice number.", file)
    for file, kind in kinds.items():
        if kind and kind not in _RANKS:
            found.append(_Candidate(file.name, _VOLUME_RANK, [file], partial(_of_any_file, file)))
    files, levels = [file for file, kind in kinds.items() if dicom.is_dicom(file, kind)], range(1, _DICOM_DEPTH + 1)
    if not files and all(each.rank == _LONE_IMAGE_RANK for each in found):  # As on a disc from a hospital.
        below = (file for level in levels for file in folder.glob("[!.]*/" * level + "[!.]*") if file.is_file())
        files = [file for file in below if dicom.is_dicom(file, format_of(file))]
    wordings = {numbering.wording(file.name) for file in files}
    for file in kinds.keys() - files:
        if numbering.numbers_in(file.name) and numbering.wording(file.name) in wordings:
            raise damaged(file, "it is named like the DICOM files beside it, but is none")
    headers = {file: dicom.survey(file, Selection()) for file in files}
    scans = {file: header for file, header in headers.items() if header.pages and not header.layout.is_segmentation}
    for name, members in dicom_series.split_series(scans or headers):
        found.append(
            _Candidate(name, _RANKS["dicom"], members, partial(_of_dicom, {at: headers[at] for at in members}))
        )
    return found


def _with_slice_numbers(all_series: list[numbering.Series]) -> list[numbering.Series]:
    """Leave out a lone image whose only numbers are those of the specimen's name, such as jar7_preview."""
    named = [
        (re.match(r".*[0-9]", each.pattern.partition("*")[0]), numbering.numbers_in(each.pattern))
        for each in all_series
        if len(each.numbers) > 1
    ]

    def is_extra(file: Path) -> bool:
        stem = file.stem.casefold()
        return any(name and stem.startswith(name[0]) and numbering.numbers_in(stem) == own for name, own in named)

    return [each for each in all_series if len(each.numbers) > 1 or not is_extra(*each.numbers)]


def _volumes(candidates: list[_Candidate]) -> list[_Candidate]:
    """Those that are neither radiographs nor a single image."""
    return [each for each in candidates if not each.radiographs_by and (each.rank == _VOLUME_RANK or each.files[1:])]


def _without_radiographs(folder: Path, candidates: list[_Candidate]) -> list[_Candidate]:
    """In a scanner's folder, the reconstruction lies among the radiographs or in a folder below them."""
    radiographs = next((each for each in candidates if each.radiographs_by and each.files[1:]), None)
    if not radiographs:
        return candidates
    levels = range(1, _RECONSTRUCTION_DEPTH + 1)
    below = (each for level in levels for each in sorted(folder.glob("[!.]*/" * level)))
    # The scanner keeps other images there too, such as those by which it finds the axis.
    found = _volumes(candidates) or [each for inner in below for each in _volumes(_candidates(inner))]
    if len(found) == 1 and _is_reconstruction(found[0]):
        logger.info("Reading %s, since %s are radiographs.", found[0].files[0].parent / found[0].name, radiographs.name)
        return found
    places = ", ".join(str((each.files[0].parent / each.name).relative_to(folder)) for each in found[:6])
    raise InputError(
        f"By {(radiographs.radiographs_by or folder).name}, the files {radiographs.name} in {folder} are radiographs, "
        f"not slices. Give the reconstruction{f' (perhaps {places})' if found else ''}, or "
        f"`--series '{radiographs.name}'` if they are slices."
    )


def _is_reconstruction(candidate: _Candidate) -> bool:
    """Whether it is of a kind, or has a name, that reconstruction programs give."""
    file = candidate.files[0]
    return format_of(file) in ("vgi", "pyhst") or bool(re.search(r"_rec_?[0-9]+$", file.stem.casefold()))


def _is_another_volume(candidate: _Candidate, series: _Candidate) -> bool:
    """Whether it is a reconstruction with another number of slices, so that `series` may be its radiographs."""
    try:
        return _is_reconstruction(candidate) and 1 < candidate.open(Selection()).shape[0] != len(series.files)
    except MummysegError:  # Such as a .vgi that was copied without its data.
        return False


def _chosen(folder: Path, candidates: list[_Candidate], choice: str | None) -> _Candidate:
    if not candidates:
        raise _nothing_in(folder)
    candidates.sort(key=lambda each: (-max(len(each.files), 2 * (each.rank == _VOLUME_RANK)), each.rank, each.name))
    longest = candidates[0]
    rivals = [each for each in candidates[1:] if each.rank <= longest.rank or _is_another_volume(each, longest)]
    if not choice and not rivals:
        return longest
    try:
        names = [each.name for each in candidates]
        return candidates[chosen_series(folder, names, choice)]
    except MummysegError as error:
        if choice or longest.rank not in (_RANKS["tiff"], _RANKS["png"]):
            raise
        raise InputError(f"{rivals[-1].files[0]} is not named like {longest.files[0].name}. {error.message}") from None


def _nothing_in(path: Path) -> MummysegError:
    return InputError(
        f"{path} {'holds no volume' if path.is_dir() else 'is in no format'} that mummyseg reads. Give a folder of "
        "JPEG 2000, TIFF, PNG, BMP or DICOM slices, or TIFF, "
        "NIfTI, NRRD, MetaImage, HDF5, OME-Zarr, or raw data with its .vgi or .vol.info. For other raw data, give "
        "--shape and --dtype."
    )


def _check_size(stack: Stack, colours: bool) -> None:
    header, file = stack.header, stack.runs[0].path
    if not colours and stack.shape[0] == 1 < header.declared_pages and header.channels * header.times == 1:
        raise tiff.cut_short(Path(file), 1, header.declared_pages)
    if colours and header.samples > 4 and not header.segments:
        raise InputError(f"{file} holds {header.samples} values per voxel. Save the labels with one id for each.")
    if np.dtype(header.dtype).kind not in "iuf":
        raise InputError(f"{file} holds {header.dtype} values. Export it with one grey value per voxel.")
    if min(stack.shape) <= 0 or not (
        math.prod(header.size) <= LARGEST_SLICE
        and stack.shape[0] <= MOST_SLICES
        and math.prod(stack.shape) <= MOST_VOXELS
    ):
        raise InputError(
            f"{stack.path} declares {describe_shape(stack.shape)} voxels; the limits are {MOST_SLICES:,} slices "
            f"of {LARGEST_SLICE:,} pixels, and {MOST_VOXELS:,} voxels. Check the file, or crop or bin it."
        )


def _check_pick(stack: Stack, pick: Selection, colours: bool) -> None:
    header, file = stack.header, stack.runs[0].path
    channels = header.channels * (1 if colours or header.is_grey else header.samples)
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
        mend = (
            "Save one id for each voxel, as ilastik's Simple Segmentation does"
            if colours
            else f"Pick one with {options}"
        )
        raise InputError(f"{file} holds {held}. {mend}.")
