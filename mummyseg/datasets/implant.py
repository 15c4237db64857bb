"""A generated micro-CT of a metal screw in spongy bone, with the streaks that metal causes."""

import numpy as np
from scipy import ndimage
from skimage.transform import iradon, radon

from ..core.arrays import Array

OTHER, BONE, IMPLANT = 1, 2, 3

# Attenuation across the field of view, for the soft and the hard half of the beam.
_ATTENUATION = {OTHER: (0.9, 0.6), BONE: (3.6, 1.9), IMPLANT: (50.0, 18.0)}
_PHOTONS = 5000
_PROJECTIONS = 150
_GREY_OF_AIR, _GREY_PER_ATTENUATION = 8000, 2000


def generate_implant(shape: tuple[int, int] = (64, 128), seed: int = 0) -> tuple[Array, Array]:
    """A scan of (slices, side) and its generated labels. Each seed has another screw and another share of bone."""
    rng = np.random.default_rng(seed)
    labels = _anatomy(rng, *shape)
    return np.array([_scanned(rng, image) for image in labels]), labels


def _anatomy(rng: np.random.Generator, depth: int, side: int) -> Array:
    z, y, x = (np.indices((depth, side, side)) - np.array([depth, side, side])[:, None, None, None] / 2) / side
    field = ndimage.gaussian_filter(rng.standard_normal(z.shape), 2.5)
    plates = np.abs(field) < np.quantile(np.abs(field), rng.uniform(0.25, 0.4))
    labels = np.where(plates & (np.hypot(y, x) < 0.45), BONE, OTHER).astype(np.uint8)
    # Two screws, since the worst streaks run between pieces of metal.
    for centre in np.array([[-0.17, 0], [0.17, 0]]) + rng.uniform(-0.04, 0.04, (2, 2)):
        across = [each - middle - z * rng.uniform(-0.1, 0.1) for each, middle in zip((y, x), centre, strict=True)]
        thread = 0.02 * np.sin(np.arctan2(*across) + z * side / 2.5)
        labels[np.hypot(*across) < rng.uniform(0.07, 0.09) + thread] = IMPLANT
    return labels


def _scanned(rng: np.random.Generator, labels: Array) -> Array:
    """Metal stops the soft half of the beam and most photons, and back-projection knows of neither."""
    side, angles = len(labels), np.linspace(0, 180, _PROJECTIONS, endpoint=False)
    in_view = np.hypot(*(np.indices(labels.shape) - side // 2)) < 0.47 * side
    lengths = np.stack([radon(((labels == label) & in_view) / side, angles) for label in _ATTENUATION], axis=-1)
    passed = np.exp(-lengths @ np.array(list(_ATTENUATION.values()))).mean(axis=-1)
    counted = np.maximum(rng.poisson(_PHOTONS * passed), 1)
    image = side * iradon(-np.log(counted / _PHOTONS), angles)
    return np.asarray(np.clip(_GREY_OF_AIR + _GREY_PER_ATTENUATION * image, 0, 65_535), np.uint16)
