"""A label volume of the scan's shape, and how it lies against the scan."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.classes import ClassName
from ...core.errors import InputError
from ...core.geometry import Box, Shape, as_shape, describe_shape
from ...core.placement import Orientation, Placement
from ..scan_info import ScanInfo
from ..stack import Stack
from .colours import Picture

_PARALLEL = 0.99
_ON_GRID = 0.1
"""In voxels."""
_ROUNDING = 0.02
"""How far from its id a label may be that was stored as a scaled integer."""


@dataclass(frozen=True)
class LabelVolume:
    stack: Stack
    flipped: tuple[bool, ...]
    """By axis: whether the file runs against the scan."""
    first: int = 0
    """Where this part starts in the file."""
    depth: int = 0
    """Of the whole."""
    crop: tuple[Box, Shape] | None = None
    """If it covers only a part of the scan: that part, and the scan's shape."""
    listed: tuple[ClassName, ...] | None = None
    """If given, its first labelled slice is checked for soft edges, which these classes are not."""

    @classmethod
    def of(cls, stack: Stack, scan: ScanInfo) -> "LabelVolume":
        if stack.shape != scan.shape and (cropped := _cropped(stack, scan)):
            return cls(stack, cropped[1], 0, stack.shape[0], (cropped[0], scan.shape))
        if stack.shape != scan.shape:
            mend = "Give every slice, with 0 where there is no label, or a folder with an image per labelled slice."
            if stack.header.placement.orientation:
                mend = "Its header does not place it within the scan. Save it uncropped, on the scan's own grid."
            raise InputError(
                f"{stack.path} is {describe_shape(stack.shape)} (z, y, x), but the scan is "
                f"{describe_shape(scan.shape)}. "
                + ("Put its axes in the scan's order." if sorted(stack.shape) == sorted(scan.shape) else mend)
            )
        return cls(stack, _flips(stack, scan), 0, scan.shape[0])

    def parts(self, depth: int) -> Iterator["LabelVolume"]:
        for start in range(0, self.depth, depth):
            yield replace(self, stack=replace(self.stack, runs=self.stack.part(start, start + depth)), first=start)

    @property
    def heights(self) -> range:
        """Of its slices in the scan."""
        count = self.stack.shape[0]
        start = self.depth - self.first - count if self.flipped[0] else self.first
        return range(start, start + count)

    def images(self) -> Iterator[tuple[int, Array]]:
        """Those that are not blank, each with its z in the scan."""
        blank, listed = None, self.listed
        for index, image in enumerate(self.stack.slices(), self.first):
            if image is blank or not (image := whole_numbers(image)).any():
                blank = image
                continue
            image = np.flip(image, tuple(axis for axis in (0, 1) if self.flipped[axis + 1]))
            z = self.depth - 1 - index if self.flipped[0] else index
            if self.crop:
                box, shape = self.crop
                margins = [(start, side - stop) for (start, stop), side in zip(box.ranges[1:], shape[1:], strict=True)]
                z, image = z + box.start[0], np.pad(image, margins + [(0, 0)] * (image.ndim - 2))
            if listed is not None:
                Picture(f"Slice {z + 1} of {self.stack.path}", image, b"").check_edges(listed)
                listed = None
            yield z, image

    def masks(self) -> Iterator[tuple[int, Iterator[tuple[int, Array]]]]:
        """Of a file with segments: each z that is not blank, with the ids and their (y, x) masks."""

        def of_slice(layers: Array) -> Iterator[tuple[int, Array]]:
            for label, layer, value in self.stack.header.segments:
                yield label, layers[..., layer] != 0 if value is None else layers[..., layer] == value

        return ((z, of_slice(np.atleast_3d(image))) for z, image in self.images())


def whole_numbers(image: Array) -> Array:
    """Round labels that scaling has left just beside their ids, such as 1.00002."""
    if image.dtype.kind != "f":
        return image
    rounded = np.rint(image)
    return rounded if np.allclose(image, rounded, rtol=0, atol=_ROUNDING) else image


