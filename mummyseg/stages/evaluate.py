"""Give accuracy, IoU, Dice and the confusion matrix against labelled slices."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from ..core.arrays import Array
from ..core.classes import LabelClass, merged
from ..core.errors import InputError
from ..core.geometry import Box
from ..core.planes import plane_box
from ..core.provenance import Provenance
from ..core.readable import Lines, Readable, Table
from ..core.scores import Scores
from ..driver.learning import LABELS_HELP, LabelMeaning
from ..driver.options import Where, option
from ..driver.staged import ReadsResult, Remembering
from ..execution.runner import Runner
from ..io import ome, store
from ..io.labels.reading import LabelFiles
from ..io.labels.volume import LabelVolume
from ..project.edits import Edits
from ..project.folder import Project
from ..project.locating import locate
from ..project.object_marks import refuse_to_score_objects
from ..project.provenance import provenance
from ..project.published import open_segmentation
from ..project.remembered import Remembered, Values
from ..project.scan import StoredScan
from ..project.user_labels import UserLabels
from ..training.coverage import whole_slices
from ..training.label_axes import Profile
from ..training.labels import LEFT_OUT, Patch, Zero, as_ids, check_id_count, zero_is_class

_SECONDS_PER_VOXEL, _SECONDS_PER_PATCH = 2e-8, 0.03

Pairs = Counter[tuple[int, int]]
"""Voxels by true and predicted id."""


class Evaluation(Scores, Readable):
    slices: int
    from_strokes: bool
    """No slice is wholly labelled, so the scores are of the strokes, and say nothing about the scan."""
    provenance: Provenance | None = None

    def lines(self) -> Lines:
        what = "On strokes alone, which say nothing about the scan" if self.from_strokes else "Unseen in training"
        yield from self.summary(what, self.slices)
        yield "Confusion, in voxels: true classes by row, predicted ids by column"
        rows = ([f"{each.id} {each.name}", *row] for each, row in zip(self.classes, self.confusion, strict=True))
        yield Table(["", *(str(each.id) for each in self.classes)], rows)


class Evaluate(LabelMeaning, ReadsResult, Remembering):
    """
    Examples
    --------
    >>> scores = mummyseg.evaluate("project", "testing_set")
    """

    by_position = ("labels",)

    labels: Where = option(..., LABELS_HELP)

    def earlier_options(self, memory: Remembered) -> Values:
        return {} if self.result else memory.of_stage("train", "classes", "zero")

    def work(self, runner: Runner) -> Evaluation:
        labels = LabelFiles.open(self.labels, self.scan_info, self.classes)
        return recorded_evaluation(self.shown, runner, labels, self.zero, self.classes)


@dataclass(frozen=True)
class _Predictions:
    """The result, less the voxels that are not the model's unaided work."""

    image: Path
    given: UserLabels
    planes: tuple[Box, ...]
    """Training slices of which the result does not hold the labelled voxels."""
    published: Path | None
    """The image before it was edited."""

    @classmethod
    def of(cls, project: Project) -> Self:
        image, shape, edits = project.segmentation, project.info().shape, Edits.of(project)
        given = UserLabels.of(*(project.held_labels / name for name in ome.given_files(image)))
        planes = tuple(plane_box(plane, shape) for plane in set(ome.training_slices(image)) - given.planes)
        return cls(image, given, planes, project.published if edits.edited and not edits.without_original else None)

    def within(self, box: Box) -> tuple[Array, Array]:
        """The labels of a box, and which of them count."""
        labels = store.open_level(self.image, 0)[box.slices]
        counts = (
            store.open_level(self.published, 0)[box.slices] == labels if self.published else np.ones(box.shape, bool)
        )
        for where, ids in self.given.parts(box):
            counts[where] &= ids == LEFT_OUT
        for plane in self.planes:
            counts[plane.shared_with(box).inside(box)] = False
        return labels, counts


def recorded_evaluation(
    project: Project, runner: Runner, labels: LabelFiles, zero: Zero | None, classes: Path | None
) -> Evaluation:
    """With its provenance. `classes` is the table that the labels were opened with."""
    scores, options = evaluate(project, runner, labels, zero), {"labels": labels.path, "zero": zero, "classes": classes}
    return scores.model_copy(update={"provenance": provenance(project, "evaluate", options)})


