"""Generated bandages, jewellery and a board around any body, and a medical CT of it all."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.transform import iradon, radon, resize

from ..core.arrays import Array
from ..unsupervised.unwrapping.parts import BANDAGE, BODY, EXTERIOR, HOLLOW, METAL, SUPPORT
from .fields import smooth_field
from .human import AIR, FIELD_MM, LENGTH_MM, generate_body

_ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
_DIRECTIONS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], 1).astype(np.float32)
_BRIGHTEST, _GOLD, _WOOD = 3071, 9000, -520
_COARSE = 128


@dataclass(frozen=True)
class Wrapping:
    """Densities are in Hounsfield units, and lengths in millimetres."""

    density: float
    layering: float
    """How far the density swings from layer to layer."""
    thickness: float = 22
    gap: float = 5
    """The mean. It swings by 12 either way, and where it closes, the bandage lies on the skin."""
    noise: float = 20
    board: float = 20

    @classmethod
    def drawn(cls, seed: int, density: float | None = None) -> "Wrapping":
        light, layering, thickness, gap = np.random.default_rng(seed).uniform((-450, 40, 16, 2), (-100, 160, 28, 7))
        return cls(light if density is None else density, layering, thickness, gap)


def generate_wrapped_human(
    shape: tuple[int, int] = (600, 512), seed: int = 0, wrapping: Wrapping | None = None
) -> tuple[Array, Array, tuple[float, float]]:
    """For (slices, side): the scan, its generated labels, and the step and the pixel in millimetres."""
    wrapping, sides = wrapping or Wrapping.drawn(seed), (LENGTH_MM / shape[0], FIELD_MM / shape[1])
    return *wrapped(*generate_body(shape, seed, skin=wrapping.density), sides, wrapping, seed), sides


def wrapped(
    body: Array, inside: Array, sides: tuple[float, float], wrapping: Wrapping, seed: int
) -> tuple[Array, Array]:
    """The scan and its labels. The body lies with its back towards the last row, and needs 50 mm of room."""
    rng, (step, pixel), (depth, *size) = np.random.default_rng(seed), sides, body.shape
    points = (np.indices(size, np.float32) - np.array(size, np.float32)[:, None, None] / 2) * np.float32(pixel)
    reach = _reach(inside, points, step)
    beyond_ends = step * ndimage.distance_transform_edt(~inside.any(axis=(1, 2)))
    knots = (3, max(round(depth * step / 120), 2), 7 * 7)
    swings = smooth_field(rng, (3, depth, 7 * 7), knots).reshape(3, depth, 7, 7)
    board_top = reach[:, len(_ANGLES) // 4].max() + wrapping.thickness - 6
    is_board = (np.abs(points[0] - board_top - wrapping.board / 2) < wrapping.board / 2) & (
        np.abs(points[1]) < 0.4 * size[1] * pixel
    )
    scan, labels = np.empty(body.shape, np.int16), np.empty(body.shape, np.uint8)
    jewels, pads = (rng.uniform((0.1, 0), (0.9, 2 * np.pi), (count, 2)) * (depth * step, 1) for count in (5, 6))
    for z in range(depth):
        gap, thickness, bend = (resize(swing, size, order=3) for swing in swings[:, z])
        outside = (np.tensordot(_DIRECTIONS, points, 1) - reach[z, :, None, None]).max(axis=0)
        outside = np.hypot(outside.clip(0), beyond_ends[z]) if beyond_ends[z] else outside
        gap = wrapping.gap + 12 * gap - 14 * (points[0] / reach[z, len(_ANGLES) // 4]).clip(0, 1) ** 4
        parts = np.where(outside < wrapping.thickness + wrapping.gap + 5 * thickness, BANDAGE, EXTERIOR)
        parts[(outside < gap) | ndimage.binary_fill_holes(inside[z])] = HOLLOW
        for height, _ in pads[np.abs(pads[:, 0] - z * step) < 30]:
            parts[_pad(parts == HOLLOW, inside[z], pixel, 1 - ((height - z * step) / 30) ** 2)] = BANDAGE
        parts[inside[z]] = BODY
        for angle in jewels[np.abs(jewels[:, 0] - z * step) < 9, 1]:
            bearing = np.arctan2(points[0], points[1]) - angle
            is_bead = (np.cos(bearing) > 0.9) & (np.cos(14 * bearing) > 0.3) & (np.abs(outside - 4) < 3)
            parts[is_bead] = METAL
        parts[is_board] = SUPPORT
        linen = wrapping.density + wrapping.layering * np.sin(outside + 4 * bend)
        wood = _WOOD + 40 * np.sin(points[1] / 3)
        labels[z] = parts
        scan[z] = _scanned(rng, np.choose(parts, [0, AIR, wood, _GOLD, linen, AIR, body[z]]), parts, wrapping.noise)
    return scan, labels


def _reach(inside: Array, points: Array, step: float) -> Array:
    """(slice, direction): how far out a taut bandage lies."""
    held = np.flatnonzero(inside.any(axis=(1, 2)))
    reach = np.array([(_DIRECTIONS @ points[:, inside[z]]).max(axis=1) for z in held])
    reach = reach[np.searchsorted(held, np.arange(len(inside))).clip(max=len(held) - 1)]
    spanned = ndimage.grey_closing(reach, (round(150 / step) | 1, 1))
    return np.asarray(np.maximum(reach, ndimage.gaussian_filter1d(spanned, 10 / step, axis=0)))


def _pad(is_hollow: Array, inside: Array, pixel: float, size: float) -> Array:
    """Loose linen where a hollow outside the body has most room."""
    room = ndimage.distance_transform_edt(is_hollow & ~ndimage.binary_fill_holes(inside)) * pixel
    away = ndimage.distance_transform_edt(room < room.max()) * pixel
    return np.asarray((away < 25 * size) & (room > 5))


def _scanned(rng: np.random.Generator, densities: Array, parts: Array, noise: float) -> Array:
    image = ndimage.gaussian_filter(densities.astype(np.float32), 0.6)
    image += 2 * noise * ndimage.gaussian_filter(rng.standard_normal(image.shape, np.float32), 0.6)
    if (parts == METAL).any():
        image += resize(_streaks(rng, resize((parts == METAL).astype(float), (_COARSE, _COARSE))), image.shape, order=3)
    return np.asarray(image.clip(-1024, _BRIGHTEST))


def _streaks(rng: np.random.Generator, metal: Array) -> Array:
    """Rays through metal are hardened, and starved of photons."""
    angles = np.linspace(0, 180, 120, endpoint=False)
    lengths = radon(metal, angles, circle=False)
    errors = -300 * lengths**2 + 2500 * np.sqrt(lengths.clip(0)) * rng.standard_normal(lengths.shape)
    return np.asarray(iradon(errors, angles, _COARSE, circle=False))
