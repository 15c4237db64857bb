"""Accuracy, IoU and Dice, in percent, from a confusion matrix."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from .arrays import Array, Indexes
from .classes import LabelClass
from .readable import Lines, Table
from .records import Record


def confusion_matrix(true: Array, predicted: Array, class_count: int, weights: Array | None = None) -> Array:
    """Rows are true classes and columns predicted ones, both counted from 0."""
    cells = true.astype(np.int64).ravel() * class_count + predicted.ravel()
    return np.bincount(cells, weights, class_count**2).reshape(class_count, class_count)


def iou(confusion: Array) -> Array:
    """By class, and 100 for a class that neither side has."""
    hits = np.diag(confusion)
    union = confusion.sum(axis=0) + confusion.sum(axis=1) - hits
    return np.asarray(100 * np.divide(hits, union, out=np.ones(len(hits)), where=union > 0))


def mean_iou(confusion: Array) -> float:
    """Over the classes that the truth has."""
    return float(iou(confusion)[confusion.sum(axis=1) > 0].mean())


class ClassScore(Record):
    id: int
    name: str
    voxels: int
    iou: float | None
    """None for a class that the labels lack, as is `dice`."""
    dice: float | None


class Scores(Record):
    accuracy: float
    mean_iou: float
    classes: list[ClassScore]
    confusion: list[list[int]]
    """Rows are true classes and columns predicted ones, in the order of `classes`."""

    @classmethod
    def of(cls, confusion: Indexes, classes: Sequence[LabelClass]) -> Self:
        by_class = [
            ClassScore(
                id=each.id,
                name=each.name,
                voxels=voxels,
                iou=round(overlap, 2) if voxels else None,
                dice=round(200 * overlap / (100 + overlap), 2) if voxels else None,
            )
            for each, voxels, overlap in zip(classes, confusion.sum(axis=1), iou(confusion), strict=True)
        ]
        accuracy = round(100 * np.trace(confusion) / confusion.sum(), 2)
        return cls(
            accuracy=accuracy,
            mean_iou=round(mean_iou(confusion), 2),
            classes=by_class,
            confusion=confusion.tolist(),
        )

    def summary(self, what: str, slices: int) -> Lines:
        yield f"{what}: {slices} slices. Accuracy {self.accuracy:.2f}%, mean IoU {self.mean_iou:.2f}%"
        rows = (
            [
                each.name,
                each.id,
                f"{each.voxels:,}",
                *("-" if at is None else f"{at:.2f}" for at in (each.iou, each.dice)),
            ]
            for each in self.classes
        )
        yield Table(["class", "id", "voxels", "IoU", "Dice"], rows)


class HeldOutScores(Scores):
    mean_iou_spread: tuple[float, float] | None = None
    """Where the mean IoU of 95 in 100 other such draws of held-out labels would lie."""
    flatters: bool = False
    """The labels lie so close together that the held-out ones are easier than the scan."""

    def summary(self, what: str, slices: int) -> Lines:
        yield from super().summary(what, slices)
        if self.mean_iou_spread:
            yield "With other slices like these, the mean IoU would be {:.1f} to {:.1f}%.".format(*self.mean_iou_spread)
        if self.flatters:
            yield "Most of the scan lies far from your labels, so these flatter. `mummyseg check` gives true scores."
