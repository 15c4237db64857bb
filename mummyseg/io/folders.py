"""Finding the volume in a folder: among series, previews, sidecars and radiographs, or in a folder below them."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..core.errors import InputError, MummysegError
from . import dicom_series, numbering
from .header import RadiographsError, Selection, chosen_series, damaged
from .readers import dicom, format_of
from .scanners import ScannerFiles
from .sidecars import fault_among, volumes_among
from .stack import Stack
from .stacking import SLICE_FORMATS, nothing_in, of_any_file, of_dicom, of_file, of_slices, visible_files

# Beside a series of a lower rank that is at least as long, one of a higher rank is taken for previews or by-products.
_RANKS = {"jpeg2000": 0, "tiff": 0, "edf": 0, "dicom": 1, "png": 3, "bmp": 3}
_VOLUME_RANK, _LONE_IMAGE_RANK = 2, 4
_DICOM_DEPTH, _RECONSTRUCTION_DEPTH = 4, 2
_MAY_HOLD_RADIOGRAPHS = ("hdf5", "mrc", "zeiss")
_RECONSTRUCTIONS = ("vgi", "pyhst", "phoenix", "nikon", "zeiss")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Candidate:
    name: str
    rank: int
    files: list[Path]
    open: Callable[[Selection], Stack]
    radiographs_by: Path | None = None
    """The scanner's file that shows these images to be radiographs."""


def of_folder(folder: Path, pick: Selection, is_scan: bool) -> Stack:
    """Only a scan is looked for among radiographs, and only if `--series` does not pick it."""
    scanner = ScannerFiles.of(folder)
    candidates = _candidates(folder, scanner)
    if is_scan and not pick.series:
        candidates = _without_radiographs(folder, candidates, scanner)
    return replace(_chosen(folder, candidates, pick.series).open(replace(pick, series=None)), path=folder)


def _candidates(folder: Path, scanner: ScannerFiles) -> list[_Candidate]:
    kinds = {file: format_of(file) for file in visible_files(folder) if not scanner.is_by_product(file)}
    found = []
    for rank in (_RANKS["tiff"], _RANKS["png"]):
        images = [file for file, kind in kinds.items() if kind in SLICE_FORMATS and _RANKS[kind] == rank]
        all_series = _with_slice_numbers(numbering.split_series(images))
        for series in all_series:
            files, opener = list(series.numbers), partial(of_slices, series, scanner)
            name = series.pattern + files[0].suffix
            found.append(_Candidate(name, rank, files, opener, scanner.calling_radiographs(files)))
        for file in sorted(set(images).difference(*(series.numbers for series in all_series))):
            if not all_series:
                is_volume = (kind := kinds[file]) in ("tiff", "edf") and of_file(file, kind, Selection()).shape[0] > 1
                lone_rank = _VOLUME_RANK if is_volume else _LONE_IMAGE_RANK
                found.append(_Candidate(file.name, lone_rank, [file], partial(of_any_file, file)))
            elif len(images) * 2 > len(kinds):
                logger.warning("Left out %s: its name has no slice number.", file)
    others = [file for file, kind in kinds.items() if kind and kind not in _RANKS]
    for file, held in volumes_among(others).items():
        if kinds.get(held[0]) not in SLICE_FORMATS:  # Else it lists images that are a candidate already.
            found.append(_Candidate(file.name, _VOLUME_RANK, [file], partial(of_any_file, file), _if_radiographs(file)))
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
        found.append(_Candidate(name, _RANKS["dicom"], members, partial(of_dicom, {at: headers[at] for at in members})))
    if not found and (faulty := fault_among(others)):  # Opening it says what is wrong.
        found.append(_Candidate(faulty.name, _LONE_IMAGE_RANK, [faulty], partial(of_any_file, faulty)))
    return found


def _if_radiographs(file: Path) -> Path | None:
    """The file, if it says that it holds radiographs."""
    try:
        if (kind := format_of(file)) in _MAY_HOLD_RADIOGRAPHS:
            of_file(file, kind, Selection())
    except MummysegError as error:
        return file if isinstance(error, RadiographsError) else None
    return None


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
    """Those that are neither radiographs nor a single image, such as the slice by which PyHST's user finds the axis."""

    def is_deep(each: _Candidate) -> bool:
        if format_of(each.files[0]) == "pyhst" and (stack := _opened(each)):
            return stack.shape[0] > 1
        return each.rank == _VOLUME_RANK or len(each.files) > 1

    return [each for each in candidates if not each.radiographs_by and is_deep(each)]


def _without_radiographs(folder: Path, candidates: list[_Candidate], scanner: ScannerFiles) -> list[_Candidate]:
    """In a scanner's folder, the reconstruction lies among the radiographs or in a folder below them."""
    series = next((each for each in candidates if each.radiographs_by and each.files[1:]), None)
    file = next((each for each in candidates if each.radiographs_by in each.files), None)
    if (found := _volumes(candidates)) and not series:
        return [each for each in candidates if each.radiographs_by not in each.files]
    has_no_scan = all(each.rank == _LONE_IMAGE_RANK for each in candidates)
    if not found and (series or file or (has_no_scan and scanner.sections)):
        levels = range(1, _RECONSTRUCTION_DEPTH + 1)
        below = (each for level in levels for each in sorted(folder.glob("[!.]*/" * level)))
        found = [each for inner in below for each in _volumes(_candidates(inner, ScannerFiles.of(inner)))]
    # The scanner keeps other images there too, such as those by which it finds the axis.
    if len(found) == 1 and _is_reconstruction(found[0]):
        logger.info("Reading the reconstruction %s.", found[0].files[0].parent / found[0].name)
        return found
    places = ", ".join(str((each.files[0].parent / each.name).relative_to(folder)) for each in found[:6])
    mend = f"Give the reconstruction{f' (perhaps {places})' if found else ''}"
    if series:
        raise InputError(
            f"By {(series.radiographs_by or folder).name}, the files {series.name} in {folder} are radiographs, "
            f"not slices. {mend}, or `--series '{series.name}'` if they are slices."
        )
    if file:
        raise InputError(f"{file.files[0]} holds radiographs, not slices. {mend}.")
    if found:
        raise InputError(f"{folder} holds a scanner's files, but no volume of its own. {mend}.")
    return candidates


def _opened(candidate: _Candidate) -> Stack | None:
    try:
        return candidate.open(Selection())
    except MummysegError:
        return None


def _is_reconstruction(candidate: _Candidate) -> bool:
    """Whether it is of a kind, or has a name, that reconstruction programs give, or has a depth to its voxels."""
    file = candidate.files[0]
    if format_of(file) in _RECONSTRUCTIONS or re.search(r"_rec(_?[0-9]+)?$", file.stem.casefold()):
        return True
    is_exported = len(candidate.files) > 1 or format_of(file) in ("hdf5", "mrc")
    return bool(is_exported and (stack := _opened(candidate)) and stack.header.placement.voxel_size_um)


def _is_another_volume(candidate: _Candidate, series: _Candidate) -> bool:
    """Whether it is a reconstruction with another number of slices, so that `series` may be its radiographs."""
    stack = _opened(candidate) if _is_reconstruction(candidate) else None
    return bool(stack and 1 < stack.shape[0] != len(series.files))


def _chosen(folder: Path, candidates: list[_Candidate], choice: str | None) -> _Candidate:
    if not candidates:
        raise nothing_in(folder)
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
