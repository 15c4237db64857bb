"""Parts of slices from all over a scan, on which a trained model shows what it will do."""

import numpy as np

from ..core.geometry import Box, Shape, as_shape
from .labels import Labels
from .patches import class_counts

_WINDOW: Shape = (1, 256, 256)
_WINDOWS = 160
_NEAR_LABELS = 8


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
