"""Giving a model random fields that move its borders, but leave each class its volume."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ..core.arrays import downloaded
from ..core.geometry import Box
from ..core.workers import Workers
from ..imaging.filters import trimmed
from ..kernels.decisions import decide
from ..model.model import Model
from ..postprocessing.field import RandomField
from .calibration import Predictions, matching_shifts
from .labels import Labels
from .patches import ScanReader
from .windows import draw_windows

_ANYWHERE = 12
_PROBABILITIES_PER_WINDOW = 2**18


def calibrated_fields(
    workers: Workers, source: ScanReader, labels: Labels, model: Model, strengths: Iterable[float], contrast: float
) -> dict[float, RandomField]:
    """By strength, 0 having none. The model's own volumes are the aim, so this needs no labelled voxel."""
    fields = [RandomField(strength=each, contrast=contrast) for each in sorted(set(strengths) - {0})]
    if not fields:
        return {}
    anywhere, near_labels = draw_windows(labels)
    windows = dict.fromkeys(anywhere[:_ANYWHERE] + near_labels[: len(labels.ids)])
    by_window = workers.gather("smoothing", [partial(_smoothed, source, model, fields, box) for box in windows])
    none = np.zeros(len(model.classes))
    return {
        field.strength: field.replaced(shifts=matching_shifts(Predictions.joined(parts), none).tolist())
        for field, parts in zip(fields, zip(*by_window, strict=True), strict=True)
    }


def _smoothed(source: ScanReader, model: Model, fields: list[RandomField], box: Box) -> list[Predictions]:
    """For each field: the probabilities after it, and the classes before it."""
    halo, count = fields[0].halo, len(model.classes)
    around = box.grown(halo)
    voxels = np.random.default_rng(box.start).permutation(box.size)[: _PROBABILITIES_PER_WINDOW // count]
    with source.view(model.model_copy(update={"field": fields[0]}), box) as volume:
        probabilities, grey = model.predictor.mirrored(volume, around, source.device), volume.read(0, around)
        before = downloaded(decide(trimmed(probabilities, (0, *halo)))[0]).ravel()[voxels].astype(np.int64)
        after = [downloaded(field.smooth(probabilities, grey, model.spacing)) for field in fields]
    return [Predictions(each.reshape(count, -1).T[voxels], before, np.ones(len(voxels), np.float32)) for each in after]
