"""A generated CT of the NEMA IEC body phantom: six spheres and a lung insert in a tank of water."""

import numpy as np
from scipy import ndimage

from ..core.arrays import Array
from ..core.geometry import Spacing

DIAMETERS_MM = (10, 13, 17, 22, 28, 37)
_RING_MM, _LUNG_MM, _WALL_MM = 57.2, 25, 3
_AIR, _LUNG, _PLASTIC, _CONTRAST = -1000, -700, 120, 400
_FIELD_MM = (120, 270, 340)
_BLUR_MM, _NOISE = 0.5, 40


def generate_nema(sides_mm: Spacing = (2, 1, 1), seed: int = 0) -> tuple[Array, Array]:
    """The scan in Hounsfield units, and the spheres' numbers from 1 for the smallest."""
    rng, shape = np.random.default_rng(seed), np.divide(_FIELD_MM, sides_mm).astype(int)
    z, y, x = np.ix_(*((np.arange(count) - count / 2) * side for count, side in zip(shape, sides_mm, strict=True)))
    into_tank = np.where(y < 35, 150 - np.hypot(y - 35, x), 80 - np.hypot(y - 35, np.maximum(np.abs(x) - 70, 0)))
    image = np.select([np.hypot(y, x) < _LUNG_MM, into_tank > _WALL_MM, into_tank > 0], [_LUNG, 0, _PLASTIC], _AIR)
    scan, spheres = np.broadcast_to(image, shape).astype(np.float32), np.zeros(shape, np.uint8)
    turn, height = rng.uniform(0, 2 * np.pi), rng.uniform(-5, 5)
    for number, diameter in enumerate(DIAMETERS_MM, 1):
        angle = turn + number * np.pi / 3
        across = (y - _RING_MM * np.sin(angle)) ** 2 + (x - _RING_MM * np.cos(angle)) ** 2
        spheres[(z - height) ** 2 + across < diameter**2 / 4] = number
        # The share of each slice's thickness that the sphere fills.
        reach = np.sqrt(np.maximum(diameter**2 / 4 - across, 0))
        top, bottom = (np.clip(z - height + side * sides_mm[0] / 2, -reach, reach) for side in (1, -1))
        scan += _CONTRAST * (top - bottom) / sides_mm[0]
    scan = ndimage.gaussian_filter(scan, _BLUR_MM / np.array(sides_mm))
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), (0, 0.6, 0.6))
    return np.rint(scan + _NOISE / noise.std() * noise).astype(np.int16), spheres
