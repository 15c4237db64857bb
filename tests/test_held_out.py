"""What held-out bands settle: the score, the members' weights, nearness, and how sure a model is."""

import numpy as np
import pytest
from scipy import ndimage, optimize, special
from support import COMMITTEE, QUICK_VALUES, ingested, labels_of, quick, result_by_arrays, stored, write_stack

import mummyseg
from mummyseg.classifiers.base import Learner, Samples
from mummyseg.classifiers.perceptron import Perceptron
from mummyseg.core.scores import confusion_matrix, mean_iou
from mummyseg.kernels.descent import descend
from mummyseg.settings.presets import Settings, load_settings
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.train import train
from mummyseg.training.folds import Bands
from mummyseg.training.search import space
from mummyseg.training.stacking import stacked

POOLED = QUICK_VALUES | {"classifier": COMMITTEE, "folds": 4, "nearness": True, "self_training": False, "drift": False}


def on_slices(truth, slices):
    return truth * np.isin(np.arange(len(truth)), slices)[:, None, None]


def overlap(truth, found):
    return mean_iou(confusion_matrix(truth, found, int(truth.max()) + 1))


@pytest.fixture(scope="module")
def twins():
    """Two rods that look alike, so that only their labels tell which is which. A ball lies on one labelled slice."""
    z, y, x = np.indices((48, 64, 96))
    truth = np.ones(z.shape, np.uint8)
    truth[np.hypot(y - 20 - z / 8, x - 24) < 9] = 2
    truth[np.hypot(y - 20 - z / 8, x - 72) < 9] = 3
    truth[np.hypot(np.hypot(y - 48, x - 48), 2 * (z - 20)) < 13] = 4
    scan = np.array([0, 0, 100, 100, 200])[truth] + np.random.default_rng(0).normal(0, 20, z.shape)
    labels = on_slices(truth, range(4, 48, 8))
    return scan.astype("f4"), labels, truth, mummyseg.fit(scan.astype("f4"), labels, config=POOLED)


def test_nearness_tells_twins_apart_and_the_score_keeps_a_class_of_one_slice(twins):
    scan, labels, truth, model = twins
    plain = mummyseg.fit(scan, labels, config=POOLED | {"nearness": False})
    assert overlap(truth, plain.segment(scan)) < 75 and (true := overlap(truth, model.segment(scan))) > 90
    low, high = (held_out := model.history.held_out).mean_iou_spread
    assert held_out.mean_iou == pytest.approx(true, abs=10) and low < held_out.mean_iou < high


def test_nearness_is_saved_and_holds_only_in_its_own_scan(twins, tmp_path):
    scan, _, _, model = twins
    model.save(tmp_path / "model.mummyseg")
    assert np.array_equal(mummyseg.load_model(tmp_path / "model.mummyseg").segment(scan), model.segment(scan))
    forgetful = model.with_last_pass(nearness=None)
    assert not np.array_equal(forgetful.segment(scan), model.segment(scan))
    for other in (scan[:, :, ::-1], np.concatenate([scan, scan])):
        assert np.array_equal(model.segment(other), forgetful.segment(other))


@pytest.mark.parametrize("changes", [{}, {"shortcut": None}])
def test_blocks_do_not_show_with_nearness(runner, twins, tmp_path, changes):
    scan, labels, truth, _ = twins
    project = ingested(runner, write_stack(tmp_path / "scan.tif", scan), tmp_path / "project")
    given = labels_of(write_stack(tmp_path / "labels.tif", labels), project)
    train(project, runner, given, Settings.model_validate(POOLED | changes))
    segment(project, runner, SegmentOptions(block_size=(8, 24, 40)))
    expected = result_by_arrays(mummyseg.load_model(project.model), scan, labels)
    assert np.array_equal(stored(project.segmentation), expected) and overlap(truth, expected) > 90


