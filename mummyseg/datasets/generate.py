"""Anatomy, then materials, then the scanner."""

import numpy as np
from numpy.typing import NDArray

from .anatomy import build_anatomy
from .classes import TEXTURE_ONLY_PAIRS
from .fields import Field, Labels
from .materials import attenuation_of
from .scanner import apply_detector, apply_optics

MIN_SIDE = 16


def generate_mummy(
    shape: tuple[int, int, int] = (128, 224, 224), seed: int = 0
) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """Return a scan and its generated labels (keys of `CLASSES`), both with axes z, y, x.

    The anatomy scales with `shape` and is recognisable from about (32, 64, 64) up.
    """
    if len(shape) != 3 or min(shape) < MIN_SIDE:
        raise ValueError(f"shape must be three sizes (z, y, x) of at least {MIN_SIDE}, got {shape}")
    rng = np.random.default_rng(seed)
    anatomy = build_anatomy(rng, shape)
    image = apply_optics(attenuation_of(rng, anatomy))
    for pair in TEXTURE_ONLY_PAIRS:
        _match_greys(image, anatomy.labels, pair)
    return apply_detector(rng, image), anatomy.labels


def _match_greys(image: Field, labels: Labels, pair: tuple[int, int]) -> None:
    """Give both classes one mean and spread again: the optics damp each texture by a different amount."""
    masks = [labels == label for label in pair]
    greys = [image[mask] for mask in masks]
    mean, spread = np.mean([(grey.mean(), grey.std()) for grey in greys], axis=0)
    for mask, grey in zip(masks, greys, strict=True):
        image[mask] = mean + spread * (grey - grey.mean()) / grey.std()
