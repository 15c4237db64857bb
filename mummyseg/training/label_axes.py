"""Finding along which axes a label volume was painted."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Shape
from ..core.planes import plane_box, plane_of
from .labels import Patch, patches_of

_NEIGHBOURHOOD = 33
_FEWEST_CROSSED = 8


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
        ids = np.zeros(box.shape, np.int32)  # Some may be left out.
        for patch in patches:
            if any(patch.counts) and (shared := box.shared_with(patch.box)).size:
                ids[shared.inside(box)] = patch.ids()[shared.inside(patch.box)]
        result += patches_of(plane, shape, ids)
    return result
