"""What held-out labels settle: the weights of a committee's members, nearness, and the classes' volumes."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..classifiers.base import Classifier, Samples, thinned
from ..classifiers.committee import Pooled
from ..core.arrays import Array, Floats
from ..core.geometry import Shape, Spacing
from ..core.scores import confusion_matrix, mean_iou
from ..model.passes import Pass
from .calibration import Predictions, held_out_shifts
from .folds import Bands
from .remoteness import nearness_of
from .sampling import balanced
from .stacking import stacked

_MOST_SCORES, _BATCH = 400_000, 32_768
_HEAVIEST_NEARNESS = 3
# What nearness must gain in mean IoU, and as a share of the cross-entropy.
_LEAST_GAIN, _LEAST_SAVING = 0.1, 0.02

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Copies:
    passes: list[Pass]
    """The first has seen all labels, and each other lacks one fold."""
    labelled: Samples
    """With folds for `slices`."""
    held: Samples
    """Those to judge by. They are from whole slices, if there are any."""
    from_strokes: bool
    balance: float
    bands: Bands
    weights: tuple[float, ...] = ()
    """Of a committee's members, once they are weighed."""

    @classmethod
    def of(cls, passes: list[Pass], labelled: Samples, is_whole: Array, bands: Bands, balance: float) -> Self:
        bands = bands.knowing(labelled)
        usable = is_whole if is_whole.any() else np.ones(len(is_whole), bool)
        held = labelled[usable & bands.telling[labelled.slices, labelled.classes]]
        sizes = np.bincount(labelled.classes, labelled.weights * usable, labelled.class_count)
        weights = held.weights * (sizes / np.maximum(held.class_sizes, 1))[held.classes]
        return cls(
            passes, labelled, replace(held, weights=weights.astype(np.float32)), not is_whole.any(), balance, bands
        )

    def with_members_weighed(self) -> Self:
        committees = [each.classifier for each in self.passes if isinstance(each.classifier, Pooled)]
        if not committees or not self._can_judge:
            return self
        held = self._draw()

        def opinion(member: int) -> Floats:
            return _by_fold(held, lambda fold, part: committees[1 + fold].votes[member].scores(_columns(part)))

        scores = np.stack([opinion(member) for member in range(len(committees[0].votes))])
        start = [each.weight for each in committees[0].votes]
        weights, _ = stacked(scores, held.classes, self._weights(held), start)
        if self.from_strokes:  # They are easier than the scan, and must not make the model surer.
            weights = [round(each * min(sum(start) / sum(weights), 1), 4) for each in weights]
        logger.debug("train: the members' weights are %s", weights)
        return replace(
            self._changed("classifier", [each.reweighed(weights) for each in committees]), weights=tuple(weights)
        )

    def weighed_alike(self, other: Classifier) -> Classifier:
        """`other` is from the same learner."""
        return other.reweighed(self.weights) if self.weights and isinstance(other, Pooled) else other

    @property
    def classifier(self) -> Classifier:
        return _classifier(self.passes[0])

    def with_nearness(self, shape: Shape, spacing: Spacing) -> Self:
        """Unchanged, unless the held-out labels show a gain. Strokes would show a false one, since a held-out piece
        always lies near the rest of its stroke."""
        if not self._can_judge:
            return self
        left_out = [[], *([fold] for fold in range(len(self.passes) - 1))]
        places = replace(self.labelled, features=self.labelled.features[:, :0])
        maps, held = [nearness_of(places.without(folds), shape, spacing) for folds in left_out], self._draw()
        looks = self._held_out_scores(held)
        near = _by_fold(held, lambda fold, part: maps[1 + fold].scores_at(np.asarray(part.positions)).T)
        _, before = stacked(looks[None], held.classes, self._weights(held), [1])
        (sharpness, weight), after = stacked(np.stack([looks, near]), held.classes, self._weights(held), [1, 0])
        weight = min(weight / sharpness, _HEAVIEST_NEARNESS)
        plain, helped = (
            mean_iou(confusion_matrix(held.classes, scores.argmax(axis=0), held.class_count, held.weights))
            for scores in (looks, looks + weight * near)
        )
        logger.debug("train: nearness %.2f gives %.2f for %.2f, loss %.3f", weight, helped, plain, after / before)
        if helped < plain + _LEAST_GAIN or after > (1 - _LEAST_SAVING) * before:
            return self
        logger.info("train: nearness to the labels gains %.1f held-out mean IoU in this scan", helped - plain)
        return self._changed("nearness", [each.replaced(weight=round(weight, 3)) for each in maps])

    def calibrated(self, usual: Array) -> Self:
        """`usual` are the shifts for want of held-out evidence."""
        from scipy.special import softmax

        shifts, held = usual, self.held
        if self._can_judge and not self.from_strokes:
            scores = _by_fold(held, lambda _, part: _scores(self.passes[0], part)), self._held_out_scores(held)
            seen, unseen = (Predictions(softmax(each, axis=0).T, held.classes, held.weights) for each in scores)
            shifts = held_out_shifts(seen, unseen, usual)
        return self._changed("classifier", [_classifier(each).shifted(shifts) for each in self.passes])

    @property
    def _can_judge(self) -> bool:
        return bool(np.count_nonzero(self.held.class_sizes) > 1)

    def _draw(self) -> Samples:
        return thinned(self.held, self._weights(self.held), _MOST_SCORES // self.held.class_count)

    def _weights(self, samples: Samples) -> Array:
        return balanced(samples, self.balance).weights

    def _held_out_scores(self, held: Samples) -> Floats:
        return _by_fold(held, lambda fold, part: _scores(self.passes[1 + fold], part))

    def _changed(self, field: str, values: Sequence[object]) -> Self:
        passes = [each.model_copy(update={field: value}) for each, value in zip(self.passes, values, strict=True)]
        return replace(self, passes=passes)


def _by_fold(samples: Samples, scores_of: Callable[[int, Samples], Floats]) -> Floats:
    """(class, voxel)"""
    scores = np.empty((samples.class_count, len(samples.classes)), np.float32)
    for fold in np.unique(samples.slices):
        for voxels in np.array_split(every := np.flatnonzero(samples.slices == fold), len(every) // _BATCH + 1):
            scores[:, voxels] = scores_of(fold, samples[voxels])
    return scores


def _scores(trained: Pass, samples: Samples) -> Floats:
    near = trained.nearness.scores_at(np.asarray(samples.positions)).T if trained.nearness else 0
    return np.asarray(_classifier(trained).scores(_columns(samples)) + near)


def _columns(samples: Samples) -> Floats:
    return np.ascontiguousarray(samples.features.T)


def _classifier(trained: Pass) -> Classifier:
    assert trained.classifier
    return trained.classifier
