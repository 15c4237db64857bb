import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from skimage.feature import local_binary_pattern
from support import feature_volume, tile_features

from mummyseg.core.geometry import Box
from mummyseg.imaging.volumes import Levels
from mummyseg.settings.presets import load_settings

shapes = st.tuples(st.integers(1, 7), st.integers(1, 9), st.integers(1, 45))
seeds = st.integers(0, 1000)
spacings = st.sampled_from([(1.0, 1.0, 1.0), (2.5, 1.0, 1.0), (1.0, 1.3, 2.0)])
EVERY_KIND = [
    {"kind": "voxel"},
    {"kind": "histogram", "radius": 3, "bins": 5},
    {"kind": "lbp", "radius": 2, "scale": 1},
    *(each.model_dump() for each in load_settings("best").features),
]


def noise(shape, seed, top=65536):
    return np.random.default_rng(seed).integers(0, top, shape).astype(np.uint16)


def brute_force_counts(codes, radii, kinds):
    windows = sliding_window_view(codes, [2 * radius + 1 for radius in radii])
    return np.array([(windows == code).sum(axis=(3, 4, 5)) for code in range(kinds)])


@given(shapes, st.tuples(*[st.integers(0, 60)] * 3), st.tuples(*[st.integers(0, 60)] * 3), seeds)
def test_mirrored_reads_equal_scipy(shape, before, after, seed):
    volume, voxel = noise(shape, seed), np.random.default_rng(seed).integers(shape)
    box = Box(tuple(voxel - before), tuple(voxel + 1 + after))
    expected = ndimage.map_coordinates(volume, np.mgrid[box.slices], order=0, mode="reflect")
    assert np.array_equal(Levels([volume]).read(0, box), expected)


