"""Pruning features, the network that takes a committee's place, and the glance before the student."""

import numpy as np
import pytest
from scipy import special
from support import COMMITTEE, QUICK_VALUES, ingested, labels_of, make_specimen, quick, write_stack

import mummyseg
from mummyseg.classifiers.base import Samples
from mummyseg.classifiers.cascade import Cascade
from mummyseg.classifiers.committee import Pooled
from mummyseg.classifiers.network import Network
from mummyseg.core.geometry import Box
from mummyseg.features.bank import FeatureBank
from mummyseg.features.gaussian import Gaussian
from mummyseg.features.morphology import Morphology
from mummyseg.features.tile import TileFeatures
from mummyseg.imaging.volumes import Levels
from mummyseg.settings.presets import load_settings
from mummyseg.stages.train import Update, train
from mummyseg.training.pruning import best_columns, best_features
from mummyseg.training.understudy import with_understudy

SPACING = 1.5, 1, 1
FEATURES = [*QUICK_VALUES["features"], {"kind": "gaussian", "sigmas": [3, 4]}]
SHORTCUT = QUICK_VALUES["shortcut"] | {
    "glance": 4,
    "student": {"kind": "perceptron", "layers": [16], "batches": 3000},
    "understudy": {"work": 8, "network": {"layers": [16], "batches": 2000}},
}
CONFIG = QUICK_VALUES | {"features": FEATURES, "classifier": COMMITTEE, "shortcut": SHORTCUT}


@pytest.fixture(scope="module")
def model(specimen):
    return mummyseg.fit(specimen.scan, specimen.sparse, config=CONFIG)


@pytest.mark.parametrize("seed", range(3))
def test_kept_parts_of_a_feature_give_the_same_columns(seed):
    rng = np.random.default_rng(seed)
    levels, box = Levels.build(rng.random((9, 10, 11), np.float32), 4), Box((1, 2, 3), (4, 9, 9))

    def columns(features):
        bank = FeatureBank(features, SPACING)
        return dict(zip(bank.columns, TileFeatures(bank.compute(levels, box)).at(np.arange(box.size)), strict=True))

    for feature in (each.fitted(rng.random(99)) for each in load_settings().features):
        wanted = set(rng.choice(feature.columns(), 2).tolist())
        parts, whole = feature.keeping(wanted), columns([feature])
        assert wanted <= {name for part in parts for name in part.columns()} and not feature.keeping(set())
        assert all(np.array_equal(values, whole[name]) for name, values in columns(parts).items())


def lessons_on(column_count, scores_of):
    features = np.random.default_rng(0).standard_normal((5000, column_count)).astype("f4")
    return Samples.taught(
        features, special.softmax(np.column_stack([scores_of(features), np.zeros(5000)]), 1).astype("f4")
    )


def test_the_columns_that_matter_are_kept():
    assert best_columns(lessons_on(20, lambda x: 3 * x[:, 4] - 4 * np.abs(x[:, 17])), 2).tolist() == [4, 17]


def test_of_two_features_that_tell_as_much_the_cheaper_is_kept():
    dear, cheap = Gaussian(sigmas=(20,), measures=("value",)), Morphology(radius=1, operations=("minimum",), scale=1)
    lessons = lessons_on(2, lambda x: 2 * x[:, 0] + 2 * x[:, 1])
    features, columns = best_features(lessons, [cheap, dear], SPACING, dear.work(SPACING) + 0.3)
    assert features == [cheap] and columns.tolist() == [1]


def test_an_understudy_computes_less_and_labels_as_well(model, specimen, tmp_path):
    committee = mummyseg.fit(specimen.scan, specimen.sparse, config=CONFIG | {"shortcut": None})
    assert isinstance(model.passes[0].classifier, Network) and isinstance(committee.passes[0].classifier, Pooled)
    assert model.has_understudy and not committee.has_understudy
    assert set(model.columns()) < set(committee.columns()) and len(model.columns()) < len(committee.columns()) * 0.7
    model.save(tmp_path / "a.mummyseg")
    labels, theirs = (
        mummyseg.load_model(tmp_path / "a.mummyseg").segment(specimen.scan),
        committee.segment(specimen.scan),
    )
    assert np.mean(labels == specimen.truth) > np.mean(theirs == specimen.truth) - 0.005
    assert np.unique(labels, return_counts=True)[1] == pytest.approx(np.unique(theirs, return_counts=True)[1], rel=0.01)


def test_a_glance_leaves_just_the_close_calls_to_the_student(specimen):
    model = mummyseg.fit(specimen.scan, specimen.sparse, config=QUICK_VALUES | {"shortcut": SHORTCUT})
    cascade = model.passes[0].shortcut.student
    assert isinstance(cascade, Cascade)
    rows = model.history.kept[0].features[:, model.passes[0].shortcut.columns]
    glance, closer = cascade.glance.predict(rows[:, : cascade.column_count]), cascade.closer.predict(rows)
    is_plain = np.diff(np.sort(glance)[:, -2:])[:, 0] >= np.float32(cascade.leads)[glance.argmax(axis=1)]
    assert 0.5 < is_plain.mean() < 1
    assert np.array_equal(cascade.predict(rows), np.where(is_plain[:, None], glance, closer))


def test_the_committee_stays_if_no_network_can_copy_it(model):
    rng, full = np.random.default_rng(0), model.with_last_pass(features=model.history.features)
    noise = rng.standard_normal((60_000, len(full.columns()))).astype("f4")
    taught = Samples.taught(noise, np.eye(3, dtype="f4")[rng.integers(3, size=len(noise))])
    settings = quick(shortcut=SHORTCUT).shortcut.understudy
    assert with_understudy(full, taught, settings) is None
    plain = Samples.taught(noise, special.softmax(4 * noise[:, :3], axis=1))
    assert with_understudy(full, plain, settings.replaced(work=99))


def test_an_update_builds_on_all_the_features_and_keeps_its_committee(model, runner, tmp_path):
    other = make_specimen(seed=1)
    model.save(tmp_path / "a.mummyseg")
    project = ingested(runner, write_stack(tmp_path / "scan.tif", other.scan), tmp_path / "project")
    update = Update.of(tmp_path / "a.mummyseg", "same")
    train(
        project,
        runner,
        labels_of(write_stack(tmp_path / "l.tif", other.sparse), project),
        update.history.settings,
        update,
    )
    updated = mummyseg.load_model(project.model)
    assert updated.passes[0].features == model.history.features and isinstance(updated.passes[0].classifier, Pooled)
    assert np.mean(updated.segment(other.scan) == other.truth) > 0.9
