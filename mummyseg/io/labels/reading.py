"""Telling the forms of labels apart, and bringing each to patches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ...core.arrays import Array
from ...core.classes import ClassName, merged
from ...core.errors import InputError
from ...core.geometry import Shape
from ...core.planes import axis_and_index, is_along_z
from ...training.collecting import collect_labels
from ...training.labels import LEFT_OUT, Labels, Zero
from ..header import SeveralSeriesError
from ..numbering import split_series
from ..opening import SLICE_FORMATS, open_stack, visible_files
from ..readers import format_of, omezarr
from ..scan_info import ScanInfo
from ..stack import Pages
from .colours import Legend, Picture
from .dicom_seg import DicomSegmentation
from .images import by_plane, images_in, is_crossing
from .masks import Locator, Masks
from .overlaps import Overlaps
from .table import TABLE_NAMES, read_table
from .volume import LabelVolume, whole_numbers

_ALL_CHECKED = 32
"""Slices checked for soft edges. Of denser labels, one in as many more is enough."""

Planes = Callable[[], Iterator[tuple[int, Array]]]
"""Gives each labelled plane with its ids, and can do so again."""
Content = LabelVolume | Masks | DicomSegmentation | dict[int, Pages]


def anywhere(images: Sequence[Pages]) -> list[int]:
    return list(range(len(images)))


@dataclass(frozen=True)
class LabelFiles:
    """Their headers fit the scan, and nothing is decoded yet."""

    path: Path
    shape: Shape
    content: Content
    table: tuple[ClassName, ...]

    @classmethod
    def open(cls, path: Path, scan: ScanInfo, table: Path | None = None) -> Self:
        """Without a `table`, one in the labels' folder is taken."""
        path = path.absolute()
        beside = [file for folder in (path, path / "labels") if folder.is_dir() for file in visible_files(folder)]
        table = table or next((file for file in beside if file.name.casefold() in TABLE_NAMES), None)
        return cls(path, scan.shape, _content(path, scan), read_table(table) if table else ())

    @property
    def needs_scan(self) -> bool:
        """Whether its slices are found by their content."""
        return isinstance(self.content, Masks) and bool(self.content.subvolume)

    @property
    def plain_volume(self) -> LabelVolume | None:
        """If it is a volume of ids that covers the scan, with no colours or layers to look up."""
        if not isinstance(volume := self.content, LabelVolume) or volume.stack.header.samples > 1:
            return None
        is_coded = any(run.header.palette or run.header.segments for run in volume.stack.runs)
        return None if is_coded or volume.crop else replace(volume, listed=(*self.table, *volume.stack.header.classes))

    def read(self, zero: Zero | None, known: Sequence[ClassName] = (), locate: Locator = anywhere) -> Labels:
        """Names and colours that are `known` keep their ids. Without `locate`, a subvolume's files are only checked."""
        planes, named = self._planes(merged(known, self.table), locate)
        if isinstance(self.content, Masks) and not zero:
            zero = "background" if any(each.id == 0 for each in named) else "unlabelled"
        labels = collect_labels(self.path, self.shape, planes(), zero, isinstance(self.content, LabelVolume))
        listed = [each for each in self.table if each.id or 0 in labels.ids]
        return replace(labels, classes=merged([each for each in named if each.id in labels.ids], listed))

    def _planes(self, known: Sequence[ClassName], locate: Locator) -> tuple[Planes, Sequence[ClassName]]:
        content = self.content
        if isinstance(content, Masks):
            classes = content.classes(known, self.path)
            ids = [each.id for each in classes]
            is_crossed = not all(is_along_z(key) for masks in content.by_class.values() for key in masks)
            return _agreed(lambda: content.planes(ids, locate), is_crossed), classes
        if isinstance(content, DicomSegmentation):
            return lambda: _joined(self.path, content.classes, content.masks()), content.classes
        if isinstance(content, LabelVolume) and content.stack.header.segments:
            listed = content.stack.header.classes
            return lambda: _joined(self.path, listed, content.masks()), listed
        if isinstance(content, LabelVolume):

            def pictures() -> Iterator[tuple[int, Picture]]:
                for z, image in content.images():
                    run = content.stack.runs[z % len(content.stack.runs)]
                    yield z, Picture(f"Slice {z + 1} of {self.path}", image, run.header.palette)

            is_crossed, named = False, content.stack.header.classes
        else:

            def pictures() -> Iterator[tuple[int, Picture]]:
                for plane, pages in content.items():
                    (image,) = pages.read()
                    yield plane, Picture(pages.path, whole_numbers(image), pages.header.palette)

            is_crossed, named = not all(map(is_along_z, content)), ()

        def checked() -> Iterator[tuple[int, Picture]]:
            for count, (plane, picture) in enumerate(pictures()):
                if count < _ALL_CHECKED or not count % _ALL_CHECKED:
                    picture.check_edges((*known, *named))
                yield plane, picture

        is_plain = bool(self.plain_volume)
        legend = Legend() if is_plain else Legend.of((picture for _, picture in checked()), known)

        def planes() -> Iterator[tuple[int, Array]]:
            source = checked() if is_plain else pictures()
            return ((plane, ids) for plane, picture in source if (ids := legend.ids_of(picture)).any())

        return _agreed(planes, is_crossed), merged(legend.classes, named)


