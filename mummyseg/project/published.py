"""Opening the result that a project holds."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.classes import LabelClass
from ..core.errors import ArgumentError, ProjectError
from ..core.geometry import Box
from ..core.units import parse_region
from ..imaging.volumes import halved_labels
from ..io import ome, store
from ..io.result_view import ResultView
from .edits import Edits, lost_or_edited, renewing
from .folder import Project
from .published_record import published_ledger
from .status import status

logger = logging.getLogger(__name__)


def chosen_result(project: Project, name: str | None) -> Project:
    """By default that of `segment`, or else the only one. A label image that was set aside must be named."""
    names = dict.fromkeys(filter(None, (Project.result, *project.named_results(), name)))
    held = [each for each in names if (project.showing(each).segmentation / store.METADATA).exists()]
    if name in held or not held:
        return project.showing(name if name in held and name else Project.result)
    if name is None and (len(held) == 1 or Project.result in held):
        return project.showing(held[0])
    cause = f"has no result {name}" if name else "has several results"
    raise ArgumentError(f"{project.root} {cause}. Give --result with one of: {', '.join(held)}.")


def open_segmentation(project: Project) -> store.StoredLevel:
    """An earlier result stays readable while a newer one is unfinished."""
    _edited_boxes(project)
    return store.open_level(project.segmentation, 0)


def open_view(project: Project, region: str | None) -> ResultView:
    edited = _edited_boxes(project)
    info, legend = project.info(), _legend(project, edited)
    box = parse_region(region or ":", info.shape)
    return _EditedView(
        project.volume, project.segmentation, project.probability, info, box, 0, legend, legend, edited=edited
    ).pinned()


def _legend(project: Project, edited: tuple[Box, ...]) -> tuple[LabelClass, ...]:
    """A user may paint with a new id, or erase to 0. That is then a class of its own, and never part of another."""
    level, classes = store.open_level(project.segmentation, 0), ome.read_legend(project.segmentation)
    ids = {
        int(label) for box in edited for image in level.slices(box) for label in np.bincount(image.ravel()).nonzero()[0]
    }
    classes += map(LabelClass.unnamed, ids - {each.id for each in classes})
    return tuple(sorted(classes, key=lambda each: each.id))


def _edited_boxes(project: Project) -> tuple[Box, ...]:
    """Check that the result can be read, and say where it may have been edited."""
    state = status(project)
    if not (project.segmentation / store.METADATA).exists():
        raise ProjectError(f"{project.root} has no labels yet. Run `mummyseg run`, `segment`, `unwrap` or `classical`.")
    ledger = published_ledger(project)
    edits = Edits.of(project, ledger)
    if edits.doubtful:
        raise lost_or_edited(project, edits)
    sound = edits.sound
    if edits.damaged or not all(done.is_present(project.root, sound) for done in ledger.done.values()):
        raise ProjectError(
            f"Files of the result in {project.root} are missing or cut short. Run {renewing(project)} to mend it."
        )
    if not state.is_current(project):
        logger.warning("These labels are from before the last change. Run %s to renew them.", renewing(project))
    if edits.edited:
        logger.info("These labels hold edits, in %d of their shards.", len(edits.edited))
    if ledger.finished:
        return tuple(edits.edited.values())
    level = store.open_level(project.segmentation, 0)
    return tuple(Box.of(level.shape).split(level.shard))


@dataclass(frozen=True)
class _EditedView(ResultView):
    """A viewer edits level 0 alone, so the coarser levels are made again from it where it did."""

    edited: tuple[Box, ...] = ()

    def _stored(self, image: Path, box: Box) -> Array:
        values, box = super()._stored(image, box), box.moved(self.box.start)
        for edited in self.edited if self.level and image == self.image else ():
            if (part := edited.coarser(self.level).shared_with(box)).size:
                labels = store.open_level(image, 0)[part.finer(self.level).clipped(self.info.shape).slices]
                for _ in range(self.level):
                    labels = halved_labels(labels, Box.of(labels.shape).coarser(1))
                values[part.inside(box)] = labels
        return values
