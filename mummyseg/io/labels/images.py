"""Images of single slices, placed by the numbers in their names."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import InputError
from ...core.geometry import describe_shape
from ...core.planes import plane_name, plane_of
from ..numbering import Numbering, numbers_in
from ..opening import SLICE_FORMATS, open_stack, visible_files
from ..readers import format_of
from ..scan_info import ScanInfo
from ..stack import Pages

_CROSS_AXIS = re.compile(r"(?<![a-z0-9])(y|x|xz|yz)[ _=-]?([0-9]+)(?![0-9])")
_AXES = {"y": 1, "xz": 1, "x": 2, "yz": 2}
_LOSSY = (".jpg", ".jpeg", ".webp")

logger = logging.getLogger(__name__)


def images_in(folder: Path) -> list[Path]:
    files = visible_files(folder)
    if lossy := [file for file in files if file.suffix.lower() in _LOSSY and numbers_in(file.stem)]:
        raise InputError(f"{lossy[0]} is in a lossy format that mummyseg does not read. Save the original as PNG.")
    return [file for file in files if format_of(file) in SLICE_FORMATS]


def open_slice(file: Path, axis: int, scan: ScanInfo) -> Pages:
    (pages,), size = (
        open_stack(file, colours=True).runs,
        tuple(side for at, side in enumerate(scan.shape) if at != axis),
    )
    if pages.header.pages > 1:
        raise InputError(f"{file} has {pages.header.pages} pages. Give that file alone, or move it away.")
    if pages.header.size != size:
        mend = (
            "It seems transposed: swap its rows and columns"
            if pages.header.size == size[::-1]
            else "Label whole slices"
        )
        raise InputError(
            f"{file} is {describe_shape(pages.header.size)}, but the scan's slices along {'zyx'[axis]} are "
            f"{describe_shape(size)}. {mend}."
        )
    return pages


def by_plane(files: Sequence[Path], scan: ScanInfo) -> dict[int, Pages]:
    numbered = [file for file in files if numbers_in(file.stem)]
    if not numbered:
        raise InputError(f"{files[0]} has no slice number in its name. Name it like the scan's slice.")
    for file in sorted(set(files) - set(numbered)):
        logger.warning("Left out %s: its name has no slice number.", file)
    if not scan.numbering:
        raise InputError(f"Matching {files[0]} needs the scan's file names. Run `mummyseg ingest` again first.")
    placed: dict[int, Pages] = {}
    for file in numbered:
        axis, number, first = _named(file, numbered, scan.numbering)
        step = 1 if axis else scan.numbering.step
        if number not in (numbers := range(first, first + step * scan.shape[axis], step)):
            own = f"from {first} to {numbers[-1]}" + f" in steps of {step}" * (step > 1)
            raise InputError(f"{file} names slice {number}, but the scan's run {own}. Rename it.")
        if (plane := plane_of(axis, numbers.index(number))) in placed:
            raise InputError(
                f"{placed[plane].path} and {file.name} are both slice {plane_name(plane_of(axis, number - 1))}. "
                "Move one away. Masks of several classes go in a folder for each class."
            )
        placed[plane] = open_slice(file, axis, scan)
    return dict(sorted(placed.items()))


def is_crossing(file: Path, numbering: Numbering) -> re.Match[str] | None:
    """Whether its name has another axis than z, apart from any that the scan's own names have."""
    before, _, after = numbering.pattern.partition("*")
    name = re.sub(f"{re.escape(before)}[0-9]+{re.escape(after)}", "", file.stem.casefold()) if before else file.stem
    return _CROSS_AXIS.search(name.casefold())


def _named(file: Path, files: Sequence[Path], numbering: Numbering) -> tuple[int, int, int]:
    """The axis, the slice's number, and that of the first slice."""
    if cross := is_crossing(file, numbering):
        return _AXES[cross[1]], int(cross[2]), 1
    if numbering.reordered is None:
        return 0, _slice_number(file, files, numbering.pattern), numbering.first
    name = file.stem.casefold()
    if exported := re.fullmatch(f"(?:seg|{re.escape(file.parent.name.casefold())})_([0-9]+)", name):
        return 0, int(exported[1]), numbering.first
    for z, own in enumerate(numbering.reordered):
        if own in name and re.search(f"(?<![0-9]){re.escape(own)}(?![0-9])", name):
            return 0, z, 0
    raise InputError(
        f"The scan's DICOM files are not numbered along z, so {file} could mean several slices. Name it like its "
        "DICOM file, or seg_N as `mummyseg export` counts them."
    )


def _slice_number(file: Path, files: Sequence[Path], pattern: str) -> int:
    """Where the scan's names have theirs; or else the one number that is not shared with them or all other files."""
    before, _, after = pattern.partition("*")
    if before and (found := re.search(f"{re.escape(before)}([0-9]+){re.escape(after)}", file.stem.casefold())):
        return int(found[1])
    numbers = Counter(numbers_in(file.stem))
    for shared in (Counter(numbers_in(pattern)), _common_numbers(files)):
        if len(numbers) > 1:
            numbers = (numbers - shared) or numbers
    if len(numbers) > 1:
        raise InputError(f"{file} has several numbers in its name. Keep only that of the slice.")
    return next(iter(numbers))


def _common_numbers(files: Sequence[Path]) -> Counter[int]:
    common = Counter(numbers_in(files[0].stem))
    for file in files:
        common &= Counter(numbers_in(file.stem))
    return common