def _cropped(stack: Stack, scan: ScanInfo) -> tuple[Box, tuple[bool, ...]] | None:
    """Where its header puts a smaller volume, and its flips. None unless its voxels are some of the scan's."""
    own = stack.header.placement
    if not own.orientation or not scan.orientation or _is_blank(own.orientation):
        return None
    # From z, y and x of the labels to those of the scan.
    mapping = np.linalg.solve(scan.placement.affine, own.affine)[2::-1]
    steps, first, last = mapping[:, 2::-1], mapping[:, 3], np.subtract(stack.shape, 1)
    signs = np.where(np.diag(steps) < 0, -1, 1)
    start = np.rint(first) - last * (signs < 0)
    error = np.abs(steps - np.diag(signs)) @ last + np.abs(first - np.rint(first))
    if error.max() > _ON_GRID or start.min() < 0 or (start + stack.shape > scan.shape).any():
        return None
    return Box(as_shape(start), as_shape(start + stack.shape)), tuple((signs < 0).tolist())


def _flips(stack: Stack, scan: ScanInfo) -> tuple[bool, ...]:
    """Converters often mirror an axis and say so in the header. A writer that knew no better leaves a blank one."""
    own = stack.header.placement.orientation
    if own and own == scan.orientation:
        return False, False, False
    if not own or not scan.orientation or _is_blank(own):
        return _is_in_dicom_order(stack, scan), False, False
    pairs = itertools.product(*(filter(None, (each, each.alternative)) for each in (own, scan.orientation)))
    fitting = [flips for one, other in pairs if (flips := _flips_between(one, other, scan))]
    if not fitting:
        raise InputError(
            f"By its header, {stack.path} is shifted, turned or mirrored against the scan. Save it on the scan's own "
            "grid, or as TIFF if its voxels already are in the scan's order."
        )
    # Where a file has two orientations, a program that read one of them has kept the voxels' order.
    return min(fitting, key=any)


def _flips_between(own: Orientation, scans: Orientation, scan: ScanInfo) -> tuple[bool, ...] | None:
    units = [each / np.linalg.norm(each, axis=1)[:, None] for each in (own.directions, scans.directions)]
    agreement = np.sum(units[0] * units[1], axis=1)
    if (agreement > _PARALLEL).all() and not any(own.origin_mm):
        return False, False, False
    placement = Placement(voxel_size_um=scan.voxel_size_um, orientation=scans)
    corner = placement.affine @ [*((np.array(scan.shape) - 1) * (agreement < 0))[::-1], 1]
    is_in_place = np.linalg.norm(corner[:3] - own.origin_mm) < 2 * placement.sides_mm.max()
    # Most programs take a tilted scan for an upright one, so z need only point to the same side of the slices.
    is_tilted = np.linalg.norm(scans.directions[0]) > 1.001
    if is_in_place and (np.abs(agreement) >= [0.7 if is_tilted else _PARALLEL, _PARALLEL, _PARALLEL]).all():
        return tuple((agreement < 0).tolist())
    return None


def _is_in_dicom_order(stack: Stack, scan: ScanInfo) -> bool:
    """Whether a volume that gives no place runs against z, as the scan's DICOM files do.

    Fiji shows the files in their own order, and ITK and the project in that of z, so only the user can tell.
    """
    names, said = scan.numbering, re.search(r"(dicom|project)[-_ ]?order", stack.path.name.casefold())
    if not names or names.reordered is None or names.direction > 0:
        return False
    if said[1] == "project" if said else stack.header.is_in_project_order:
        return False
    if said and names.direction < 0:
        return True
    as_files = "put `dicom-order` in its name" if names.direction else "save its slices under the names of those files"
    raise InputError(
        f"The scan's DICOM files are not numbered along z, and {stack.path} does not say in which order its slices "
        f"are. If it was drawn on those files, as in Fiji, {as_files}. If it was drawn on the project's scan or an "
        "export, or in 3D Slicer or ITK, put `project-order` in its name."
    )


def _is_blank(orientation: Orientation) -> bool:
    return not any(orientation.origin_mm) and np.array_equal(np.abs(orientation.directions), Orientation().directions)
