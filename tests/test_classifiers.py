import numpy as np
import pytest
from scipy import special
from sklearn import ensemble, linear_model, neural_network, tree

from mummyseg.classifiers.base import Learner, Samples, thinned
from mummyseg.classifiers.boosting import Boosting, from_xgboost
from mummyseg.classifiers.network import Network, Scaling
from mummyseg.classifiers.tensorflow_network import TensorflowNetwork, from_keras
from mummyseg.kernels.decisions import decide, softmax
from mummyseg.training.sampling import balanced

LEARNERS = [
    {"kind": "forest", "trees": 8},
    {"kind": "tree"},
    {"kind": "logistic"},
    {"kind": "perceptron", "layers": [9, 5], "batches": 500},
    {"kind": "xgboost", "rounds": 15, "column_share": 1, "focus": 1000},
    {"kind": "network", "layers": [16, 8], "epochs": 8, "initial_spread": 0.3, "dropout": 0.05},
]


def make_samples(class_count, count=3000, seed=0, shares=None, distance=1.5):
    rng = np.random.default_rng(seed)
    classes = rng.choice(class_count, count, p=shares)
    features = rng.standard_normal((count, 7)) + distance * np.eye(7)[classes]
    # Whole numbers put values exactly on thresholds.
    features = (features * [1, 10, 1000, 3, 1, 1, 1e-3]).astype(np.float32)
    features[:, 1] = features[:, 1].round()
    return Samples(features, classes, np.ones(count, np.float32), np.zeros(count, int), class_count)


def learner(description):
    if description["kind"] == "network":
        pytest.importorskip("tensorflow")
    return Learner.model_validate(description)


@pytest.fixture(params=[2, 4])
def data(request):
    samples = make_samples(request.param)
    return samples, np.vstack([samples.features[:500], make_samples(request.param, 2777, 1).features])


def test_forest_equals_scikit_learn(data):
    samples, unseen = data
    theirs = ensemble.RandomForestClassifier(24, max_depth=16, random_state=0)
    expected = theirs.fit(samples.features, samples.classes, samples.weights).predict_proba(unseen)
    full, early = (learner({"kind": "forest", "trees": 24, "early_exit": on}).fit(samples) for on in (False, True))
    np.testing.assert_allclose(full.predict(unseen), expected, atol=1e-6)
    assert np.array_equal(early.predict(unseen).argmax(axis=1), full.predict(unseen).argmax(axis=1))
    assert not np.allclose(early.predict(unseen), expected, atol=1e-3), "no voxel left early"
    np.testing.assert_allclose(full.importances(7), theirs.feature_importances_, atol=1e-6)


def test_decision_tree_equals_scikit_learn(data):
    samples, unseen = data
    theirs = tree.DecisionTreeClassifier(max_depth=16, min_samples_leaf=5, random_state=0)
    expected = theirs.fit(samples.features, samples.classes).predict_proba(unseen)
    np.testing.assert_allclose(learner({"kind": "tree"}).fit(samples).predict(unseen), expected, atol=1e-6)


