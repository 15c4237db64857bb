"""Keeping a project's record of what its user has labelled: the training labels, edits to the stored result,
and brush strokes. Each wins over those before it."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.classes import LabelClass, merged
from ..model.model import Model
from ..training.labels import LEFT_OUT, Labels, Patch, overlaid, patch_boxes, totals_of
from .edits import Edits, edited_voxels
from .folder import Project
from .painted import Painted
from .strokes import Strokes
from .user_labels import UserLabels, save_patches

logger = logging.getLogger(__name__)


def adopt_edits(project: Project) -> Edits:
    """Add the voxels that were edited in the stored result to the project's own, if it is known which they are.
    Gives the edits that were taken over."""
    if not (edits := Edits.of(project)).edited or not edits.can_be_adopted:
        return Edits()
    patches, count = UserLabels.of(project.edited_labels).patches(), 0
    for shard in _edited_patches(project):
        patches, count = overlaid(patches, shard), count + totals_of(shard).total()
    save_patches(project.edited_labels, patches)
    logger.info("labels: keeping the %s voxels that were edited in the result, as corrections", f"{count:,}")
    return edits


def _edited_patches(project: Project) -> Iterator[list[Patch]]:
    shape = project.info().shape
    for shard, ids in edited_voxels(project):
        patches = []
        for z in (shard.start[0] + np.flatnonzero((ids != LEFT_OUT).any(axis=(1, 2)))).tolist():
            for box in patch_boxes(z, shape):
                if (shared := box.shared_with(shard)).size:
                    own = np.full(box.shape, LEFT_OUT, np.int32)
                    own[shared.inside(box)] = ids[shared.inside(shard)]
                    patches.append(Patch.of(z, box, own))
        yield [patch for patch in patches if patch.counts]


def with_edits(project: Project, labels: Labels) -> Labels:
    """To learn from. What was erased to 0 stays so in the result, but teaches nothing unless 0 is a class."""
    patches = _standing_edits(project, labels)
    ids = sorted(totals_of(patches).keys() - ({0} - set(labels.ids)))
    return labels.corrected_by(replace(labels, patches=patches, ids=ids, overlaps=0)) if ids else labels


def with_strokes(labels: Labels, painted: Painted) -> Labels:
    """The names that were given while painting win too."""
    both = labels.corrected_by(painted.labels(labels.path)) if painted.patches else labels
    return replace(both, classes=merged(labels.classes, painted.classes)) if painted.classes else both


def hold_strokes(project: Project, painted: Painted | None = None, file: Path | None = None) -> None:
    """Put them in a file that stays as it is for the workers, while the painting goes on."""
    painted, file = painted or Strokes(project).read(), file or project.held_strokes
    if painted.patches or file.exists():
        save_patches(file, painted.labels(project.strokes).explicit_patches(), painted.classes)


def imported_labels(project: Project) -> Labels:
    """The labels from files that the project was last trained on, with the edits to its result."""
    given = UserLabels.of(project.training_labels)
    patches, none = given.patches(), Labels.none(project.strokes, project.info().shape)
    return with_edits(
        project, replace(none, patches=patches, ids=sorted(totals_of(patches)), classes=merged(given.classes))
    )


def keep_training_labels(project: Project, labels: Labels) -> None:
    if project.edited_labels.exists():
        save_patches(project.edited_labels, _standing_edits(project, labels))
    save_patches(project.training_labels, labels.explicit_patches(), labels.classes)


def _standing_edits(project: Project, labels: Labels) -> list[Patch]:
    """The edits, less the voxels that the user has since labelled anew in a file."""
    edits, before = UserLabels.of(project.edited_labels).patches(), UserLabels.of(project.training_labels)
    if not edits or not before.files:
        return edits
    now, standing = {patch.box: patch for patch in labels.explicit_patches()}, []
    for patch in edits:
        ids = now[patch.box].ids() if patch.box in now else np.int32(LEFT_OUT)
        is_newer = (ids != LEFT_OUT) & (ids != before.within(patch.box))
        standing.append(Patch.of(patch.plane, patch.box, np.where(is_newer, np.int32(LEFT_OUT), patch.ids())))
    return [patch for patch in standing if patch.counts]


def user_labels(project: Project, model: Model, is_own: bool, strokes: Path | None = None) -> UserLabels:
    """What a result of this model must hold. Another project's model may mean other things by the same ids.
    `strokes` takes the place of those that the project holds."""
    trained, painted = UserLabels.of(project.training_labels), UserLabels.of(strokes or project.held_strokes)
    names = {each.id: each.name.casefold() for each in model.classes if each.name != LabelClass.unnamed(each.id).name}

    def has_same_names(labels: UserLabels) -> bool:
        return all(
            names.get(each.id, each.name.casefold()) == each.name.casefold() for each in labels.classes if each.name
        )

    if not (is_own or (trained.ids <= set(model.ids.tolist()) and has_same_names(trained))):
        trained = UserLabels()
    if not (is_own or has_same_names(painted)):
        logger.warning("The result will not hold your strokes, since the model has other names for their ids.")
        painted = UserLabels()
    return UserLabels.of(*trained.files, project.edited_labels, *painted.files)
