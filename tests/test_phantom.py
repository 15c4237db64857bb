import numpy as np
import pytest
from numpy.typing import NDArray
from scipy import ndimage

from mummyseg.datasets.classes import AIR, BONE, CLASSES, TEXTURE_ONLY_PAIRS
from mummyseg.datasets.generate import generate_mummy

Mummy = tuple[NDArray[np.uint16], NDArray[np.uint8]]
SMALL = (32, 64, 64)


@pytest.fixture(scope="module")
def mummy() -> Mummy:
    return generate_mummy((48, 160, 160))


def test_the_seed_decides_the_result() -> None:
    first, again, other = (generate_mummy(SMALL, seed) for seed in (1, 1, 2))
    assert np.array_equal(first[0], again[0])
    assert np.array_equal(first[1], again[1])
    assert np.mean(first[0] != other[0]) > 0.9
    assert np.mean(first[1] != other[1]) > 0.1


@pytest.mark.parametrize("shape", [SMALL, (33, 71, 105), (90, 80, 64)])
@pytest.mark.parametrize("seed", [0, 1])
def test_every_class_is_common_and_runs_through_z(shape: tuple[int, int, int], seed: int) -> None:
    scan, labels = generate_mummy(shape, seed)
    assert scan.shape == labels.shape == shape
    assert scan.dtype == np.uint16
    assert labels.dtype == np.uint8
    assert set(np.unique(labels)) == set(CLASSES) == set(range(1, 9))
    for label, (name, _) in CLASSES.items():
        assert np.mean(labels == label) >= 0.01, name
        assert np.mean(np.any(labels == label, axis=(1, 2))) > 0.8, name


@pytest.mark.parametrize("pair", TEXTURE_ONLY_PAIRS)
def test_pairs_match_in_grey_and_differ_in_texture(mummy: Mummy, pair: tuple[int, int]) -> None:
    scan, labels = mummy
    first, second = (scan[labels == label] for label in pair)
    assert abs(first.mean() - second.mean()) < 0.05 * first.std()
    assert first.std() == pytest.approx(second.std(), rel=0.05)

    # How fast grey changes along each axis, away from the class's edges.
    steps = np.abs(np.gradient(scan.astype(np.float32)))
    roughness = [steps[:, ndimage.binary_erosion(labels == label)].mean(axis=1) for label in pair]
    assert np.abs(np.log(roughness[0] / roughness[1])).max() > np.log(1.2)


def test_bones_are_hollow_and_hold_air(mummy: Mummy) -> None:
    scan, labels = mummy
    bone = labels == BONE
    enclosed = np.stack([ndimage.binary_fill_holes(plane) for plane in bone]) & ~bone
    cavity = enclosed & (labels == AIR)
    assert cavity.sum() > 0.25 * bone.sum()
    assert np.median(scan[cavity]) < 0.5 * np.median(scan[bone])


def test_a_shape_too_small_for_the_anatomy_is_refused() -> None:
    with pytest.raises(ValueError, match="at least"):
        generate_mummy((4, 64, 64))