def evaluate(project: Project, runner: Runner, labels: LabelFiles, zero: Zero | None) -> Evaluation:
    """Voxels that the user labelled for training, corrected or edited are left out."""
    refuse_to_score_objects(project)
    dtype, legend = open_segmentation(project).dtype, ome.read_legend(project.segmentation)
    predictions, depth = _Predictions.of(project), store.Layout.for_slices(labels.shape, dtype.name).shard[0]
    by_plane = _of_volume(predictions, runner, labels.plain_volume, depth) if labels.plain_volume else None
    from_strokes = False
    if by_plane is None or (zero == "unlabelled" and all(map(_has_zeros, by_plane.values()))):
        read = labels.read(zero, merged(legend), lambda copies: locate(StoredScan.whole(project), copies))
        by_plane, from_strokes = _of_patches(predictions, runner, read.patches), not whole_slices(read)
        zero = "background" if 0 in read.ids else "unlabelled"
    unseen = [each for each in by_plane.values() if any(true or zero == "background" for true, _ in each)]
    if by_plane and not unseen:
        raise InputError(
            f"The model has learnt from all that {labels.path} labels, so a score would mean nothing. Give labels of "
            "other slices, or see the held-out scores of `train`."
        )
    pairs, totals = Pairs(), Counter[int]()
    for each in unseen:
        pairs.update(each)
    for (true, _), count in pairs.items():
        totals[true] += count
    check_id_count(labels.path, len(totals))
    if not zero_is_class(labels.path, totals, zero):
        pairs = Pairs({pair: count for pair, count in pairs.items() if pair[0]})
    classes = {true: LabelClass.unnamed(true) for true, _ in pairs} | {each.id: each for each in legend}
    ids = sorted(classes)
    confusion = np.array([[pairs[true, guess] for guess in ids] for true in ids])
    scores = Scores.of(confusion, [classes[label] for label in ids])
    return Evaluation(**dict(scores), slices=len(unseen), from_strokes=from_strokes)


def _has_zeros(pairs: Pairs) -> bool:
    return any(true == 0 for true, _ in pairs)


def _of_volume(predictions: _Predictions, runner: Runner, volume: LabelVolume, depth: int) -> dict[int, Pairs] | None:
    """Dense labels need not fit in memory. None if it is labelled along other axes than z."""
    jobs = [partial(_count_in_slab, predictions, part) for part in volume.parts(depth)]
    by_slice, profile = dict[int, Pairs](), Profile(volume.stack.shape)
    for _, (pairs, part) in runner.spread("evaluate", jobs, _SECONDS_PER_VOXEL * math.prod(volume.stack.shape)):
        by_slice |= pairs
        profile.counts = list(map(np.add, profile.counts, part.counts))
    return None if profile.cross_planes() else by_slice


def _count_in_slab(predictions: _Predictions, part: LabelVolume) -> tuple[dict[int, Pairs], Profile]:
    shape, predicted, by_slice = store.open_level(predictions.image, 0).shape, None, {}
    profile, heights = Profile(shape), part.heights
    for z, image in part.images():
        if predicted is None:
            predicted, counts = predictions.within(Box.of(shape).planes(heights.start, heights.stop))
        ids = as_ids(image, f"Slice {z + 1} of {part.stack.path}")
        by_slice[z] = _pairs(ids, predicted[z - heights.start], counts[z - heights.start])
        check_id_count(part.stack.path, len({true for true, _ in by_slice[z]}))
        profile.add(z, ids)
    return by_slice, profile


def _of_patches(predictions: _Predictions, runner: Runner, patches: list[Patch]) -> dict[int, Pairs]:
    jobs = [partial(_count_in_patch, predictions, patch) for patch in patches]
    by_plane: dict[int, Pairs] = {}
    for index, pairs in runner.spread("evaluate", jobs, _SECONDS_PER_PATCH * len(jobs)):
        by_plane.setdefault(patches[index].plane, Pairs()).update(pairs)
    return by_plane


def _count_in_patch(predictions: _Predictions, patch: Patch) -> Pairs:
    ids, (predicted, counts) = patch.ids(), predictions.within(patch.box)
    return _pairs(ids, predicted, counts & (ids != LEFT_OUT))


def _pairs(true: Array, predicted: Array, chosen: Array) -> Pairs:
    every = true.astype(np.uint32) << 16 | predicted
    codes, counts = np.unique(every if chosen.all() else every[chosen], return_counts=True)
    return Pairs({divmod(int(code), 2**16): int(count) for code, count in zip(codes, counts, strict=True)})