def test_nearness_stays_off_where_it_gains_nothing_and_probabilities_are_true():
    rng = np.random.default_rng(0)
    truth = (1 + (rng.random((40, 80, 80)) < 0.3)).astype(np.uint8)
    scan = (truth + rng.normal(0, 0.5, truth.shape)).astype("f4")
    model = mummyseg.fit(scan, on_slices(truth, range(2, 40, 8)), config=POOLED | {"balance": 0})
    assert not model.passes[0].nearness and model.passes[0].shortcut.passed_on < 0.5
    # Calibrating the volumes shifts the odds, but must not make them surer than they are.
    shares = model.probabilities(scan)
    sureness, is_right = shares.max(axis=0).ravel(), (1 + shares.argmax(axis=0) == truth).ravel()
    assert np.abs(np.bincount((10 * sureness).astype(int), sureness - is_right)).sum() / truth.size < 0.03


def test_labels_that_huddle_are_said_to_flatter(specimen):
    spread, huddled = (
        mummyseg.fit(scan, on_slices(truth, slices), config=QUICK_VALUES | {"shortcut": None})
        for scan, truth in [(np.tile(specimen.scan, (2, 1, 1)), np.tile(specimen.truth, (2, 1, 1)))]
        for slices in (range(5, 140, 12), (1, 2))
    )
    assert "flatter" in str(huddled) and "flatter" not in str(spread)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_held_out_voxels_lie_about_as_far_from_labels_as_the_scan_does(axis):
    is_labelled = np.moveaxis(on_slices(np.ones((120, 120, 120), bool), range(6, 120, 12)), 0, axis)
    usual, positions = ndimage.distance_transform_edt(~is_labelled).mean(), np.argwhere(is_labelled)
    planes = [axis * 2**30 + index for index in range(6, 120, 12)]
    folds = Bands.across(4, positions, planes, usual, (1, 1, 1)).fold_at(positions)
    assert np.bincount(folds) / len(folds) == pytest.approx(0.25, abs=0.02)
    is_labelled[*positions[folds == 0].T] = False
    assert 1 < ndimage.distance_transform_edt(~is_labelled)[*positions[folds == 0].T].mean() / usual < 1.5


def test_stacking_finds_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = 3 * rng.standard_normal((3, 4, 20_000)).astype("f4")
    classes = (0.8 * scores[0] + 0.3 * scores[1] + rng.gumbel(size=scores[0].shape)).argmax(axis=0)
    weights, _ = stacked(scores, classes, np.ones(len(classes)), [0.5, 0.5, 0.5])
    assert weights == pytest.approx([0.8, 0.3, 0], abs=0.08)


def test_a_committee_multiplies_its_members_and_one_may_see_only_fine_columns():
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=900)
    features = (classes[:, None] + rng.standard_normal((900, 4))).astype("f4")
    samples = Samples(features, classes, np.ones(900, "f4"), np.zeros(900, int), 3)
    committee = Learner.model_validate(COMMITTEE).suited_to([0, 0, 1, 2], strokes=False)
    network, trees = (each.learner for each in committee.members)
    fine = trees.fit(Samples(features[:, :2], *list(vars(samples).values())[1:])).predict(features[:, :2])
    expected = special.softmax(0.5 * np.log(network.fit(samples).predict(features) * fine) + [0, 1, -1], axis=1)
    np.testing.assert_allclose(committee.fit(samples).shifted([0, 1, -1]).predict(features), expected, atol=1e-4)


