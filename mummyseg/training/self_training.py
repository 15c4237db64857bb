"""Filling in what strokes leave out with a first model's guesses: the voxels beside them, and the rest of the scan.

Strokes on errors show only one side of a border. Without a counterweight, the border would swing too far.
"""

from dataclasses import replace

import numpy as np

from ..classifiers.base import Classifier, Samples
from ..core.arrays import Floats
from .labels import LEFT_OUT, Labels, Patch

_RIM = 2.5
# The brush stopped short of a voxel on its rim, which speaks against the stroke's class there, by this log probability.
_RIM_DOUBT = 1.5
_GUESS_WEIGHT = 0.5


def rims_of(labels: Labels) -> Labels:
    """The unlabelled voxels beside the strokes, within their slices, each with the id of the nearest stroke."""
    from scipy import ndimage

    patches = []
    for patch in labels.patches:
        distances, nearest = ndimage.distance_transform_edt(patch.classes(labels.ids) < 0, return_indices=True)
        ids = np.where((distances > 0) & (distances < _RIM), patch.ids()[*nearest], np.int32(LEFT_OUT))
        patches.append(Patch.of(patch.plane, patch.box, ids))
    return replace(labels, patches=[each for each in patches if each.counts])


def with_guesses(strokes: Samples, rims: Samples | None, in_scan: Floats, teacher: Classifier) -> Samples:
    """The weighed `strokes`, with up to as many again from their `rims`, and from the feature rows `in_scan`."""
    rng, count, parts = np.random.default_rng(0), len(strokes.classes), []
    if rims:
        rims = rims[rng.permutation(len(rims.classes))[:count]]
        odds = teacher.predict(rims.features)
        odds[np.arange(len(odds)), rims.classes] *= np.exp(-_RIM_DOUBT)
        parts.append((rims.features, odds))
    rows = in_scan[rng.permutation(len(in_scan))[:count]]
    features, odds = map(np.concatenate, zip(*parts, (rows, teacher.predict(rows)), strict=True))
    guesses = Samples.taught(features, odds)
    return Samples.joined([strokes, replace(guesses, weights=guesses.weights * _GUESS_WEIGHT * strokes.weights.mean())])
