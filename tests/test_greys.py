"""Bringing other scans, and crops of the model's own, onto its grey scale."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from support import QUICK, make_specimen
from test_train import trained

import mummyseg
from mummyseg.model.grey import GreyScale, ScanGreys

MODELS = Path(__file__).with_name("released") / "models"


def with_little_bone(seed=1):
    other = make_specimen(seed=seed)
    pieces, _ = ndimage.label(other.truth == 200)
    is_gone = (other.truth == 200) & (pieces != np.bincount(pieces.ravel())[1:].argmin() + 1)
    other.scan[is_gone] -= 26_000
    other.truth[is_gone] = 7
    return other


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1 / 256, 30), (3.5, -20_000)])
def test_matching_invents_no_bone_in_a_scan_that_has_little(finished, gain, offset):
    model, other = mummyseg.load_model(finished.model), with_little_bone()
    found = model.segment(other.scan * gain + offset, grey="match")
    assert np.sum(found == 200) <= 2 * np.sum(other.truth == 200) + 20 and np.mean(found == other.truth) > 0.94


def test_other_content_on_the_same_scale_needs_no_option_and_nothing_shared_is_refused(finished):
    model, other = mummyseg.load_model(finished.model), with_little_bone()
    assert np.array_equal(model.segment(other.scan), model.segment(other.scan, grey="same"))
    with pytest.raises(mummyseg.MummysegError, match="grey='match'"):
        model.segment(other.scan * 1.4)
    for unlike in (np.random.default_rng(0).random((20, 40, 40)), np.ones((4, 9, 9))):
        with pytest.raises(mummyseg.MummysegError, match="share too little"):
            model.segment(unlike, grey="match")


def test_parts_of_the_real_mummy_are_matched_truly_or_refused(shared):
    scan = tifffile.imread(shared / "data/mummy/volume.tif")
    scale, rng, gains = GreyScale.of(ScanGreys.of(scan), None), np.random.default_rng(0), []
    for z, y, x in rng.integers(0, [150, 70, 90], (12, 3)):
        try:
            gains.append(scale.map_for(ScanGreys.of(scan[z : z + 50, y : y + 80, x : x + 90] / 4 + 500), "match").gain)
        except mummyseg.MummysegError:
            continue
    assert len(gains) >= 10 and gains == pytest.approx([4] * len(gains), rel=0.06)


@pytest.mark.parametrize("corner", [(10, 1, 19), (0, 10, 0)])
def test_a_part_of_the_real_mummy_without_bone_is_too_little_to_match(shared, corner):
    scan = tifffile.imread(shared / "data/mummy/volume.tif")
    part = scan[tuple(slice(start, start + side) for start, side in zip(corner, (60, 70, 70), strict=True))]
    with pytest.raises(mummyseg.MummysegError, match="share too little"):
        GreyScale.of(ScanGreys.of(scan), None).map_for(ScanGreys.of(part / 2 + 3000), "match")


def test_a_model_of_format_1_matches_only_a_scan_with_the_same_content():
    model, scan = mummyseg.load_model(MODELS / "format-1-xgboost.mummyseg"), tifffile.imread(MODELS / "scan.tif")
    labels = model.segment(scan)
    assert np.mean(model.segment(scan * 0.3 + 40, grey="match") == labels) > 0.99
    brightest, second = sorted(model.ids, key=lambda label: -scan[labels == label].mean())[:2]
    without = np.where(labels == brightest, np.random.default_rng(0).choice(scan[labels == second], scan.shape), scan)
    with pytest.raises(mummyseg.MummysegError, match="Train it again"):
        model.segment(without, grey="match")


@pytest.mark.parametrize("bands", [np.sin(np.arange(70) / 5), np.random.default_rng(0).normal(0, 0.7, 70)])
def test_a_crop_is_levelled_as_its_whole_scan_is(runner, specimen, tmp_path, bands):
    scan = (specimen.scan + 4000 * bands[:, None, None]).astype("f4")
    _, model = trained(runner, tmp_path, scan, specimen.sparse, QUICK)
    whole = model.segment(scan)
    for part in (np.s_[:, :20, :24], np.s_[:, 24:, 28:], np.s_[16:60, 8:28, 16:40]):
        assert np.mean(model.segment(scan[part]) == whole[part]) > 0.97
    other = make_specimen((70, 40, 50), seed=3)  # Smaller, as a crop is, but with a drift of its own.
    assert np.mean(model.segment(other.scan + 4000 * np.cos(np.arange(70) / 2)[:, None, None]) == other.truth) > 0.9


def test_a_voxel_without_data_spoils_no_other(specimen, finished):
    model, scan = mummyseg.load_model(finished.model), specimen.scan.astype("f4")
    scan[30, 20, 20], scan[50, 9, 9] = -3.4e38, np.nan
    assert np.sum(model.segment(scan) != model.segment(specimen.scan)) < 10
