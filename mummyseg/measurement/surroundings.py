"""Which class surrounds a specimen. As a mesh it would be a brick that hides the others."""

import numpy as np

from ..core.arrays import Array

_SHARE_OF_FACES = 0.25


def surrounding_class(labels: Array, grey: Array) -> int | None:
    """The id, if any, from a whole scan's (z, y, x) arrays.

    It is the background, 0, if that holds most of the border. Or else it is the darkest class if that lies along the
    border, as air does, or another that holds most of the border, as resin does.
    """
    outer = sum(
        np.isin(index, (0, side - 1)) for index, side in zip(np.indices(labels.shape), labels.shape, strict=True)
    )
    faces, edges = labels[np.greater(outer, 0)], labels[np.greater(outer, 1)]
    if np.mean(faces == 0) > 0.5:
        return 0
    ids = np.unique(labels)
    darkest = ids[np.argmin([np.median(grey[labels == label]) for label in ids])]
    # A specimen that fills a round field of view leaves only the edges to the air.
    if np.mean(faces == darkest) > _SHARE_OF_FACES or np.mean(edges == darkest) > 0.5:
        return int(darkest)
    return next((int(label) for label in ids if np.mean(faces == label) > 0.5), None)
