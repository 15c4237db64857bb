"""What each material looks like inside. Lengths are in voxels, so textures keep their size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .anatomy import Anatomy
from .classes import BONE, FEATHERS, JAR, MORTAR, PADDING, TISSUE, WRAPPINGS
from .fields import Field, Grain, bump


@dataclass(frozen=True)
class Voxels:
    """The voxels of one material, as flat arrays of coordinates."""

    z: Field
    y: Field
    x: Field
    depth: Field  # below the bundle's surface
    around: Field  # along the bundle's circumference
    grain: Grain

    def blobs(self, size: float) -> Field:
        return self.grain.sample(self.z / size, self.y / size, self.x / size)


def ceramic(at: Voxels) -> Field:
    grit = np.clip(at.blobs(3.5) - 1.6, 0, 0.6)
    # Burnt-out chaff leaves pores that lie along the wall.
    pores = np.clip(at.grain.sample(at.z / 8, at.depth / 2.5, at.around / 9) - 1.6, 0, 0.5)
    texture: Field = grit - 1.6 * pores + 0.05 * at.blobs(2)
    return texture


def mortar(at: Voxels) -> Field:
    bubbles: Field = np.clip(at.blobs(8) - 1.5, 0, 0.3)
    return 0.16 * at.blobs(2) - 3.5 * bubbles


def woven_linen(at: Voxels) -> Field:
    slack = at.blobs(22)
    layer = (at.depth + 0.9 * slack) / 4.6
    # Each turn of the bandage lies at its own slant, so threads do not line up between layers.
    slant = 0.3 * np.sin(2.4 * np.round(layer))
    warp, weft = np.cos(1.15 * (at.around + slant * at.z)), np.cos(1.15 * (at.z - slant * at.around) + slack)
    cloth = bump(layer - np.round(layer), 0.3)
    texture: Field = cloth * (1 + 0.4 * (warp + weft) + 0.15 * at.blobs(6))
    return texture


def loose_fibres(at: Voxels) -> Field:
    # Two random surfaces cross in a curve, which makes a tangle without a direction.
    return bump(np.hypot(at.blobs(3), at.blobs(3)), 0.9)


def feathers(at: Voxels) -> Field:
    across, depth = at.around + 0.15 * at.z, at.depth + 1.5 * at.blobs(26)
    # Hollow shafts run from head to tail, with barbs slanting away between them.
    row = np.round(depth / 8)
    from_shaft = (across + 7 * row) % 17 - 8.5
    height = depth - 8 * row
    shaft = bump(np.hypot(from_shaft, height) - 1.9, 0.8)
    vane = bump(height - 0.3 * from_shaft, 1.0) * (np.abs(from_shaft) > 2)
    barbs: Field = 0.45 + 0.3 * np.cos(1.3 * (at.z - np.abs(from_shaft)))
    down = at.grain.sample(at.z / 25, depth / 2, across / 3)
    return shaft + vane * barbs + 0.12 * down


def dried_tissue(at: Voxels) -> Field:
    cracks = bump(at.grain.sample(at.z / 34, at.y / 15, at.x / 15) + 0.1 * at.blobs(4), 0.2)
    return 0.12 * at.blobs(8) + 0.07 * at.blobs(2) - cracks


def cortical_bone(at: Voxels) -> Field:
    return at.grain.sample(at.z / 12, at.y / 3, at.x / 3)


# Texture, mean and spread of the attenuation; air is 0.
MATERIALS: dict[int, tuple[Callable[[Voxels], Field], float, float]] = {
    JAR: (ceramic, 0.66, 0.10),
    MORTAR: (mortar, 0.50, 0.10),
    WRAPPINGS: (woven_linen, 0.19, 0.115),
    PADDING: (loose_fibres, 0.19, 0.115),
    FEATHERS: (feathers, 0.31, 0.125),
    TISSUE: (dried_tissue, 0.31, 0.105),
    BONE: (cortical_bone, 0.92, 0.04),
}


def attenuation_of(rng: np.random.Generator, anatomy: Anatomy) -> Field:
    grain = Grain(rng)
    attenuation = np.zeros(anatomy.labels.shape, np.float32)
    for label, (texture_of, mean, spread) in MATERIALS.items():
        where = anatomy.labels == label
        z, y, x = (axis.astype(np.float32) for axis in np.nonzero(where))
        # One radius for the whole material, or the pattern would shear more and more with the angle.
        radius = float(np.hypot(y.std(), x.std()))
        texture = texture_of(Voxels(z, y, x, anatomy.depth[where], radius * anatomy.angle[where], grain))
        attenuation[where] = mean + spread * (texture - texture.mean()) / texture.std()
    return attenuation
