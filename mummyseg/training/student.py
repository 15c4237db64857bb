"""Teaching a small student to copy the classifier, and measuring from what lead its word can be taken."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..classifiers.base import Classifier, Learner, Samples
from ..classifiers.perceptron import Perceptron
from ..core.arrays import Array, Floats, Indexes
from ..core.scores import iou
from ..kernels.decisions import decide
from ..model.passes import Shortcut
from ..settings.presets import ShortcutSettings

# From "always" to "never", ever finer towards a lead of 1.
_LEADS = np.append(1 - 2 ** (-np.arange(50) / 3), 2).astype(np.float32)
# Voxels elsewhere in the scan differ a little from those measured.
_SAFETY = 0.9
_LEAST_WEIGHT = 0.05
_SCOUT = Perceptron(layers=(32, 16), batches=800, penalty=0.003)


def distillation_voxels(probabilities: Floats, count: int, seed: int) -> Indexes:
    """Voxels to learn from. Rare classes and close calls are drawn more often."""
    winners, leads = decide(probabilities.reshape(len(probabilities), -1))
    interest = np.sqrt((1.003 - leads) / (np.bincount(winners) + 50)[winners])
    drawn = np.random.default_rng(seed).random(len(interest)) < interest * (count / interest.sum())
    return np.flatnonzero(drawn)


def distil(samples: Samples, settings: ShortcutSettings, threads: int) -> Shortcut:
    """First drop the columns that a quickly taught scout leans on least, a third at a time."""
    columns = np.arange(samples.features.shape[1])

    def taught(learner: Learner) -> Classifier:
        return learner.fit(replace(samples, features=samples.features[:, columns]), threads)

    while len(columns) > settings.columns:
        kept = max(settings.columns, len(columns) * 2 // 3)
        columns = np.sort(columns[np.argsort(-taught(_SCOUT).importances(len(columns)), kind="stable")[:kept]])
    never = (float(_LEADS[-1]),) * samples.class_count
    return Shortcut(columns=tuple(columns.tolist()), student=taught(settings.student), leads=never)


def agreement_counts(student: Floats, teacher: Floats) -> Indexes:
    """Voxels by the student's class, the teacher's class, and the highest step that the student's lead reaches."""
    (guesses, leads), (answers, _) = decide(student), decide(teacher)
    shape = len(student), len(student), len(_LEADS)
    steps = np.searchsorted(_LEADS, leads.ravel(), "right") - 1
    cells = np.ravel_multi_index((guesses.ravel(), answers.ravel(), steps), shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def in_proportion(agreements: Sequence[Indexes], typical: Sequence[Indexes]) -> Indexes:
    """Their sum, with the teacher's classes weighed to about their sizes in the typical ones.

    Where a rare class was sought out, the voxels wrongly given to it would otherwise seem fewer than they are.
    """
    pooled = np.sum(agreements, axis=0)
    sizes = pooled.sum(axis=(0, 2))
    wanted = sum(each.sum(axis=(0, 2)) for each in typical) + _LEAST_WEIGHT * sizes
    # Scaled up, so that rounding loses no single voxel.
    return np.asarray(np.rint(pooled * (1000 * wanted / np.maximum(sizes, 1))[:, None]), np.int64)


def calibrated(shortcut: Shortcut, agreements: Indexes, tolerance: float) -> Shortcut:
    """Lower the leads, the best bargain first, while no class changes by more than the tolerance."""
    taken = agreements[..., ::-1].cumsum(axis=-1)[..., ::-1]
    steps = np.full(len(taken), len(_LEADS) - 1)
    while True:
        decided, changed = _outcome(taken, steps)
        offers = []
        for index, step in enumerate(steps):
            for lower in range(step):
                trial = np.where(np.arange(len(steps)) == index, lower, steps)
                now_decided, now_changed = _outcome(taken, trial)
                if now_decided > decided and now_changed.max() <= _SAFETY * tolerance:
                    price = float((now_changed**2 - changed**2).sum()) / (now_decided - decided)
                    offers.append((price, lower, index))
        if not offers:
            break
        _, lower, index = min(offers)
        steps[index] = lower
    return shortcut.model_copy(
        update={
            "leads": tuple(_LEADS[steps].tolist()),
            "passed_on": round(1 - decided / int(agreements.sum()), 4),
            "changed": tuple(changed.round(3).tolist()),
        }
    )


def _outcome(taken: Indexes, steps: Indexes) -> tuple[int, Array]:
    """How many voxels the student decides, and by how much each class then changes."""
    by_student = taken[np.arange(len(steps)), :, steps]
    by_teacher = taken[..., 0].sum(axis=0) - by_student.sum(axis=0)
    return int(by_student.sum()), 100 - iou(by_student + np.diag(by_teacher))
