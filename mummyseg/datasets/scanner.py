"""What a synchrotron scan and its reconstruction add to the true attenuation."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .fields import Field

BLUR_SIGMA = 0.65
FRINGE_SIGMA, FRINGE_STRENGTH = 1.4, 0.45
CUPPING = 0.08
RING_STRENGTH = 0.011
NOISE = 0.018
# Air sits well above zero so that dark fringes and noise are not clipped.
AIR_GREY, GREY_PER_ATTENUATION = 12_000, 36_000


def _axis_distance(image: Field) -> Field:
    """Each pixel's distance in voxels from the rotation axis, which runs along z through the centre."""
    y, x = (np.arange(size, dtype=np.float32) - (size - 1) / 2 for size in image.shape[1:])
    distance: Field = np.hypot(y[:, None], x)
    return distance


def apply_optics(attenuation: Field) -> Field:
    """Partial-volume blur, phase-contrast fringes and beam-hardening cupping."""
    image: Field = ndimage.gaussian_filter(attenuation, BLUR_SIGMA, truncate=3)
    image += FRINGE_STRENGTH * (image - ndimage.gaussian_filter(image, FRINGE_SIGMA, truncate=3))
    distance = _axis_distance(image)
    image *= 1 - CUPPING * (1 - np.square(distance / distance.max()))
    return image


def apply_detector(rng: np.random.Generator, image: Field) -> NDArray[np.uint16]:
    """Ring artefacts, noise and 16-bit grey levels."""
    ring = np.rint(2 * _axis_distance(image)).astype(np.intp)
    # A faulty detector pixel draws a ring; the heavy tail makes a few of them stand out.
    gain_error = rng.laplace(size=(len(image), ring.max() + 1)).astype(np.float32) ** 3
    gain_error = ndimage.gaussian_filter(gain_error, (2, 1))
    noisy = image + (RING_STRENGTH / gain_error.std() * gain_error)[:, ring]
    noisy += NOISE * rng.standard_normal(image.shape, np.float32)
    grey: NDArray[np.uint16] = np.clip(AIR_GREY + GREY_PER_ATTENUATION * noisy, 0, 65_535).astype(np.uint16)
    return grey
