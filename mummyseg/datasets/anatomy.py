"""Where each material lies. Lengths are fractions of the half-width, so they scale with the volume."""

from dataclasses import dataclass

import numpy as np

from .classes import AIR, FEATHERS, JAR, MORTAR, PADDING, TISSUE, WRAPPINGS
from .fields import Field, Labels, Shape, smooth_field, unit_axes
from .skeleton import add_skeleton


@dataclass(frozen=True)
class Anatomy:
    labels: Labels
    # Warped polar coordinates about the bundle's axis: cloth and feathers follow them.
    depth: Field  # voxels below the bundle's surface
    angle: Field  # radians


def build_anatomy(rng: np.random.Generator, shape: Shape) -> Anatomy:
    def wobble(amount: float, knots: int) -> Field:
        return amount * smooth_field(rng, shape, (max(3, knots * 2 // 3), knots, knots))

    def profile(*radii: float) -> Field:
        """A smooth radius along z through evenly spaced values."""
        curve = np.polyfit(np.linspace(-1, 1, len(radii)), radii, len(radii) - 1)
        return np.polyval(curve, z).astype(np.float32)

    z, y, x = unit_axes(shape)
    turn = rng.uniform(0, 2 * np.pi)
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    y, x = cos * y + sin * x + wobble(0.025, 4), cos * x - sin * y + wobble(0.025, 4)
    lumps, roughness = wobble(1, 9), wobble(1, 28)

    labels = np.full(shape, AIR, np.uint8)
    # The ripple is the ridges that a potter's fingers leave.
    outside_jar = np.sqrt(y * y + x * x) - profile(0.88, 0.94, 0.91, 0.80) + 0.004 * np.sin(26 * z + 2 * x)
    in_jar = outside_jar < -0.09 + 0.008 * lumps
    labels[(outside_jar < 0) & ~in_jar] = JAR
    # The jar lay on its side while the mortar set: it pooled along one wall and plugs the mouth.
    mortar_level = 0.1 - 8 * np.clip(-z - 0.75, 0, None)
    labels[in_jar & (y + 0.12 * lumps + 0.03 * roughness > mortar_level)] = MORTAR

    y, x = y + 0.03 + wobble(0.04, 6), x + 0.04 * z + wobble(0.04, 6)
    radius = np.sqrt(y * y + x * x)
    depth = profile(0.66, 0.74, 0.72, 0.60) - radius + 0.012 * lumps
    labels[in_jar & (depth > 0)] = WRAPPINGS
    labels[in_jar & (depth > 0.125 + wobble(0.03, 7))] = PADDING

    outside_body = np.sqrt(np.square(1.12 * y) + x * x) - profile(0.27, 0.34, 0.39, 0.24)
    plumage = outside_body < 0.15 + wobble(0.07, 8) + 0.012 * roughness
    labels[plumage & (depth > 0.17)] = FEATHERS
    labels[outside_body < 0.04 * lumps + 0.015 * roughness] = TISSUE
    # Dried organs shrink and leave a ragged void in the chest.
    chest = np.sqrt(np.square(y - 0.05) + np.square(0.8 * x) + np.square(0.2 * (z - 0.25)))
    labels[chest < 0.09 + 0.05 * lumps + 0.03 * roughness] = AIR

    add_skeleton(rng, labels, y, x)
    return Anatomy(labels, depth * (min(shape[1:]) / 2), np.arctan2(x, y))
