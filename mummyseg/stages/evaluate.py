"""Scoring the project's labels against the user's."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from ..classes import LabelClass
from ..cluster.runner import Runner
from ..io import store
from ..io.labels import Zero, as_ids, check_id_count, zero_is_class
from ..io.project import Project
from ..io.stack import Pages, Stack
from ..scores import Scores
from .published import open_segmentation

Pairs = Counter[tuple[int, int]]
"""Voxels by true and predicted id."""


class Evaluation(Scores):
    slices: int
    on_training_slices: bool
    """Slices that the model learnt from are left out, unless the labels have no others."""


def evaluate(project: Project, runner: Runner, labels: Stack, zero: Zero | None) -> Evaluation:
    predicted = open_segmentation(project)
    depth = store.Layout.for_slices(labels.shape, predicted.dtype.name).shard[0]
    jobs = [
        partial(_count_pairs, project.segmentation, start, labels.part(start, min(start + depth, labels.shape[0])))
        for start in range(0, labels.shape[0], depth)
    ]
    by_slice = {z: pairs for part in runner.gather("evaluate", jobs) for z, pairs in part.items()}
    unseen = by_slice.keys() - store.training_slices(project.segmentation)
    pairs, totals = Pairs(), Counter[int]()
    for z in unseen or by_slice:
        pairs.update(by_slice[z])
    for (true, _), count in pairs.items():
        totals[true] += count
    check_id_count(labels.path, len(totals))
    if not zero_is_class(labels.path, totals, zero):
        pairs = Pairs({pair: count for pair, count in pairs.items() if pair[0]})
    classes = {true: LabelClass.unnamed(true) for true, _ in pairs}
    classes |= {each.id: each for each in store.read_legend(project.segmentation)}
    ids = sorted(classes)
    confusion = np.array([[pairs[true, guess] for guess in ids] for true in ids])
    scores = Scores.of(confusion, [classes[label] for label in ids])
    return Evaluation(**dict(scores), slices=len(unseen or by_slice), on_training_slices=not unseen)


def _count_pairs(segmentation: Path, start: int, sources: list[Pages]) -> dict[int, Pairs]:
    depth, predicted, by_slice = sum(len(source.pages) for source in sources), None, {}
    images = ((source.path, image) for source in sources for image in source.read())
    for z, (path, image) in enumerate(images, start):
        if not image.any():
            continue
        if predicted is None:
            predicted = store.open_level(segmentation, 0)[start : start + depth]
        codes, counts = np.unique(
            as_ids(image, path, z).astype(np.uint32) << 16 | predicted[z - start], return_counts=True
        )
        check_id_count(path, len(np.unique(codes >> 16)))
        by_slice[z] = Pairs({divmod(int(code), 2**16): int(count) for code, count in zip(codes, counts, strict=True)})
    return by_slice
