"""Generated rods, plates, balls and long bones that touch, with their true labels."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

SIMPLE = ("rod", "plate", "ball")
KINDS = (*SIMPLE, "long bone")


def _rod(points, radius, half, is_round):
    across, along = np.hypot(points[..., 1], points[..., 2]), np.abs(points[..., 0]) - half
    return np.hypot(across, np.maximum(along, 0)) - radius if is_round else np.maximum(across - radius, along)


def _shape(kind, rng):
    """A function from (..., 3) points to about their signed distance, and half the sides of a box around it."""
    if kind == "ball":
        radius = rng.uniform(5, 13)
        return lambda points: np.linalg.norm(points, axis=-1) - radius, np.full(3, radius)
    if kind == "plate":
        halves = np.array([rng.uniform(1.5, 4), *rng.uniform(9, 20, 2)])
        return lambda points: (np.abs(points) - halves).max(axis=-1), halves
    radius, half, is_round = rng.uniform(2.5, 6), rng.uniform(12, 26), rng.random() < 0.5
    if kind == "rod":
        return lambda points: _rod(points, radius, half, is_round), np.array([half + radius, radius, radius])
    heads, is_hollow = radius * rng.uniform(1.5, 2.5, 2), radius > 4 and rng.random() < 0.7

    def bone(points):
        """A shaft between two balls, which meet it at an edge or in a flare. It may have a marrow cavity."""
        shaft = _rod(points, radius, half, True)
        ends = np.minimum(
            *(np.linalg.norm(points - (side * half, 0, 0), axis=-1) - heads[at] for at, side in enumerate((-1, 1)))
        )
        outer = -np.logaddexp(-shaft, -ends) if is_round else np.minimum(shaft, ends)
        return np.maximum(outer, -_rod(points, radius / 2, half, True)) if is_hollow else outer

    return bone, heads.max() + 1 + np.array([half, 0, 0])


def heap(seed, count=12, kinds=KINDS, side=128, spacing=(1, 1, 1), overlap=(0.5, 1.5), roughness=0.0):
    """Labels from 1, and each one's kind. Each shape flies in until it has sunk into another by `overlap`.

    `roughness` is the standard deviation of bumps on the surfaces. All lengths are in the unit of `spacing`.
    """
    rng, made = np.random.default_rng(seed), []
    shape = np.ceil(side / np.array(spacing)).astype(int)
    labels, nearest = np.zeros(shape, np.uint16), np.full(shape, 9, np.float32)
    while len(made) < count:
        distance, halves = _shape(kind := kinds[len(made) % len(kinds)], rng)
        turn, centre = Rotation.random(rng=rng).as_matrix(), np.full(3, side / 2)
        points = np.stack(np.meshgrid(*(np.linspace(-each, each, int(3 * each)) for each in halves)), -1)
        points = points[np.abs(distance(points) + 0.4) <= 0.41] @ turn
        if made:
            way, depth = Rotation.random(rng=rng).as_matrix()[0], rng.uniform(*overlap)
            centre += way * (travel := 0.7 * side)
            while travel > 0:
                gap = depth + ndimage.map_coordinates(nearest, ((points + centre) / spacing).T, order=1, cval=9).min()
                if gap < 0.05:
                    break
                centre, travel = centre - way * gap / 2, travel - gap / 2
        low, high = (points + centre).min(axis=0) - 2, (points + centre).max(axis=0) + 2
        if low.min() < 0 or high.max() > side or (made and travel <= 0):
            continue
        box = tuple(
            map(slice, ((low - 8).clip(0) // spacing).astype(int), ((high + 8).clip(0, side) // spacing).astype(int))
        )
        own = distance((np.moveaxis(np.mgrid[box], 0, -1) * spacing - centre) @ turn.T)
        made.append(kind)
        labels[box][own < nearest[box]] = len(made)
        nearest[box] = np.minimum(nearest[box], own)
    if roughness:
        bumps = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 1)
        nearest += bumps * roughness / bumps.std()
    return labels * (nearest < 0), made


def best_ious(truth, found):
    """For each true label from 1, its highest intersection over union with one found object."""
    both = np.zeros((truth.max() + 1, found.max() + 1))
    np.add.at(both, (truth[truth + found > 0], found[truth + found > 0]), 1)
    return (both / (both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both).clip(1))[1:, 1:].max(axis=1)