@given(shapes, seeds, st.integers(0, 5), st.integers(2, 33), spacings)
def test_linear_histogram_equals_brute_force(shape, seed, radius, bins, spacing):
    volume = noise(shape, seed)
    volume.flat[0] = 65535
    feature = {"kind": "histogram", "radius": radius, "bins": bins, "edges": "linear", "span": (0, 65536)}
    radii = [int(radius / side + 0.5) for side in spacing]
    codes = np.pad(volume.astype(int) * bins // 65536, [(r, r) for r in radii], "symmetric")
    assert np.array_equal(feature_volume([feature], volume, spacing=spacing), brute_force_counts(codes, radii, bins))


def test_the_largest_window_does_not_overflow():
    counts = feature_volume([{"kind": "histogram", "radius": 127, "bins": 2, "edges": [5]}], np.ones((1, 2, 40)))
    assert (counts[0] == 255**3).all() and (counts[1] == 0).all()


def test_quantile_bins_share_out_a_narrow_range_evenly():
    volume = 30_000 + noise((20, 20, 20), 0, 3000)
    counts = feature_volume([{"kind": "histogram", "radius": 0, "bins": 8}], volume)
    assert counts.mean(axis=(1, 2, 3)) == pytest.approx(1 / 8, abs=0.002)


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
@given(shapes, seeds, st.integers(0, 4), st.sampled_from([("xy", 0), ("xz", 1), ("yz", 2)]))
def test_lbp_equals_scikit_image(shape, seed, radius, plane):
    name, axis = plane
    radii = [0 if other == axis else radius for other in range(3)]
    volume = noise(shape, seed)
    # scikit-image rounds its diagonal samples, so exact ties, which the mirror makes, are left out below.
    padded = np.pad(volume, radius + 1, "symmetric")
    images = [local_binary_pattern(image, 8, 1, "uniform") for image in np.moveaxis(padded, axis, 0)]
    codes = np.moveaxis(np.array(images), 0, axis)
    codes = codes[
        tuple(slice(radius + 1 - r, side - radius - 1 + r) for r, side in zip(radii, codes.shape, strict=True))
    ]
    ours = feature_volume([{"kind": "lbp", "radius": radius, "planes": [name]}], volume)
    assert (ours.sum(axis=0) == (2 * radius + 1) ** 2).all()
    inner = (slice(None), *(slice(None) if a == axis else slice(radius + 1, -radius - 1) for a in range(3)))
    assert np.array_equal(ours[inner], brute_force_counts(codes, radii, 10)[inner])


@given(shapes, seeds, st.sampled_from([(0, 2), (1, 2), (0, 1)]), st.sampled_from([2, 65536]))
def test_lbp_equals_brute_force_with_ties_and_borders(shape, seed, axes, top):
    volume = noise(shape, seed, top)
    padded = np.pad(volume.astype(np.int64), 1, "symmetric")

    def rise(rows, columns):
        return np.roll(padded, (-rows, -columns), axes) - padded

    bits = np.array(
        [
            70711 * rise(r, c) + 29289 * (rise(r, 0) + rise(0, c)) >= 0 if r and c else rise(r, c) >= 0
            for r, c in [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]
        ]
    )
    codes = np.where((bits != np.roll(bits, 1, 0)).sum(axis=0) <= 2, bits.sum(axis=0), 9)[1:-1, 1:-1, 1:-1]
    plane = "".join(sorted("zyx"[axis] for axis in axes))
    assert np.array_equal(feature_volume([{"kind": "lbp", "radius": 0, "planes": [plane]}], volume).argmax(0), codes)


@given(shapes, seeds, st.integers(1, 4), spacings)
def test_morphology_equals_scipy(shape, seed, radius, spacing):
    volume = noise(shape, seed)
    size = [2 * int(radius / side + 0.5) + 1 for side in spacing]
    padded = np.pad(volume, 8, "symmetric")
    operations = ndimage.minimum_filter, ndimage.maximum_filter, ndimage.grey_opening, ndimage.grey_closing
    expected = [operation(padded, size=size)[8:-8, 8:-8, 8:-8] for operation in operations]
    assert np.array_equal(feature_volume([{"kind": "morphology", "radius": radius}], volume, None, spacing), expected)


@given(shapes, seeds, st.integers(1, 4), st.sampled_from(["xyz", "xy", "xz", "z"]))
def test_top_hats_of_a_blur_along_some_axes_equal_scipy(shape, seed, radius, axes):
    volume, chosen = noise(shape, seed, 1000), tuple(sorted("zyx".index(axis) for axis in axes))
    blurred = ndimage.gaussian_filter(np.pad(volume.astype(float), 10, "symmetric"), 0.8, truncate=3, axes=chosen)
    hats = [hat(blurred, 2 * radius + 1, axes=chosen) for hat in (ndimage.white_tophat, ndimage.black_tophat)]
    feature = {"kind": "morphology", "radius": radius, "sigma": 0.8, "axes": axes, "operations": ["peak", "dip"]}
    np.testing.assert_allclose(feature_volume([feature], volume), np.array(hats)[:, *[slice(10, -10)] * 3], atol=2e-3)


@given(shapes, seeds, st.sampled_from([0, 0.7, 1.5]), spacings)
def test_gaussian_measures_equal_scipy_and_numpy(shape, seed, sigma, spacing):
    volume = noise(shape, seed, 1000)
    padded = np.pad(volume.astype(float), 12, "symmetric")
    blurred, wider = (ndimage.gaussian_filter(padded, s / np.array(spacing), truncate=3) for s in (sigma, 2))
    slopes = np.gradient(blurred, *spacing)
    hessian = np.array([np.gradient(slope, *spacing) for slope in slopes])
    for axis in range(3):
        hessian[axis, axis] = ndimage.correlate1d(blurred, [1, -2, 1], axis) / spacing[axis] ** 2
    inner = (..., *[slice(12, -12)] * 3)
    eigenvalues = np.moveaxis(np.linalg.eigvalsh(np.moveaxis(hessian[inner], (0, 1), (-2, -1))), -1, 0)[::-1]
    measures = ["value", "gradient", "slopes", "curvatures", "hessian", "difference"]
    ours = feature_volume([{"kind": "gaussian", "sigmas": [sigma, 2], "measures": measures}], volume, None, spacing)
    exact = [blurred, np.linalg.norm(slopes, axis=0), *slopes, *(hessian[a, a] for a in range(3)), blurred - wider]
    np.testing.assert_allclose(ours[[*range(8), -1]], np.array(exact)[inner], atol=2e-3)
    # Near-equal eigenvalues lose half their digits in the closed form.
    np.testing.assert_allclose(ours[8:11], eigenvalues, atol=2e-3 + 2e-3 * np.abs(eigenvalues).max())


@given(shapes, seeds, st.integers(1, 4))
def test_coarse_features_are_interpolated_between_voxel_centres(shape, seed, scale):
    volume = noise(shape, seed)
    coarse = Levels.build(volume, scale).arrays[scale].astype(float)
    positions = (np.indices(shape) + 0.5) / 2**scale - 0.5
    expected = ndimage.map_coordinates(coarse, positions, order=1, mode="nearest")
    np.testing.assert_allclose(feature_volume([{"kind": "voxel", "scale": scale}], volume)[0], expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(9, 21, 70), (1, 2, 3)])
def test_features_are_the_same_to_the_bit_in_any_tile_and_at_single_voxels(shape):
    volume, spacing = noise(shape, 1), (1.5, 1.0, 1.0)
    whole = feature_volume(EVERY_KIND, volume, None, spacing)
    for box in itertools.islice(Box.of(shape).split((4, 13, 37)), 0, None, 3):
        expected = whole[:, *box.slices]
        assert np.array_equal(feature_volume(EVERY_KIND, volume, box, spacing), expected)
        features = tile_features(EVERY_KIND, volume, box, spacing)
        voxels, columns = np.arange(0, box.size, 3), list(range(1, len(whole), 7))
        assert np.array_equal(features.at(voxels), expected.reshape(len(whole), -1)[:, voxels])
        assert np.array_equal(next(features.slabs(columns)), expected[columns, 0].reshape(len(columns), -1))
