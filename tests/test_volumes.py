"""Volumes are what people publish, so no classifier may inflate a rare class."""

import numpy as np
import pytest
from scipy import ndimage, special
from support import COMMITTEE, ingested, labels_of, quick, write_stack
from test_networks import BRIEF, TINY, needs_tensorflow

import mummyseg
from mummyseg.classifiers.base import Learner, Samples
from mummyseg.stages.train import train
from mummyseg.training.calibration import Predictions, held_out_shifts, matching_shifts


@pytest.fixture(scope="module")
def faint(runner, tmp_path_factory):
    """A rare class with blurred, noisy borders. Weighed up and never weighed back, it grows by a quarter or more."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("faint")
    field = ndimage.gaussian_filter(rng.standard_normal((48, 96, 96)), 1.5)
    truth = (1 + (field > np.quantile(field, 0.94))).astype(np.uint8)
    scan = ndimage.gaussian_filter(1000.0 * truth, 1) + rng.normal(0, 250, truth.shape)
    project = ingested(runner, write_stack(folder / "scan.tif", scan.astype("f4")), folder / "project")
    labels = write_stack(folder / "labels.tif", truth * (np.arange(48) % 6 == 2)[:, None, None])
    return project, labels_of(labels, project), scan.astype("f4"), truth


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"classifier": {"kind": "forest", "trees": 16, "depth": 8}, "balance": 1, "shortcut": None},
        {"classifier": {"kind": "logistic"}, "balance": 1, "shortcut": None},
        {"classifier": {"kind": "perceptron", "layers": [8], "batches": 500}, "shortcut": None},
        {"classifier": COMMITTEE, "nearness": True},
        {"smoothing": 1},
        pytest.param(
            {"network": TINY["unet"], "training": BRIEF | {"loss": "cross-entropy", "weights": "median-frequency"}},
            marks=needs_tensorflow,
        ),
        pytest.param(
            {"network": TINY["unet"], "training": BRIEF | {"held_out": 0.25}, "smoothing": 1}, marks=needs_tensorflow
        ),
    ],
    ids=["boosted", "forest", "logistic", "perceptron", "committee", "smoothed", "network", "smoothed network"],
)
def test_a_rare_class_keeps_its_volume(runner, faint, changes):
    project, labels, scan, truth = faint
    train(project, runner, labels, quick(drift=False, **changes))
    found = mummyseg.load_model(project.model).segment(scan)
    assert np.sum(found == 2) == pytest.approx(np.sum(truth == 2), rel=0.06)


@pytest.mark.parametrize("kind", ["xgboost", "forest", "logistic", "perceptron"])
@pytest.mark.parametrize("present", [(0, 1, 2), (0, 2)])
def test_a_shifted_classifier_multiplies_its_odds(kind, present):
    rng, shifts = np.random.default_rng(0), np.array([0.3, -1.2, 0.8], "f4")
    classes = rng.choice(present, 600)
    features = (classes[:, None] + rng.standard_normal((600, 3))).astype("f4")
    options = {"forest": {"depth": 3, "early_exit": False}, "perceptron": {"batches": 50}}.get(kind, {})
    learner = Learner.model_validate({"kind": kind} | options)
    classifier = learner.fit(Samples(features, classes, np.ones(600, "f4"), np.zeros(600, int), 3))
    expected = classifier.predict(features) * np.exp(shifts)
    found = classifier.shifted(shifts).predict(features)
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-4)


def test_shifts_give_each_class_its_weighed_size_and_leave_a_clear_case_alone():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 20_000, p=[0.8, 0.15, 0.05])
    scores, weights = 2 * np.eye(4)[classes] + rng.standard_normal((20_000, 4)), np.array([5.0, 1, 2])[classes]
    scores[:, 3] = -9
    start = np.array([0, 0, 0, 0.5])
    shifts = matching_shifts(Predictions(special.softmax(scores, 1), classes, weights), start)
    won = np.bincount((scores + shifts).argmax(axis=1), weights)
    assert won == pytest.approx(np.bincount(classes, weights), rel=0.01) and shifts[3] == 0.5
    certain = Predictions(np.eye(4, dtype="f4")[classes], classes, weights)
    assert held_out_shifts(certain, certain, start) == pytest.approx(start)
