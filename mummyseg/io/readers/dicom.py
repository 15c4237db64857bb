"""DICOM files, by pydicom, with their values rescaled. `io.dicom_series` puts their frames in order."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ..header import Header, Pick, damaged, parsing

SUFFIXES = (".dcm", ".dicom", ".ima")


@dataclass(frozen=True, slots=True)
class Frame:
    slope: float
    intercept: float
    position: tuple[float, ...]
    """Empty if the file gives none, as are the next two."""
    directions: tuple[float, ...]
    pixel_spacing: tuple[float, ...]


@dataclass(frozen=True)
class Frames:
    frames: tuple[Frame, ...]
    series: str
    series_name: str
    order: tuple[float, ...]
    """In time."""
    thickness: float


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def survey(path: Path, pick: Pick) -> Header:
    """A file without pixels, such as DICOMDIR or a dose report, has no pages."""
    import pydicom

    with parsing(path, "DICOM"), warnings.catch_warnings(action="ignore"):
        data = pydicom.dcmread(path, defer_size=4096, force=True)
        if "Rows" not in data:
            if "SOPClassUID" not in data and "DirectoryRecordSequence" not in data:
                raise damaged(path, "it is cut short, or not DICOM")
            if "Image Storage" in getattr(data.get("SOPClassUID"), "name", ""):
                raise damaged(path, "it is cut short")
            return Header(0, (0, 0), "uint8")
        count, samples = int(data.get("NumberOfFrames") or 1), data.get("SamplesPerPixel", 1)
        syntax, size = data.file_meta.get("TransferSyntaxUID"), path.stat().st_size
        is_plain = not (syntax and (syntax.is_compressed or syntax.is_deflated))
        needed = count * data.Rows * data.Columns * samples * data.BitsAllocated // 8 if is_plain else 8 * count
        if size < needed or not {"PixelData", "FloatPixelData", "DoubleFloatPixelData"} & set(data.dir("PixelData")):
            raise damaged(path, "it is cut short")
        frames = tuple(_frame(data, index) for index in range(count))
        name = " ".join(str(data.get(key) or "") for key in ("Modality", "SeriesNumber", "SeriesDescription"))
        order = tuple(float(data.get(key) or 0) for key in ("TemporalPositionIdentifier", "InstanceNumber"))
        measures = _group(data, 0, "PixelMeasuresSequence")
        thickness = abs(float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0))
        layout = Frames(frames, str(data.get("SeriesInstanceUID")), " ".join(name.split()), order, thickness)
        return Header(count, (data.Rows, data.Columns), _dtype(data, frames), samples, layout=layout)


def _group(data: Any, frame: int, name: str) -> Any:
    """Where an enhanced file keeps a frame's attributes, or else the file itself."""
    own, shared = (data.get(f"{kind}FunctionalGroupsSequence") for kind in ("PerFrame", "Shared"))
    for groups in (own[frame] if own else None, shared[0] if shared else None):
        if groups and groups.get(name):
            return groups.get(name)[0]
    return data


def _frame(data: Any, index: int) -> Frame:
    def numbers(group: str, name: str) -> tuple[float, ...]:
        return tuple(map(float, _group(data, index, f"{group}Sequence").get(name) or ()))

    rescale, is_enhanced = _group(data, index, "PixelValueTransformationSequence"), "PerFrameFunctionalGroupsSequence"
    has_own_position = is_enhanced in data or int(data.get("NumberOfFrames") or 1) == 1
    return Frame(
        float(rescale.get("RescaleSlope") or 1),
        float(rescale.get("RescaleIntercept") or 0),
        numbers("PlanePosition", "ImagePositionPatient") if has_own_position else (),
        numbers("PlaneOrientation", "ImageOrientationPatient"),
        numbers("PixelMeasures", "PixelSpacing"),
    )


def _dtype(data: Any, frames: tuple[Frame, ...]) -> str:
    """The smallest that holds all that the file may store."""
    if "BitsStored" not in data or any(each.slope % 1 or each.intercept % 1 for each in frames):
        return "float32"
    low = -(2 ** (data.BitsStored - 1)) * data.PixelRepresentation
    ends = [each.slope * end + each.intercept for each in frames for end in (low, low + 2**data.BitsStored - 1)]
    kinds = [np.iinfo(name) for name in ("uint8", "uint16", "int16", "uint32", "int32")]
    return next((kind.dtype.name for kind in kinds if kind.min <= min(ends) and max(ends) <= kind.max), "float64")


def read(path: Path, header: Header, pages: range, pick: Pick) -> Iterator[Array]:
    import pydicom

    with parsing(path, "DICOM"), warnings.catch_warnings(action="ignore"):
        # From a path, pydicom reads only the frames asked for, but cannot inflate a file or do without its preamble.
        source: Any = path
        if header.pages == 1:
            source = pydicom.dcmread(path, force=True)
            source.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        images = list(pydicom.pixels.iter_pixels(source, indices=pages))
    for index, image in zip(pages, images, strict=True):
        frame = header.layout.frames[index]
        yield image * np.float64(frame.slope) + frame.intercept