@pytest.mark.parametrize(("depth", "bins"), [(1, 16), (8, 255)])
def test_boosted_trees_equal_xgboost(data, depth, bins):
    samples, unseen = data
    booster = Boosting(rounds=30, depth=depth, bins=bins, penalty=0, column_share=0.6).booster(samples, 1)
    ours = from_xgboost(booster)
    ours.check(7, samples.class_count)
    np.testing.assert_allclose(ours.predict(unseen), booster.inplace_predict(unseen), atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_logistic_regression_and_perceptron_equal_scikit_learn(data):
    samples, unseen = data
    scaling = Scaling.of(samples.features)
    theirs = linear_model.LogisticRegression(l1_ratio=1, solver="saga", max_iter=50, random_state=0)
    expected = theirs.fit(scaling(samples.features), samples.classes).predict_proba(scaling(unseen))
    np.testing.assert_allclose(learner({"kind": "logistic"}).fit(samples).predict(unseen), expected, atol=1e-4)
    scaling = Scaling.of(samples.features, squash=0.5)
    theirs = neural_network.MLPClassifier((13, 6), max_iter=20, random_state=0)
    theirs.fit(scaling(samples.features), samples.classes)
    ours = Network.of(scaling, theirs.coefs_, theirs.intercepts_)
    np.testing.assert_allclose(ours.predict(unseen), theirs.predict_proba(scaling(unseen)), atol=1e-5)


def test_network_equals_tensorflow():
    tensorflow = pytest.importorskip("tensorflow")
    samples, unseen = make_samples(3), make_samples(3, 999, 1).features
    scaling = Scaling.of(samples.features)
    theirs = TensorflowNetwork(layers=(32, 16), epochs=3).keras_model(samples, scaling, 1)
    expected = tensorflow.nn.softmax(theirs(scaling(unseen))).numpy()
    np.testing.assert_allclose(from_keras(theirs, scaling).predict(unseen), expected, atol=1e-5)


@pytest.mark.parametrize("description", LEARNERS, ids=lambda each: each["kind"])
def test_rare_and_absent_classes_and_batch_independence(description):
    shares = [0.69, 0, 0.3, 0.01]
    samples, unseen = (make_samples(4, 6000, seed, shares, distance=4) for seed in (0, 1))
    classifier = learner(description).fit(balanced(samples, 0.6))
    classifier.check(7, 4)
    probabilities = classifier.predict(unseen.features)
    assert (probabilities[:, 1] == 0).all()
    assert np.mean(probabilities[unseen.classes == 3].argmax(axis=1) == 3) > 0.8
    assert np.mean(probabilities.argmax(axis=1) == unseen.classes) > 0.95
    for part in (slice(0, 1), slice(5, 38), slice(1000, 3333)):
        assert np.array_equal(classifier.predict(unseen.features[part]), probabilities[part])
    assert classifier.importances(7).argmax() in (0, 2, 3)


def test_thinning_keeps_the_weight_of_each_class():
    samples = make_samples(2, 50_000, shares=[0.98, 0.02])
    kept = thinned(samples, np.where(samples.classes == 1, 100.0, 1.0), 5000)
    assert len(kept.classes) == pytest.approx(5000, rel=0.05)
    assert np.bincount(kept.classes, kept.weights) == pytest.approx(np.bincount(samples.classes), rel=0.05)


def test_decide_gives_the_first_winner_and_its_lead():
    probabilities = np.random.default_rng(0).integers(0, 5, (6, 1000)).astype(np.float32) / 4
    winners, leads = decide(probabilities)
    assert np.array_equal(winners, probabilities.argmax(axis=0))
    assert np.array_equal(leads, np.diff(np.sort(probabilities, axis=0)[-2:], axis=0)[0])


@pytest.mark.parametrize("shape", [(2, 0), (3, 1), (2, 31), (5, 3, 41), (255, 70)])
def test_the_first_of_the_likeliest_wins_by_its_lead(shape):
    probabilities = np.random.default_rng(0).integers(0, 6, shape).astype(np.float32) / 7
    winners, leads = decide(probabilities)
    second, best = np.sort(probabilities, axis=0)[-2:]
    assert np.array_equal(winners, probabilities.argmax(axis=0)) and np.array_equal(leads, best - second)


@pytest.mark.parametrize("shape", [(2, 1), (3, 1500), (40, 3, 4, 5)])
def test_softmax_equals_scipy(shape):
    scores = np.random.default_rng(0).normal(50, 10, shape).astype("f4")
    expected = special.softmax((scores - scores.max(axis=0)).astype(float), axis=0)
    np.testing.assert_allclose(softmax(np.asfortranarray(scores)), expected, rtol=1e-6, atol=1e-17)
