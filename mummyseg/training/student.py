"""Teaching a small student to copy the classifier, and measuring from what lead its word can be taken."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ..classifiers.base import Classifier, Samples
from ..classifiers.cascade import Cascade
from ..classifiers.perceptron import Perceptron
from ..core.arrays import Array, Floats, Indexes
from ..core.scores import iou
from ..kernels.decisions import decide
from ..model.passes import Shortcut
from ..settings.presets import ShortcutSettings
from .pruning import best_columns, seeing

# From "always" to "never", ever finer towards a lead of 1.
_LEADS = np.append(1 - 2 ** (-np.arange(50) / 3), 2).astype(np.float32)
# Voxels elsewhere in the scan differ a little from those measured.
_SAFETY = 0.9
_LEAST_WEIGHT = 0.05
_GLANCE_SHARE = 0.25
"""Of the tolerance."""
# Past this share of the voxels, a glance before the student costs more than it saves.
_MOST_LOOKED_AT = 0.4


def distillation_voxels(probabilities: Floats, count: int, seed: int) -> tuple[Indexes, Floats]:
    """Voxels to learn from, and how many each stands for. Rare classes and close calls are drawn more often."""
    winners, leads = decide(probabilities.reshape(len(probabilities), -1))
    interest = np.sqrt((1.003 - leads) / (np.bincount(winners) + 50)[winners])
    chances = interest * (count / interest.sum())
    drawn = np.flatnonzero(np.random.default_rng(seed).random(len(interest)) < chances)
    return drawn, (1 / np.minimum(chances[drawn], 1)).astype(np.float32)


def distil(samples: Samples, settings: ShortcutSettings, threads: int) -> Shortcut:
    """The samples' weights say how many voxels each stands for. All count alike in the teaching."""
    lessons = replace(samples, weights=np.ones_like(samples.weights))
    columns = best_columns(lessons, settings.columns)
    if has_glance := 0 < settings.glance < len(columns):
        first = columns[best_columns(seeing(lessons, columns), settings.glance)]
        columns = np.concatenate([first, np.setdiff1d(columns, first)])
    student = settings.student.fit(lessons := seeing(lessons, columns), threads)
    if has_glance:
        student = _after_a_glance(student, lessons, samples.weights, settings)
    never = (float(_LEADS[-1]),) * samples.class_count
    return Shortcut(columns=tuple(columns.tolist()), student=student, leads=never)


def glance_alone(settings: ShortcutSettings, class_count: int) -> ShortcutSettings:
    """For an understudy, which is so quick that a student between it and the glance would not pay."""
    if not 0 < settings.glance < settings.columns:
        return settings
    return settings.replaced(columns=settings.glance, student=_glance(class_count), glance=0)


def _glance(class_count: int) -> Perceptron:
    return Perceptron(layers=(max(10, 2 * class_count),), batches=6000, penalty=0.001)


def _after_a_glance(student: Classifier, lessons: Samples, voxels: Floats, settings: ShortcutSettings) -> Classifier:
    """The glance is too small to learn its samples by heart, so they can also tell when its word is good."""
    glance = _glance(lessons.class_count).fit(few := seeing(lessons, np.arange(settings.glance)))
    agreements = agreement_counts(glance.predict(few.features).T, student.predict(lessons.features).T, voxels)
    trust = Trust.within(agreements, _GLANCE_SHARE * settings.tolerance)
    if trust.passed_on > _MOST_LOOKED_AT:
        return student
    return Cascade(column_count=settings.glance, glance=glance, leads=trust.leads, closer=student)


def agreement_counts(student: Floats, teacher: Floats, voxels: Floats | None = None) -> Array:
    """Voxels by the student's class, the teacher's class, and the highest step that the student's lead reaches."""
    (guesses, leads), (answers, _) = decide(student), decide(teacher)
    shape = len(student), len(student), len(_LEADS)
    steps = np.searchsorted(_LEADS, leads.ravel(), "right") - 1
    cells = np.ravel_multi_index((guesses.ravel(), answers.ravel(), steps), shape)
    return np.bincount(cells, voxels, np.prod(shape)).reshape(shape)


def in_proportion(agreements: Sequence[Indexes], typical: Sequence[Indexes]) -> Indexes:
    """Their sum, with the teacher's classes weighed to about their sizes in the typical ones.

    Where a rare class was sought out, the voxels wrongly given to it would otherwise seem fewer than they are.
    """
    pooled = np.sum(agreements, axis=0)
    sizes = pooled.sum(axis=(0, 2))
    wanted = sum(each.sum(axis=(0, 2)) for each in typical) + _LEAST_WEIGHT * sizes
    # Scaled up, so that rounding loses no single voxel.
    return np.asarray(np.rint(pooled * (1000 * wanted / np.maximum(sizes, 1))[:, None]), np.int64)


class Trust(NamedTuple):
    """From what leads a student's word is taken, and what comes of it. The fields are those of `Shortcut`."""

    leads: tuple[float, ...]
    passed_on: float
    changed: tuple[float, ...]

    @classmethod
    def within(cls, agreements: Array, tolerance: float) -> Self:
        """Lower the leads, the best bargain first, while no class changes by more than the tolerance."""
        taken = agreements[..., ::-1].cumsum(axis=-1)[..., ::-1]
        steps = np.full(len(taken), len(_LEADS) - 1)
        while True:
            decided, changed = _outcome(taken, steps)
            offers = []
            for index, step in enumerate(steps):
                for lower in reversed(range(step)):
                    trial = np.where(np.arange(len(steps)) == index, lower, steps)
                    now_decided, now_changed = _outcome(taken, trial)
                    if now_changed.max() > _SAFETY * tolerance:
                        break
                    if now_decided > decided:
                        price = float((now_changed**2 - changed**2).sum()) / (now_decided - decided)
                        offers.append((price, lower, index))
            if not offers:
                break
            _, lower, index = min(offers)
            steps[index] = lower
        passed_on = round(1 - decided / int(agreements.sum()), 4)
        return cls(tuple(_LEADS[steps].tolist()), passed_on, tuple(changed.round(3).tolist()))


def _outcome(taken: Indexes, steps: Indexes) -> tuple[int, Array]:
    """How many voxels the student decides, and by how much each class then changes."""
    by_student = taken[np.arange(len(steps)), :, steps]
    by_teacher = taken[..., 0].sum(axis=0) - by_student.sum(axis=0)
    return int(by_student.sum()), 100 - iou(by_student + np.diag(by_teacher))
