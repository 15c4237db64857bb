"""A DICOM segmentation: a frame for each segment on each slice where it has voxels, placed by its position."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...core.arrays import Array
from ...core.classes import ClassName
from ...core.errors import InputError, MummysegError
from ..header import Selection, parsing
from ..readers import dicom, format_of
from ..scan_info import ScanInfo

_TOLERANCE = 0.25
"""In voxels."""


@dataclass(frozen=True)
class DicomSegmentation:
    path: Path
    classes: tuple[ClassName, ...]
    frames: dict[int, list[tuple[int, int]]]
    """By z in the scan: the index of each frame, and its segment's number."""
    flipped: tuple[int, ...]
    """The axes of a frame that run against the scan's."""

    @classmethod
    def found_in(cls, path: Path, scan: ScanInfo) -> Self | None:
        """`path` is the file, or a folder that holds nothing else."""
        files = list(path.glob("[!.]*")) if path.is_dir() else [path]
        if len(files) != 1 or not files[0].is_file() or not dicom.is_dicom(file := files[0], format_of(files[0])):
            return None
        if not (header := dicom.survey(file, Selection())).pages or not header.layout.is_segmentation:
            return None
        with parsing(file, "a DICOM segmentation"):
            data = _data_set(file, stop_before_pixels=True)
            if (kind := data.get("SegmentationType")) not in ("BINARY", "FRACTIONAL"):
                raise InputError(f"{file} is a segmentation of the type {kind}. Export it as NRRD or NIfTI.")
            classes = tuple(
                ClassName(id=each.SegmentNumber, name=str(each.get("SegmentLabel") or "")[:200] or None)
                for each in data.SegmentSequence
            )
            numbers = [
                int(dicom.frame_group(data, index, "SegmentIdentificationSequence").ReferencedSegmentNumber)
                for index in range(header.pages)
            ]
        frames, flips = defaultdict(list), set()
        for index, frame in enumerate(header.layout.frames):
            z, flipped = _place(file, frame, header.size, scan)
            frames[z].append((index, numbers[index]))
            flips.add(flipped)
        if len(flips) > 1:
            raise _off_the_grid(file)
        return cls(file, classes, dict(sorted(frames.items())), flips.pop())

    def masks(self) -> Iterator[tuple[int, list[tuple[int, Array]]]]:
        """Each z with its ids and their (y, x) masks. A fraction counts from a half."""
        import pydicom

        with parsing(self.path, "a DICOM segmentation"):
            data = _data_set(self.path)
            syntax, pixels = data.file_meta.get("TransferSyntaxUID"), data.Rows * data.Columns

            def mask(index: int) -> Array:
                if data.BitsAllocated == 1 and not (syntax and syntax.is_compressed):  # Frames may start mid-byte.
                    start, skipped = divmod(index * pixels, 8)
                    packed = np.frombuffer(data.PixelData, np.uint8, (skipped + pixels + 7) // 8, start)
                    image = np.unpackbits(packed, bitorder="little")[skipped : skipped + pixels]
                else:
                    image = pydicom.pixels.pixel_array(data, index=index)
                inside = image.reshape(data.Rows, data.Columns) >= int(data.get("MaximumFractionalValue") or 1) / 2
                return np.flip(inside, self.flipped)

            for z, frames in self.frames.items():
                yield z, [(number, mask(index)) for index, number in frames]


def _data_set(path: Path, **options: Any) -> Any:
    import pydicom

    with warnings.catch_warnings(action="ignore"):
        return pydicom.dcmread(path, force=True, **options)


def _place(path: Path, frame: dicom.Frame, size: tuple[int, int], scan: ScanInfo) -> tuple[int, tuple[int, ...]]:
    """A frame's z in the scan, and its axes that run against the scan's."""
    is_placed = (len(frame.position), len(frame.directions), len(frame.pixel_spacing)) == (3, 6, 2)
    if not is_placed or not scan.orientation or size != scan.shape[1:]:
        raise _off_the_grid(path)
    last = np.subtract(size, 1)
    sides = np.reshape(frame.directions, (2, 3))[::-1] * (last * frame.pixel_spacing)[:, None]
    # The first pixel, and the ends of its column and of its row, as z, y and x in the scan.
    ends = np.vstack([np.zeros(3), sides]) + frame.position
    corners = np.linalg.solve(scan.placement.affine, np.vstack([ends.T, np.ones(3)]))[2::-1].T
    z, is_flipped = round(corners[0, 0]), np.diag(corners[1:, 1:]) < corners[0, 1:]
    expected = np.column_stack([[z] * 3, (np.eye(3, 2, -1, dtype=bool) ^ is_flipped) * last])
    if np.abs(corners - expected).max() > _TOLERANCE or not 0 <= z < scan.shape[0]:
        raise _off_the_grid(path)
    return z, tuple(np.flatnonzero(is_flipped).tolist())


def _off_the_grid(path: Path) -> MummysegError:
    return InputError(
        f"The frames of the DICOM segmentation {path} do not lie on the scan's slices. Give the series that it was "
        "drawn on as the scan, or export it as NRRD or NIfTI on the scan's own grid."
    )
