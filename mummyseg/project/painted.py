"""One state of a project's brush strokes, in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.classes import ClassName
from ..core.geometry import Box, Shape
from ..core.planes import plane_of
from ..training.labels import LEFT_OUT, Labels, Patch, corners_of, patch_boxes, totals_of, touching

PatchKey = tuple[int, Shape]
"""Its plane and its first voxel."""


@dataclass(frozen=True)
class Painted:
    """A voxel lies in the patch of the slice on which it was last painted, and is 0 in any that crosses there."""

    shape: Shape
    step: int = 0
    by_key: Mapping[PatchKey, Patch] = field(default_factory=dict)
    """Only those that hold a stroke."""
    classes: tuple[ClassName, ...] = ()
    """What the user has called them, painted or not."""

    @cached_property
    def patches(self) -> list[Patch]:
        return [self.by_key[key] for key in sorted(self.by_key)]

    @cached_property
    def counts(self) -> dict[int, int]:
        """Painted voxels by id."""
        return {label: count for label, count in sorted(totals_of(self.patches).items()) if label}

    @property
    def planes(self) -> set[int]:
        return {plane for plane, _ in self.by_key}

    @cached_property
    def _corners(self) -> Array:
        return corners_of(patch.box for patch in self.patches)

    def touching(self, box: Box) -> list[Patch]:
        return [self.patches[index] for index in touching(self._corners, box)]

    def within(self, box: Box, level: int = 0) -> Array:
        """The ids in a box of a pyramid level, 0 where nothing is painted. A coarse voxel has any id within it."""
        ids, fine = np.zeros(box.shape, np.uint16), box.finer(level)
        for patch in self.touching(fine):
            shared = patch.box.shared_with(fine)
            own = patch.ids()[shared.inside(patch.box)]
            if level:
                ids[*((np.argwhere(own) + shared.start - fine.start) >> level).T] = own[own > 0]
            else:
                np.copyto(ids[shared.inside(box)], own, "unsafe", own > 0)
        return ids

    def changed_by(self, box: Box, ids: Array) -> dict[PatchKey, Patch]:
        """The patches that differ once `box` holds these ids, of which 0 erases and `LEFT_OUT` leaves a voxel alone."""
        is_changed, changed = (ids != LEFT_OUT) & (ids != self.within(box)), dict[PatchKey, Patch]()

        def write(plane: int, area: Box, where: Array, values: Array) -> None:
            key, shared = (plane, area.start), area.shared_with(box)
            if shared.size and (own := where[shared.inside(box)]).any():
                old = changed.get(key) or self.by_key.get(key)
                new = old.ids().copy() if old else np.zeros(area.shape, np.uint16)
                np.copyto(new[shared.inside(area)], values[shared.inside(box)], "unsafe", own)
                changed[key] = Patch.of(plane, area, new)

        for patch in self.touching(box):
            write(patch.plane, patch.box, is_changed, np.broadcast_to(0, box.shape))
        is_new = is_changed & (ids > 0)
        # Training works on slices, so new voxels go on those of the axis that needs fewest.
        indexes = [np.flatnonzero(is_new.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        axis = min(range(3), key=lambda at: (len(indexes[at]), box.shape[at]))
        for plane in (plane_of(axis, box.start[axis] + index) for index in indexes[axis].tolist()):
            for area in patch_boxes(plane, self.shape):
                write(plane, area, is_new, ids)
        return {key: patch for key, patch in changed.items() if patch != self.by_key.get(key)}

    def after(self, step: int, changed: Mapping[PatchKey, Patch]) -> "Painted":
        patches = {key: patch for key, patch in {**self.by_key, **changed}.items() if patch.counts.keys() - {0}}
        return Painted(self.shape, step, patches, self.classes)

    def labels(self, path: Path) -> Labels:
        """To lay over other labels. `Labels.corrected_by` makes the digest of the two, so these need none."""
        return Labels(path, self.shape, self.patches, list(self.counts), 0, 0, self.classes, "")
