"""Gathering the marks for `split`, from a file and from the viewer, and moving each onto a voxel of its classes."""

import itertools
import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..core.classes import LARGEST_ID
from ..core.errors import InputError
from ..core.geometry import Box, Shape, as_shape, lies_in, relative_spacing
from ..io.markers import read_points
from ..io.result_view import ResultView
from ..splitting.fragments import CELL
from ..splitting.marks import LONGEST_NAME, Mark
from .object_marks import ObjectMarks

_LEEWAY = 3
"""By how many voxels a point may miss."""

logger = logging.getLogger(__name__)


def placed_marks(view: ResultView, seeds: Path | None, stored: ObjectMarks) -> list[Mark]:
    """The file's seeds, and then the viewer's marks, each on a voxel of the view's classes. No two seeds share one."""
    marks, given = _seeds_from(seeds, view) if seeds else [], stored.read()
    nearest = _nearest(view, (point for each in given for point in each.points))
    for mark in given:
        if points := tuple(nearest[point] for point in mark.points if point in nearest):
            marks.append(mark.replaced(points=points))
        if missed := [point for point in mark.points if point not in nearest]:
            what = f"{mark.kind} {mark.name}".strip()
            logger.warning("The %s at z,y,x %s is not on %s. It is kept, but unused.", what, missed[0], _listed(view))
    latest = {each.points: each for each in marks if each.kind == "seed"}
    return [each for each in marks if each.kind != "seed" or latest[each.points] is each]


def _seeds_from(path: Path, view: ResultView) -> list[Mark]:
    if len(points := read_points(path, view.info)) > LARGEST_ID:
        raise InputError(f"{path} lists over {LARGEST_ID:,} seeds. Give one for each object.")
    nearest, seeds = _nearest(view, (each.at for each in points)), dict[Shape, Mark]()
    for at, name, line in points:
        if at not in nearest:
            raise InputError(
                f"Line {line} of {path} is not on {_listed(view)}, nor within {_LEEWAY} voxels. Give its z, y and x "
                "in voxels, from 0, or name its class with --only."
            )
        if len(name) > LONGEST_NAME:
            raise InputError(f"Line {line} of {path} has a name of over {LONGEST_NAME} characters. Shorten it.")
        seed = Mark(kind="seed", points=(nearest[at],), name=name)
        if seeds.setdefault(nearest[at], seed).name.casefold() != seed.name.casefold():
            raise InputError(f"Line {line} of {path} gives another name than an earlier line to the same voxel.")
    return list(seeds.values())


def _nearest(view: ResultView, points: Iterable[Shape]) -> dict[Shape, Shape]:
    """For those that have a voxel of the classes within reach. Each cell is read once."""

    def surroundings(box: Box) -> Box:
        return box.grown((_LEEWAY,) * 3).clipped(view.shape)

    def cell_of(point: Shape) -> Shape:
        return as_shape(at - at % side for at, side in zip(point, CELL, strict=True))

    ids, sides, nearest = [each.id for each in view.classes], relative_spacing(view.voxel_size_um), {}
    inside = {point for point in points if lies_in(point, view.shape)}
    for corner, own in itertools.groupby(sorted(inside, key=cell_of), cell_of):
        is_chosen = np.isin(view.labels(held := surroundings(Box.of(CELL).moved(corner))), ids)
        for point in own:
            around = surroundings(Box.of((1, 1, 1)).moved(point))
            if len(found := np.argwhere(is_chosen[around.inside(held)]) + around.start):
                nearest[point] = as_shape(found[np.linalg.norm((found - point) * sides, axis=1).argmin()])
    return nearest


def _listed(view: ResultView) -> str:
    return " or ".join(each.name for each in view.classes)
