"""The region that `--within` names: a box, some classes, another result or a mask file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.classes import LARGEST_ID, LabelClass, chosen_classes
from ..core.errors import ArgumentError
from ..core.geometry import Box
from ..core.units import parse_region
from ..execution.runner import Runner, block_jobs
from ..io import store
from ..io.labels.reading import LabelFiles
from ..io.result_view import ResultView
from ..kernels.tables import looked_up
from ..measurement.thickness import extents_of
from . import spheres
from .folder import Project
from .imported import Packed
from .locating import locate
from .published import open_view
from .scan import StoredScan
from .user_labels import UserLabels

_SECONDS_PER_VOXEL = 5e-9


@dataclass(frozen=True)
class Region:
    name: str
    """For the reader of a table."""
    bounds: Box
    """Of the scan. It holds all of the region."""
    mask: spheres.Reader | None = None
    """Without one, the region is that box."""
    is_of_own_classes: bool = False

    def inside(self, box: Box) -> Array:
        """Which voxels of any box, even past the scan's border, belong to it."""
        inside = np.zeros(box.shape, bool)
        if (part := box.shared_with(self.bounds)).size:
            inside[part.inside(box)] = self.mask(part) if self.mask else True
        return inside


def class_mask(view: ResultView, ids: Sequence[int], box: Box) -> Array:
    """Which voxels of a box have one of these ids."""
    is_chosen = np.zeros(LARGEST_ID + 1, bool)
    is_chosen[list(ids)] = True
    return looked_up(is_chosen, view.labels(box))


def open_region(
    project: Project, runner: Runner, view: ResultView, text: str, measured: Sequence[LabelClass], scratch: Path
) -> Region:
    """`view` may be of a part of the scan, which then limits the region. `measured` are the classes that were named."""
    whole = replace(view, region=Box.of(view.info.shape))
    region = _named(project, whole, text.strip(), measured) or _from_file(project, runner, whole, text, scratch)
    region = replace(region, bounds=region.bounds.shared_with(view.region))
    if region.mask and region.bounds.size:
        jobs, bounds = block_jobs(region.bounds, spheres.BLOCK, partial(_extent, region)), None
        for _, extent in runner.spread("region", jobs, _SECONDS_PER_VOXEL * region.bounds.size):
            bounds = bounds.joined(extent) if bounds and extent else bounds or extent
        region = replace(region, bounds=bounds or Box.of((0, 0, 0)))
    if not region.bounds.size:
        where = "the scan" if view.region == whole.region else f"--region {view.region}"
        raise ArgumentError(f"--within {text} holds no voxel of {where}. Choose another.")
    return region


def _named(project: Project, view: ResultView, text: str, measured: Sequence[LabelClass]) -> Region | None:
    with suppress(ArgumentError):
        # Classes never overlap, so those that are measured would otherwise have no voxel in the region.
        ids = {each.id for each in (*chosen_classes(view.legend, [text]), *measured)}
        name = ", ".join(each.name for each in view.legend if each.id in ids)
        return Region(name, view.region, partial(class_mask, view, sorted(ids)), is_of_own_classes=True)
    if re.fullmatch(r"[-\d\s,:]*:[-\d\s,:]*", text):
        box = parse_region(text, view.shape)
        return Region(str(box), box)
    name, _, chosen = text.partition(":")
    if (name := name.strip().lower()) not in (Project.result, *project.named_results()):
        return None
    other = open_view(project.showing(name), None)
    if not chosen and other.legend[0].id and len(other.legend) > 1:
        raise ArgumentError(
            f"The result {name} gives every voxel a class. Name those of the region, such as "
            f"`--within '{name}:{other.legend[-1].name}'`."
        )
    classes = chosen_classes(other.legend, [chosen]) if chosen else [each for each in other.legend if each.id]
    return Region(text, view.region, partial(class_mask, other, [each.id for each in classes]))


def _from_file(project: Project, runner: Runner, view: ResultView, text: str, scratch: Path) -> Region:
    if not text.strip() or not (path := Path(text).expanduser()).exists():
        results = ", ".join(name for name in project.named_results() if name != project.result) or "there is none"
        raise ArgumentError(
            f"--within {text} is no class, result or file. Give a box such as 100:164,0:512,0:512, classes (such as "
            f"{', '.join(each.name for each in view.legend[:5])}), another result ({results}), or a mask's path."
        )
    planes, _ = LabelFiles.open(path, view.info).finished(partial(locate, StoredScan.whole(project)), "first")
    masks = ((z, (image != 0).view(np.uint8)) for z, image in planes)
    packed, image = Packed.of(path, masks, view.info, scratch / "mask-slices"), scratch / "mask"
    layout = store.Layout.for_slices(view.shape, "uint8")
    store.create_levels(image, view.shape, "uint8", layout)
    slabs = view.region.split((layout.shard[0], *view.shape[1:]))
    jobs = [partial(packed.within(slab).write, image, slab, "uint8", UserLabels()) for slab in slabs]
    for _ in runner.spread("mask", jobs, _SECONDS_PER_VOXEL * view.region.size):
        pass
    return Region(path.name, view.region, partial(_stored_mask, image))


def _stored_mask(image: Path, box: Box) -> Array:
    return store.open_level(image, 0)[box.slices].view(bool)


def _extent(region: Region, box: Box) -> Box | None:
    return dict(extents_of(region.inside(box), box, np.ones(1, int))).get(1)