@pytest.mark.parametrize("mixed", [False, True])
def test_the_perceptron_descends_the_gradient_of_its_loss_by_adam(mixed):
    rng, widths, steps = np.random.default_rng(0), np.array([3, 5, 4, 2]), 6
    inputs, offsets, targets = rng.standard_normal((20, 3)), rng.standard_normal((20, 2)), rng.dirichlet([1, 1], 20)
    batches, shares = rng.integers(20, size=(steps, 8)), rng.random((steps, 8)) if mixed else np.ones((steps, 8))
    start, rates = rng.normal(0, 0.7, 20 + 24 + 10), np.linspace(0.05, 0.01, steps)

    def loss(parameters, drawn, share):
        values, wanted = (share * each[drawn] + (1 - share) * each[drawn[::-1]] for each in (inputs, targets))
        matrices = [
            each.reshape(-1, width) for each, width in zip(np.split(parameters, [20, 44]), widths[1:], strict=True)
        ]
        for matrix in matrices:
            values = np.maximum(scores := values @ matrix[1:] + matrix[0], 0)
        penalty = sum(np.sum(matrix[1:] ** 2) for matrix in matrices) * 0.3 / 2
        return (penalty - np.sum(wanted * special.log_softmax(scores + offsets[drawn], axis=1))) / len(drawn)

    expected, mean, square = start, 0, 0
    for step, (drawn, share, rate) in enumerate(zip(batches, shares[..., None], rates, strict=True), 1):
        slopes = optimize.approx_fprime(expected, loss, 1e-7, drawn, share)
        mean, square = 0.9 * mean + 0.1 * slopes, 0.99 * square + 0.01 * slopes**2
        expected = expected * (1 - rate * 0.2) - rate * mean / np.sqrt(square / (1 - 0.99**step) + 1e-16)
    *samples, shares, rates, found = (each.astype("f4") for each in (inputs, targets, offsets, shares, rates, start))
    descend(*samples, batches, shares, rates, np.float32(0.3), np.float32(0.2), widths, found)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_perceptron_copies_a_teachers_probabilities():
    features = np.random.default_rng(0).standard_normal((2000, 2)).astype("f4")
    shares = special.softmax(features, axis=1)
    samples = Samples(features, shares.argmax(axis=1), np.ones(2000, "f4"), np.zeros(2000, int), 2, shares=shares)
    assert np.abs(Perceptron(layers=(16,), batches=500).fit(samples).predict(features) - shares).mean() < 0.02


def test_the_scan_and_self_training_draw_in_a_rare_class_whose_strokes_avoid_its_borders():
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.standard_normal((32, 96, 96)), 2.5)
    truth = (1 + (field > np.quantile(field, 0.95))).astype(np.uint8)
    scan = (ndimage.gaussian_filter(100.0 * truth, 1) + rng.normal(0, 90, truth.shape)).astype("f4")
    strokes = np.zeros_like(truth)
    for label, depth in (1, 5), (2, 1):
        inner = np.flatnonzero(on_slices(ndimage.binary_erosion(truth == label, iterations=depth), range(2, 32, 4)))
        strokes.flat[rng.choice(inner, 500, replace=False)] = label
    model = mummyseg.fit(scan, strokes, config=POOLED | {"shortcut": None})
    classifier = model.passes[0].classifier
    unaided = model.with_last_pass(classifier=classifier.shifted(np.negative(classifier.shifts)))
    with_scan, without = (np.sum(each.segment(scan) == 2) / np.sum(truth == 2) - 1 for each in (model, unaided))
    assert model.history.held_out is None and abs(with_scan) < 0.8 * without
    self_trained = mummyseg.fit(scan, strokes, config=POOLED | {"shortcut": None, "self_training": True})
    assert overlap(truth, self_trained.segment(scan)) > overlap(truth, model.segment(scan))


def test_tuning_gives_its_trees_back_to_the_committee():
    base = load_settings()
    wide = space("wide", base)
    trial = Settings.model_validate(base.model_dump(mode="json") | wide.changes(wide.start | {"depth": 3}))
    tuned = (others := list(wide.completed(trial).classifier.members)).pop(1)
    assert trial.classifier.kind == "xgboost" and tuned.learner.depth == 3
    assert others == [each for at, each in enumerate(base.classifier.members) if at != 1]


def test_the_first_suggestions_span_the_specimen_and_pass_over_noisy_air(runner, specimen, tmp_path):
    scan = np.random.default_rng(0).normal(np.median(specimen.scan[specimen.truth == 2]), 1500, (200, 45, 53))
    scan[100:170] = specimen.scan
    project = ingested(runner, write_stack(tmp_path / "scan.tif", scan.astype("f4")), tmp_path / "project")
    chosen = [each.z for each in mummyseg.suggest(project.root, count=5).slices]
    assert chosen == pytest.approx([107, 121, 135, 149, 163], abs=7)
    assert [each.z for each in mummyseg.suggest(project.root, count=999).slices] == list(range(200))
    labels = np.zeros(scan.shape, np.uint8)
    labels[105] = specimen.truth[5]
    train(project, runner, labels_of(write_stack(tmp_path / "labels.tif", labels), project), quick(shortcut=None))
    assert 135 < mummyseg.suggest(project.root, count=1).slices[0].z < 170
