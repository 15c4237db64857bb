"""Parts of slices from all over a scan, on which a trained model shows what it will do."""

from functools import partial

import numpy as np

from ..core.arrays import Floats, Indexes, downloaded
from ..core.geometry import Box, Shape, as_shape
from ..core.workers import Workers
from ..model.model import Model
from .labels import Labels
from .patches import ScanReader, class_counts, positions_in

_WINDOW: Shape = (1, 256, 256)
_WINDOWS = 160
_NEAR_LABELS = 8
_SURVEYED, _DRAWN = 40, 2000


def draw_windows(labels: Labels) -> tuple[list[Box], list[Box]]:
    """Most lie anywhere; a quarter lie near each class's labels in turn, so that rare classes are met."""
    rng, counts = np.random.default_rng(0), class_counts(labels.patches, labels.ids)
    size = np.minimum(_WINDOW, labels.shape)
    windows = []
    for index in range(_WINDOWS):
        centre = rng.integers(labels.shape)
        if index % 4 == 0:
            wanted = index // 4 % len(labels.ids)
            patch = labels.patches[rng.choice(len(counts), p=counts[:, wanted] / counts[:, wanted].sum())]
            centre = rng.choice(np.argwhere(patch.classes(labels.ids) == wanted)) + patch.box.start
            centre[0] += rng.integers(-_NEAR_LABELS, _NEAR_LABELS + 1)
        start = np.clip(centre - size // 2, 0, labels.shape - size)
        windows.append(Box(as_shape(start), as_shape(start + size)))
    return [box for index, box in enumerate(windows) if index % 4], windows[::4]


def survey_scan(
    workers: Workers, source: ScanReader, model: Model, shape: Shape, window: Shape = _WINDOW, drawn: int = _DRAWN
) -> tuple[Floats, Indexes]:
    """The feature rows and the positions of voxels from all over the scan, so many being `drawn` from each window."""
    rng, tiles = np.random.default_rng(0), list(Box.of(shape).planes(0, 1).split_evenly(window))
    heights = ((np.arange(_SURVEYED) + rng.random(_SURVEYED)) * shape[0] / _SURVEYED).astype(int).tolist()
    places = np.resize(rng.permutation(len(tiles)), _SURVEYED)
    boxes = [tiles[at].planes(z, z + 1) for at, z in zip(places, heights, strict=True)]
    rows, positions = zip(
        *workers.gather("scan", [partial(_surveyed, source, model, box, drawn) for box in boxes]), strict=True
    )
    return np.concatenate(rows), np.concatenate(positions)


def _surveyed(source: ScanReader, model: Model, box: Box, drawn: int) -> tuple[Floats, Indexes]:
    voxels = np.random.default_rng(box.start).integers(box.size, size=drawn)
    with source.features(model, box) as features:
        return np.ascontiguousarray(downloaded(features.at(voxels)).T), positions_in(box, voxels)
