"""A model on scans with other voxels, and with other declared orientations."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from support import QUICK, ingested, labels_of, make_specimen, stored, write_stack

import mummyseg
from mummyseg.core.geometry import Box
from mummyseg.imaging.resampling import Grid
from mummyseg.imaging.volumes import Levels
from mummyseg.model.voxels import grid_for, shared_directions
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.train import train


def random_grid(rng, shape):
    axes = tuple(rng.permutation(3).tolist())
    # A pyramid mirrors an odd side at another place on each level, which a grid does not copy.
    sides = 4 * np.rint(np.take(shape, axes) * rng.uniform(0.4, 2.5, 3) / 4).astype(int)
    return Grid(shape, tuple(sides.tolist()), axes, tuple((rng.random(3) < 0.5).tolist()))


@pytest.mark.parametrize("seed", range(4))
def test_each_level_on_a_grid_is_like_that_of_the_zoomed_scan(seed):
    rng = np.random.default_rng(seed)
    scan = ndimage.gaussian_filter(rng.standard_normal((40, 48, 56)), 4).astype("f4")
    grid, levels = random_grid(rng, scan.shape), Levels.build(scan, 4)
    turned = np.flip(scan.transpose(grid.axes), np.flatnonzero(grid.reversed))
    zoomed = Levels.build(ndimage.zoom(turned, 1 / grid.steps, mode="reflect", grid_mode=True), 2)
    for level in range(3):
        whole = Box.of(zoomed.arrays[level].shape)
        found = grid.read(levels, level, around := whole.grown((2, 3, 1)))
        assert (found - zoomed.read(level, around)).std() < 0.04 * scan.std()
        assert np.array_equal(grid.read(levels, level, part := whole.middle((3, 2, 5))), found[part.inside(around)])
    back = grid.on_scan(zoomed.read(0, grid.under(Box.of(scan.shape)))[None], Box.of(scan.shape))
    assert (back[0] - scan).std() < 0.06 * scan.std()


@pytest.mark.parametrize("zoom", [(1.6, 1.6, 1.6), (0.5, 1, 1.3)])
def test_a_model_labels_other_voxels_alike_in_any_blocks(runner, finished, tmp_path, zoom):
    other, size = make_specimen((40, 45, 50), seed=1), tuple(np.divide(finished.info().voxel_size_um, zoom).tolist())
    scan, truth = (ndimage.zoom(each, zoom, order=0, mode="reflect", grid_mode=True) for each in vars(other).values())
    project = ingested(runner, write_stack(tmp_path / "scan.tif", scan), tmp_path / "project", size)
    segment(project, runner, SegmentOptions(model=finished.model, grey="same", block_size=(16, 32, 32)))
    labels = mummyseg.load_model(finished.model).segment(scan, size, grey="same")
    assert np.array_equal(stored(project.segmentation), labels) and np.mean(labels == truth) > 0.92


def test_a_model_turns_a_scan_by_the_declared_orientations(runner, specimen, tmp_path):
    """Two classes look alike, and differ only in which side of the bright one they lie on."""
    z, _, x = np.indices(specimen.scan.shape)
    truth = np.choose((x + z // 9) % 12 // 4, [1, 2, 3]).astype("u1")

    def project_of(name, seed, turn):
        scan = np.where(truth == 2, 900, 100) + np.random.default_rng(seed).normal(0, 20, truth.shape)
        image = nibabel.Nifti1Image(scan.T.astype("i2"), np.diag([0.5, 0.5, 0.5, 1])).as_reoriented(np.array(turn))
        nibabel.save(image, tmp_path / f"{name}.nii")
        return ingested(runner, tmp_path / f"{name}.nii", tmp_path / name)

    first, turn = project_of("first", 0, [[0, 1], [1, 1], [2, 1]]), [[2, -1], [0, 1], [1, -1]]
    sparse = write_stack(tmp_path / "labels.tif", truth * (z % 16 == 4))
    features = [{"kind": "gaussian", "sigmas": [0, 2], "measures": ["value", "slopes"]}]
    settings = QUICK.replaced(features=features, shortcut=None, nearness=False)
    train(first, runner, labels_of(sparse, first), settings)
    segment(second := project_of("second", 1, turn), runner, SegmentOptions(model=first.model))
    assert np.mean(stored(second.segmentation) == nibabel.apply_orientation(truth.T, np.array(turn)).T) > 0.97


def test_what_cannot_be_resampled_is_refused(runner, project, files):
    assert grid_for((2, 1, 1), None, (9, 9, 9), (2.09, 0.96, 1), np.eye(3).tolist()) is None
    assert shared_directions([np.eye(3).tolist(), (-np.eye(3)).tolist()]) is None
    for known, size, message in (
        ((20, 20, 20), (0.02, 0.02, 0.02), "Check `voxel_size`"),
        ((20, 20, 20), (100, 20, 20), "4 times as long"),
        (None, (2, 1, 1), "Train it again"),
    ):
        with pytest.raises(mummyseg.MismatchError, match=message):
            grid_for(known, None, (9, 9, 9), size, None)
    # The scan that it has learnt from, with a corrected size, is no other scan.
    corrected = ingested(runner, files.scan, project.root, (30, 30, 30))
    with pytest.raises(mummyseg.MismatchError, match="30×30×30"):
        segment(corrected, runner, SegmentOptions())
