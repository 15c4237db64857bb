"""DICOM files, by pydicom, with their values rescaled. `io.dicom_series` puts their frames in order."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ..header import Header, Selection, damaged, parsing, smallest_type

SUFFIXES = (".dcm", ".dicom", ".ima")
_AIR_HU, _LOWEST_AIR_HU = -1000, -1024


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
    is_segmentation: bool
    is_deep_jpeg: bool
    padding: tuple[float, float] | None
    """The lowest and the highest stored value that lie outside the picture."""
    air: float
    """As a rescaled value."""


def is_dicom(path: Path, kind: str | None) -> bool:
    """`kind` is the format that its suffix names, if any."""
    if kind or not path.is_file():
        return kind == "dicom"
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def survey(path: Path, pick: Selection) -> Header:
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
        if syntax and syntax.is_compressed and not _has_decoder(data):
            raise InputError(f"{path} is compressed as {syntax.name}, which mummyseg cannot decode. Export it plain.")
        frames = tuple(_frame(data, index) for index in range(count))
        name = " ".join(str(data.get(key) or "") for key in ("Modality", "SeriesNumber", "SeriesDescription"))
        order = tuple(float(data.get(key) or 0) for key in ("TemporalPositionIdentifier", "InstanceNumber"))
        measures = frame_group(data, 0, "PixelMeasuresSequence")
        thickness = abs(float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0))
        dtype, series = _dtype(data, frames), str(data.get("SeriesInstanceUID"))
        air = _AIR_HU if data.get("Modality") == "CT" and not dtype.startswith("uint") else 0
        padding, kinds = _padding(data, frames[0], air), ("SegmentSequence" in data, _is_deep_jpeg(data))
        layout = Frames(frames, series, " ".join(name.split()), order, thickness, *kinds, padding, air)
        conversion = "padding as air" if padding else ""
        return Header(count, (data.Rows, data.Columns), dtype, samples, conversion=conversion, layout=layout)


def _is_deep_jpeg(data: Any) -> bool:
    """pydicom's own decoders stop at 8 bits in lossy JPEG."""
    import pydicom

    return bool(data.file_meta.get("TransferSyntaxUID") == pydicom.uid.JPEGExtended12Bit and data.BitsStored > 8)


def _has_decoder(data: Any) -> bool:
    import pydicom

    try:
        return _is_deep_jpeg(data) or pydicom.pixels.get_decoder(data.file_meta.TransferSyntaxUID).is_available
    except NotImplementedError:
        return False


def _padding(data: Any, frame: Frame, air: float) -> tuple[float, float] | None:
    """None also if the padding has the value of air already."""
    kinds = ("", "Float", "DoubleFloat")
    given = (data.get(f"{kind}PixelPadding{end}") for kind in kinds for end in ("Value", "RangeLimit"))
    ends = [int.from_bytes(end, "little") if isinstance(end, bytes) else end for end in given if end is not None]
    if data.get("PixelRepresentation"):  # Writers often give a negative value as an unsigned one.
        ends = [end - 2**16 if end >= 2**15 else end for end in ends]
    if all((_LOWEST_AIR_HU if air else 0) <= end * frame.slope + frame.intercept <= air for end in ends):
        return None
    return min(ends), max(ends)


def without_padding(image: Array, header: Header, page: int) -> Array:
    """A rescaled (y, x) slice, with air where the file declares padding, such as outside the field of view."""
    if not header.layout.padding:
        return image
    frame = header.layout.frames[page]
    low, high = np.sort(np.array(header.layout.padding) * frame.slope + frame.intercept)
    if image.dtype.kind == "f":
        low, high = image.dtype.type(low), image.dtype.type(high)
    else:
        low, high = int(low), int(high)
    if not (is_padding := (image >= low) & (image <= high)).any():
        return image
    if image.min() < low and high < image.max():
        # Matter has that value too, against the standard. So only what reaches the side of the slice is padding.
        left, right = (np.logical_and.accumulate(is_padding[:, ::way], axis=1)[:, ::way] for way in (1, -1))
        is_padding = left | right
    return np.where(is_padding, image.dtype.type(header.layout.air), image)


def frame_group(data: Any, frame: int, name: str) -> Any:
    """Where an enhanced file keeps a frame's attributes, or else the file itself."""
    own, shared = (data.get(f"{kind}FunctionalGroupsSequence") for kind in ("PerFrame", "Shared"))
    for groups in (own[frame] if own else None, shared[0] if shared else None):
        if groups and groups.get(name):
            return groups.get(name)[0]
    return data


def _frame(data: Any, index: int) -> Frame:
    def numbers(group: str, name: str) -> tuple[float, ...]:
        return tuple(map(float, frame_group(data, index, f"{group}Sequence").get(name) or ()))

    rescale, is_enhanced = (
        frame_group(data, index, "PixelValueTransformationSequence"),
        "PerFrameFunctionalGroupsSequence",
    )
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
    return smallest_type(min(ends), max(ends))


def _deep_jpeg(path: Path, data: Any, stream: bytes) -> Array:
    import imagecodecs

    if b"\xff\xd9" not in stream[-8:]:  # The decoder would make up the rest.
        raise damaged(path, "it is cut short")
    image, half = imagecodecs.jpeg8_decode(stream).astype(np.int32), 2 ** (data.BitsStored - 1)
    return np.asarray((image ^ half) - half if data.PixelRepresentation else image)


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    import pydicom

    with parsing(path, "DICOM"), warnings.catch_warnings(action="ignore"):
        # From a path, pydicom reads only the frames asked for, but cannot inflate a file or do without its preamble.
        source: Any = path
        if header.pages == 1 or header.layout.is_deep_jpeg:
            source = pydicom.dcmread(path, force=True)
            source.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        if header.layout.is_deep_jpeg:
            streams = pydicom.encaps.generate_frames(source.PixelData, number_of_frames=header.pages)
            images = [_deep_jpeg(path, source, each) for each in itertools.islice(streams, pages.start, pages.stop)]
        else:
            images = list(pydicom.pixels.iter_pixels(source, indices=pages))
    for index, image in zip(pages, images, strict=True):
        frame = header.layout.frames[index]
        yield image * np.float64(frame.slope) + frame.intercept
