"""How much memory a model needs to label a box, beyond what it reads and what it gives."""

from ..core.geometry import Box, Shape
from ..features.bank import FeatureBank
from .model import Model

_FLOAT = 4
_TENSORFLOW = 600 * 2**20
# Copies of a region's probabilities that are alive at once, without and with the random field.
_COPIES, _COPIES_WHEN_SMOOTHED = 3, 6


def working_bytes(model: Model, box: Box, shape: Shape | None = None) -> int:
    region = next(box.split_evenly(model.region_shape()))
    if model.field:
        region = region.grown(model.field.halo)
    if model.network:
        probabilities = _FLOAT * region.size * len(model.classes) * _COPIES_WHEN_SMOOTHED
        return _TENSORFLOW + probabilities + model.network.working_bytes(region, shape or box.stop)
    tile = next(region.split_evenly(model.tile_shape()))
    last, classes = model.passes[-1], len(model.classes)
    features = FeatureBank(last.features, model.spacing).bytes_for(tile)
    probabilities = region.size * classes * (_COPIES_WHEN_SMOOTHED if model.field else _COPIES)
    if last.context:
        features += classes * FeatureBank(last.context, model.spacing).bytes_for(tile)
        probabilities += 2 * classes * last.context_box(region, model.spacing).size
    return features + _FLOAT * probabilities
