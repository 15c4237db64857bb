"""Against values that ASEMI computed. It pads with zeros and truncates, so only inner windows compare."""

import hashlib
import re

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from support import feature_volume

from mummyseg.imaging.volumes import Levels


@pytest.fixture(scope="module")
def golden(shared):
    return dict(np.load(shared / "data/mummy/asemi/golden.npz"))


@pytest.fixture(scope="module")
def asemi_levels(shared, golden):
    levels = [tifffile.imread(shared / "data/mummy/volume.tif")]
    taps = np.exp(-0.5 * np.linspace(-3, 3, 10) ** 2)
    for _ in range(3):
        blurred = levels[-1].astype(float)
        for axis in range(3):
            blurred = ndimage.correlate1d(blurred, taps / taps.sum(), axis, mode="constant", origin=-1)
        levels.append(blurred[::2, ::2, ::2].astype(np.uint16))
    assert [hashlib.sha256(level.tobytes()).hexdigest() for level in levels] == list(golden["pyr_sha256"])
    return levels


def compare(golden, name, level, scale, reach, feature):
    """The largest difference at the positions whose window lies inside the level, and how many those are."""
    positions = golden["coords"] >> scale
    inside = ((positions >= reach) & (positions < np.array(level.shape) - reach)).all(axis=1)
    if not inside.any():
        return 0, 0
    ours = feature_volume([feature], level)[:, *positions[inside].T].T
    return np.abs(ours - golden[name][inside]).max(), inside.sum()


def test_histograms_are_exact(golden, asemi_levels):
    compared = 0
    for name in golden:
        if match := re.fullmatch(r"hist_r(\d+)_s(\d)_k(\d+)", name):
            radius, scale, bins = map(int, match.groups())
            feature = {"kind": "histogram", "radius": radius, "bins": bins, "edges": "linear", "span": (0, 65536)}
            difference, count = compare(golden, name, asemi_levels[scale], scale, radius, feature)
            assert difference == 0, name
            compared += count
    assert compared > 1000


def test_lbp_is_within_one_count(golden, asemi_levels):
    compared = 0
    for name in golden:
        if match := re.fullmatch(r"lbp_(\w\w)_r(\d+)_s(\d)", name):
            plane, radius, scale = match[1], int(match[2]), int(match[3])
            reach = np.array([(radius + 1) * (axis in plane) for axis in "zyx"])
            feature = {"kind": "lbp", "radius": radius, "planes": [plane]}
            difference, count = compare(golden, name, asemi_levels[scale], scale, reach, feature)
            assert difference <= 1, name
            compared += count
    assert compared > 1000


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_pyramid_is_within_a_grey_level_per_scale(golden, asemi_levels, scale):
    ours = Levels.build(asemi_levels[0], scale).arrays[scale]
    assert ours.shape == tuple(golden["pyr_shapes"][scale])
    margin, slices = 5, golden[f"pyr{scale}_z"]
    inside = (slices >= margin) & (slices < len(ours) - margin)
    difference = ours[slices[inside]].astype(int) - golden[f"pyr{scale}_slices"][inside]
    assert np.abs(difference[:, margin:-margin, margin:-margin]).max() <= scale
