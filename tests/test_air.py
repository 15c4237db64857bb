"""Plain air is skipped without a trace, and specks in it are kept."""

import numpy as np
import pytest
from scipy import ndimage
from support import QUICK_VALUES

import mummyseg
from mummyseg.core.devices import CPU
from mummyseg.core.geometry import Box
from mummyseg.imaging.volumes import Levels
from mummyseg.model.grey import GreyMap
from mummyseg.training.air import Surroundings, air_of

AIR, FLESH, BONE = 1, 2, 3
GREYS = np.array([0, 1000, 2000, 4000])
SHAPE = 61, 100, 139
SPECKS = np.array([(z, y, x) for z in (5, 31, 55) for y in (7, 46, 87) for x in (94, 127)])


def scan_of(truth, seed=0):
    noise = np.random.default_rng(seed).normal(0, 80, truth.shape)
    return (ndimage.gaussian_filter(GREYS[truth].astype(float), 0.6) + noise).astype(np.uint16)


def ball(*layers):
    """From the radius and the class of each, from outside in."""
    distance, truth = np.linalg.norm(np.indices(SHAPE).T - (30, 45, 36), axis=-1).T, np.full(SHAPE, AIR)
    for radius, label in layers:
        truth[distance < radius] = label
    return truth


def fitted(truth, scan):
    labels = truth * np.isin(np.arange(SHAPE[0]), (20, 31, 38))[:, None, None]
    return mummyseg.fit(scan, labels, config=QUICK_VALUES | {"folds": 0})


TRUTH = ball((27, FLESH), (14, BONE))


@pytest.fixture(scope="module")
def model():
    return fitted(TRUTH, scan_of(TRUTH))


def with_specks(label):
    truth = TRUTH.copy()
    for z, y, x in SPECKS:
        truth[z - 1 : z + 2, y - 1 : y + 2, x - 1 : x + 2] = label
    return scan_of(truth, 1)


def test_air_is_settled_where_the_classifier_sees_air_too(model):
    scan = scan_of(TRUTH, 1)
    assert model.passes[0].air.cells(Levels.build(scan, 1), Box.of(SHAPE)).mean() > 0.5
    assert np.array_equal(model.segment(scan), model.with_last_pass(air=None).segment(scan))


def test_specks_are_kept_and_show_as_doubtful_and_a_hot_voxel_is_not(model):
    scan = with_specks(BONE)
    blind = model.with_last_pass(shortcut=None, classifier=model.passes[0].classifier.shifted(np.array([99.0, 0, 0])))
    assert (model.segment(scan)[*SPECKS.T] == BONE).all()
    scan[18, 27, 110] = 4000
    shares = blind.probabilities(scan)
    assert np.allclose(shares.sum(axis=0), 1) and np.allclose(shares[:, *SPECKS.T].T, (0.4, 0, 0.6), atol=1e-3)
    assert ndimage.label(shares.argmax(axis=0))[1] == len(SPECKS)


def test_air_is_read_without_a_halo_unless_a_voxel_stands_out(model):
    class Watched(Levels):
        def read(self, level, box):
            reads.extend([box] * (level == 0))
            return super().read(level, box)

    box, grey = Box((0, 0, 96), (56, 96, 136)), GreyMap(np.zeros(SHAPE[0], "f4"), 1)
    for is_hot in (False, True):
        (scan := scan_of(TRUTH, 1))[1, 1, 97] = 4000 if is_hot else 1000
        reads, levels = [], Levels.build(scan, 4)
        found = np.zeros((3, *SHAPE), "f4")
        with model.view(Watched(levels.arrays), grey, box, CPU) as volume:
            for part, probabilities in model.regions(volume, box):
                found[:, *part.slices] = probabilities
        assert reads == [box, model.reads(box, SHAPE)[0]][: 1 + is_hot]
        assert np.array_equal(found[:, *box.slices], model.predictor.probabilities(levels, box))


def test_blocks_do_not_show(model):
    volume, whole = Levels.build(with_specks(BONE), 4), Box.of(SHAPE)
    expected = model.predictor.probabilities(volume, whole)
    for box in whole.split((31, 47, 43)):
        assert np.array_equal(model.predictor.probabilities(volume, box), expected[:, *box.slices])


def test_nothing_is_settled_if_a_cavity_is_as_dark_as_air_and_common_dust_is_no_speck():
    def air_for(truth, scan):
        return air_of([Surroundings.of(Levels.build(scan, 3), Box.of(SHAPE), np.uint8(truth - 1))], 3, True)

    hollow = ball((29, FLESH), (24, BONE))
    assert air_for(hollow, scan_of(np.where(hollow == BONE, AIR, hollow))).brightest_around is None
    clean, dusty = air_for(TRUTH, scan_of(TRUTH)), air_for(TRUTH, with_specks(BONE))
    assert clean.brightest_around < GREYS[FLESH] and clean.dimmest_speck < GREYS[FLESH] < dusty.dimmest_speck
