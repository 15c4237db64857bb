"""A generated, dried human body as a medical CT sees it, in Hounsfield units."""

import numpy as np
from scipy import ndimage

from ..core.arrays import Array
from .fields import Grain, smooth_field

FIELD_MM, LENGTH_MM, AIR = 520.0, 1750.0, -1000.0
_SKIN_MM = 4

# Along the body from the soles, in millimetres: the height, the centre's x and y, and the half width and half depth.
_LEG = [(60, 52, -10, 0, 0), (75, 52, -10, 32, 85), (125, 50, 35, 26, 34), (400, 55, 35, 42, 45)]
_LEG += [(520, 58, 30, 38, 42), (800, 72, 25, 60, 62), (900, 72, 22, 64, 66), (930, 72, 22, 0, 0)]
_ARM = [(770, 150, -5, 0, 0), (800, 152, -5, 14, 30), (1100, 168, 20, 24, 27), (1390, 158, 25, 33, 36)]
_ARM += [(1430, 140, 25, 0, 0)]
_TRUNK = [(850, 0, 20, 0, 0), (880, 0, 18, 135, 75), (980, 0, 18, 140, 78), (1090, 0, 30, 112, 62)]
_TRUNK += [(1280, 0, 8, 135, 88), (1400, 0, 22, 150, 66), (1440, 0, 30, 45, 45), (1500, 0, 25, 40, 44)]
_TRUNK += [(1540, 0, 5, 62, 80), (1630, 0, 5, 72, 90), (1680, 0, 5, 45, 60), (1695, 0, 5, 0, 0)]
_CHEST = [(1130, 0, 15, 0, 0), (1190, 0, 10, 85, 45), (1280, 0, 0, 110, 58), (1360, 0, 10, 85, 42), (1390, 0, 15, 0, 0)]
_BRAIN = [(1560, 0, 10, 0, 0), (1590, 0, 8, 52, 68), (1630, 0, 5, 58, 76), (1672, 0, 5, 32, 45), (1680, 0, 5, 0, 0)]
_SPINE = [(900, 0, 60, 0, 0), (930, 0, 60, 22, 18), (1280, 0, 72, 16, 14), (1540, 0, 35, 11, 10), (1560, 0, 35, 0, 0)]


def generate_body(shape: tuple[int, int], seed: int, skin: float) -> tuple[Array, Array]:
    """For (slices, side): the densities, and where the body is. The chest and the skull are empty."""
    rng, (depth, side) = np.random.default_rng(seed), shape
    grain, build = Grain(rng), rng.uniform(0.9, 1.05)
    flesh = skin - rng.uniform(0, 150)
    sway = 5 * smooth_field(rng, (2, depth, side), (2, 40, 9))
    across = np.linspace(-FIELD_MM / 2, FIELD_MM / 2, side, dtype=np.float32)
    densities, inside = np.full((depth, side, side), AIR, np.int16), np.zeros((depth, side, side), bool)
    mottle = grain.sample(*np.indices((64, 64, 64), np.float32).reshape(3, -1) / 4).reshape(64, 64, 64)
    for z, height in enumerate(np.linspace(0, LENGTH_MM, depth)):
        y, x = (across[:, None] + sway[0, z]) / build, np.abs(across + sway[1, z][:, None]) / build
        leg, arm, trunk, chest, brain, spine = (
            _depth_in(part, height, y, x) for part in (_LEG, _ARM, _TRUNK, _CHEST, _BRAIN, _SPINE)
        )
        under_skin = np.maximum.reduce([leg, arm, trunk])
        image = flesh + 50 * ndimage.zoom(mottle[int(height / 8) % 64], side / 64, order=1)
        image[under_skin < _SKIN_MM] = skin
        image[(chest > -7) & (np.sin(height / 4.5 + y / 25) > 0.2)] = 600
        image[(brain > -7) | (spine > 0)] = 900 if height > 1560 else 500
        for limb, radius in ((leg, 14), (arm, 9)):
            from_axis = limb.max() - limb
            image[(limb > _SKIN_MM) & (from_axis < radius)] = 1200
            image[(limb > _SKIN_MM) & (from_axis < radius / 2)] = -400
        inside[z] = (under_skin > 0) & (np.maximum(chest, brain) <= 0) | (spine > 0)
        densities[z] = np.where(inside[z], image, AIR)
    return densities, inside


def _depth_in(part: list[tuple[int, int, int, int, int]], height: float, y: Array, x: Array) -> Array:
    """About how many millimetres each pixel lies within the part's ellipse."""
    heights, *columns = zip(*part, strict=True)
    centre_x, centre_y, width, depth = (float(np.interp(height, heights, column)) for column in columns)
    if min(width, depth) < 2:
        return np.full(x.shape, -FIELD_MM, np.float32)
    return np.asarray((1 - np.hypot((x - centre_x) / width, (y - centre_y) / depth)) * min(width, depth))