def _joined(
    path: Path, classes: Sequence[ClassName], masks: Iterable[tuple[int, Iterable[tuple[int, Array]]]]
) -> Iterator[tuple[int, Array]]:
    """Each slice's ids, from the masks of its segments."""
    overlaps = Overlaps()
    for z, of_slice in masks:
        if (ids := overlaps.joined(of_slice)).any():
            yield z, ids
    if (label := overlaps.swallowed()) is not None:
        name = next((each.name for each in classes if each.id == label), None) or label
        raise InputError(
            f"The segment {name} of {path} lies almost wholly within others, and a voxel can have only one class. "
            "Subtract it from them."
        )


def _content(path: Path, scan: ScanInfo) -> Content:
    if segmentation := DicomSegmentation.found_in(path, scan):
        return segmentation
    if path.is_dir() and not omezarr.is_zarr(path):
        if masks := Masks.found_in(path, scan):
            return masks
        images = images_in(path)
        is_whole = any(len(series.numbers) == scan.shape[0] for series in split_series(images))
        if (names := scan.numbering) and (
            names.reordered is not None or any(is_crossing(each, names) for each in images)
        ):
            is_whole = False
        if images and not is_whole and (len(images) > 1 or open_stack(images[0], colours=True).shape[0] == 1):
            return by_plane(images, scan)
    try:
        stack = open_stack(path, colours=True)
    except SeveralSeriesError as error:
        raise InputError(f"{path} holds several volumes. Keep the labels in a file or folder of their own.") from error
    if stack.shape[0] == 1 < scan.shape[0] and format_of(path) in SLICE_FORMATS:
        return by_plane([path], scan)
    return LabelVolume.of(stack, scan)


def _agreed(planes: Planes, is_crossed: bool) -> Planes:
    """Leave out the voxels to which two crossing slices give different classes."""
    if not is_crossed:
        return planes

    def line(ids: Array, plane: int, other: int) -> Array:
        (axis, _), (other_axis, index) = axis_and_index(plane), axis_and_index(other)
        return np.moveaxis(ids, other_axis - (other_axis > axis), 0)[index]  # type: ignore[no-any-return]

    every = [plane for plane, _ in planes()]
    crossing = {
        plane: [other for other in every if axis_and_index(other)[0] != axis_and_index(plane)[0]] for plane in every
    }
    lines = {(plane, other): line(ids, plane, other).copy() for plane, ids in planes() for other in crossing[plane]}

    def agreed() -> Iterator[tuple[int, Array]]:
        for plane, given in planes():
            ids = given.astype(np.int32)
            for other in crossing[plane]:
                own, theirs = lines[plane, other], lines[other, plane]
                line(ids, plane, other)[(own > 0) & (theirs > 0) & (own != theirs)] = LEFT_OUT
            yield plane, ids

    return agreed
