"""A label volume of the scan's shape, and which of its slices are the labelled ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import MummysegError
from ...geometry import Shape, describe_shape
from ...placement import Orientation, Placement
from ...planes import plane_box, plane_of
from ..project import ScanInfo
from ..stack import Stack
from .patches import Patch, patches_of

_NEIGHBOURHOOD = 33
_FEWEST_CROSSED = 8
_PARALLEL = 0.99


@dataclass(frozen=True)
class LabelVolume:
    stack: Stack
    flipped: tuple[bool, ...]
    """By axis: whether the file runs against the scan."""
    first: int = 0
    """Where this part starts in the file."""
    depth: int = 0
    """Of the whole."""

    @classmethod
    def of(cls, stack: Stack, scan: ScanInfo) -> "LabelVolume":
        if stack.shape != scan.shape:
            mend = "Give every slice, with 0 where there is no label, or a folder with an image per labelled slice."
            if stack.header.placement.orientation:
                mend = "Save it uncropped, on the scan's own grid."
            raise MummysegError(
                f"{stack.path} is {describe_shape(stack.shape)} (z, y, x), but the scan is "
                f"{describe_shape(scan.shape)}. "
                + ("Put its axes in the scan's order." if sorted(stack.shape) == sorted(scan.shape) else mend)
            )
        return cls(stack, _flips(stack.path, stack.header.placement, scan), 0, scan.shape[0])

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
        blank = None
        for index, image in enumerate(self.stack.slices(), self.first):
            if image is blank or not image.any():
                blank = image
                continue
            in_plane = tuple(axis for axis in (0, 1) if self.flipped[axis + 1])
            yield self.depth - 1 - index if self.flipped[0] else index, np.flip(image, in_plane)


def _flips(path: Path, own: Placement, scan: ScanInfo) -> tuple[bool, ...]:
    """Converters often mirror an axis and say so in the header. A writer that knew no better leaves a blank one."""
    if not own.orientation or not scan.orientation or _is_blank(own.orientation):
        return False, False, False
    agreement = np.sum(np.multiply(own.orientation.directions, scan.orientation.directions), axis=1)
    if (agreement > _PARALLEL).all() and not any(own.orientation.origin_mm):
        return False, False, False
    corner = scan.placement.affine @ [*((np.array(scan.shape) - 1) * (agreement < 0))[::-1], 1]
    is_in_place = np.linalg.norm(corner[:3] - own.orientation.origin_mm) < 2 * scan.placement.sides_mm.max()
    if not is_in_place or (np.abs(agreement) < _PARALLEL).any():
        raise MummysegError(
            f"By its header, {path} is shifted, turned or mirrored against the scan. Save it on the scan's own "
            "grid, or as TIFF if its voxels already are in the scan's order."
        )
    return tuple((agreement < 0).tolist())


def _is_blank(orientation: Orientation) -> bool:
    return not any(orientation.origin_mm) and np.array_equal(np.abs(orientation.directions), Orientation().directions)


class Profile:
    """Labelled voxels in each slice along each axis."""

    def __init__(self, shape: Shape) -> None:
        self.counts = [np.zeros(side, np.int64) for side in shape]

    def add(self, z: int, ids: Array) -> None:
        labelled = ids != 0
        rows = np.count_nonzero(labelled, axis=1)
        self.counts[0][z] += rows.sum()
        self.counts[1] += rows
        self.counts[2] += labelled.sum(axis=0, dtype=np.uint32)

    def cross_planes(self) -> list[int]:
        """Slices along y and x that hold far more labels than their neighbours, and run through many along z."""
        filled = self.counts[0] > 0
        if np.sum(filled[1:] & filled[:-1]) < max(_FEWEST_CROSSED, filled.sum() / 2):
            return []
        planes = []
        for axis in (1, 2):
            padded = np.pad(self.counts[axis], _NEIGHBOURHOOD // 2, "reflect")
            usual = np.median(np.lib.stride_tricks.sliding_window_view(padded, _NEIGHBOURHOOD), axis=1)
            planes += [plane_of(axis, int(index)) for index in np.flatnonzero(self.counts[axis] > 2 * usual)]
        return planes


def along_labelled_axes(patches: Sequence[Patch], cross_planes: Sequence[int], shape: Shape) -> list[Patch]:
    """Take the cross planes out of patches along z, if that explains the labels with far fewer slices."""
    boxes = {plane: plane_box(plane, shape) for plane in cross_planes}
    remaining = set()
    for patch in patches:
        if patch.plane not in remaining and any(patch.counts):
            ids = patch.ids().copy()
            for box in boxes.values():
                ids[box.shared_with(patch.box).inside(patch.box)] = 0
            remaining |= {patch.plane} if ids.any() else set()
    if len(boxes) + len(remaining) > len({patch.plane for patch in patches}) / 2:
        return list(patches)
    result = [patch for patch in patches if patch.plane in remaining]
    for plane, box in boxes.items():
        ids = np.zeros(box.shape, np.uint16)
        for patch in patches:
            if any(patch.counts) and (shared := box.shared_with(patch.box)).size:
                ids[shared.inside(box)] = patch.ids()[shared.inside(patch.box)]
        result += patches_of(plane, shape, ids)
    return result
