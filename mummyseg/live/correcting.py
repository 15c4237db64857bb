"""Following new strokes at once: a tiny network learns what to add to the settled model's scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..classifiers.base import Classifier, Samples
from ..classifiers.perceptron import Perceptron
from ..core.arrays import Array, Indexes
from ..core.planes import axis_and_index
from ..project.painted import Painted
from ..training.patches import positions_in
from .settling import Settled

_LEARNER = Perceptron(layers=(16,), batches=150, batch_size=192, learning_rate=0.03, penalty=0.03)
_MOST_NEW, _MOST_CORRECTED, _MOST_PLANES = 1500, 3000, 3
# Of the new voxels, the earlier labels and the scan. With less for the scan, one stroke moves borders everywhere.
_SHARES = 0.08, 0.17, 0.75


@dataclass(frozen=True)
class News:
    """The voxels that were painted between two states."""

    positions: Indexes
    ids: Array
    axes: Indexes
    planes: int
    """On so many slices."""
    has_erased: bool

    @classmethod
    def between(cls, old: Painted, new: Painted) -> Self:
        parts, planes = [(np.empty((0, 3), np.int64), np.empty(0, np.uint16), np.empty(0, np.int64))], set()
        has_erased = bool(old.by_key.keys() - new.by_key.keys())
        for key, patch in new.by_key.items():
            if patch != (earlier := old.by_key.get(key)):
                ids, before = patch.ids().ravel(), earlier.ids().ravel() if earlier else 0
                changed = np.flatnonzero(ids != before)
                voxels, has_erased = changed[ids[changed] > 0], has_erased or not ids[changed].all()
                parts.append(
                    (positions_in(patch.box, voxels), ids[voxels], np.full(len(voxels), axis_and_index(patch.plane)[0]))
                )
                planes.add(patch.plane)
        positions, ids, axes = map(np.concatenate, zip(*parts, strict=True))
        return cls(positions, ids, axes, len(planes), has_erased)

    def outweighs(self, learnt: Painted) -> bool:
        return self.planes > _MOST_PLANES or len(self.ids) > max(_MOST_CORRECTED, sum(learnt.counts.values()) // 2)


def correction(settled: Settled, news: News) -> Classifier | None:
    """For the settled model's `columns`. Its classes must include the new voxels'."""
    if not len(news.ids):
        return None
    drawn, features = np.random.default_rng(0).permutation(len(news.ids))[:_MOST_NEW], settled.features
    rows = features.rows_at(news.positions[drawn] >> features.level, news.axes[drawn])
    certain = np.eye(len(settled.ids), dtype=np.float32)
    new = Samples.taught(rows[:, settled.columns], certain[np.searchsorted(settled.ids, news.ids[drawn])])
    earlier, shape = settled.labelled, settled.painted.shape
    old, fresh = (
        np.ravel_multi_index(tuple(np.transpose(each)), shape)
        for each in (np.asarray(earlier.positions), news.positions)
    )
    earlier = earlier[np.isin(old, fresh, invert=True)]
    parts = (
        replace(new, offsets=settled.scores(np.ascontiguousarray(rows.T)).T),
        replace(earlier, shares=certain[earlier.classes]),
        settled.in_scan,
    )
    weighed = [
        replace(part, weights=part.weights * share / max(len(part.weights), 1))
        for part, share in zip(parts, _SHARES, strict=True)
    ]
    return _LEARNER.fitted_as_given(Samples.joined(weighed))
