import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import tifffile
from support import (
    IDS,
    LABELLED,
    QUICK,
    QUICK_VALUES,
    ingested,
    labels_of,
    make_specimen,
    quick,
    stored,
    write_specimen,
    write_stack,
)

import mummyseg
from mummyseg import MummysegError, load_model
from mummyseg.core.scores import confusion_matrix, iou
from mummyseg.io import ome
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.io.scan_info import ScanInfo
from mummyseg.project.scan import StoredScan
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.train import Update, train
from mummyseg.training.coverage import whole_slices
from mummyseg.training.patches import choose_patches
from mummyseg.training.sampling import assign_folds, quotas


def trained(runner, folder, scan, labels, settings, zero=None):
    project = ingested(runner, write_stack(folder / "scan.tif", scan), folder / "project")
    train(project, runner, labels_of(write_stack(folder / "labels.tif", labels), project, zero), settings)
    return project, load_model(project.model)


def test_training_is_repeatable_and_skipped_when_nothing_changed(runner, files, project):
    labels, before = labels_of(files.train, project), project.model.read_bytes()
    assert not train(project, runner, labels, QUICK).computed
    project.model.unlink()
    assert train(project, runner, labels, QUICK).computed
    assert project.model.read_bytes() == before


def test_zero_must_be_declared_and_both_readings_work(runner, specimen, tmp_path):
    labels = np.where(specimen.sparse == 2, 0, specimen.sparse)
    with pytest.raises(MummysegError, match=r"labels\.tif is 0.*zero='background'"):
        trained(runner, tmp_path, specimen.scan, labels, QUICK)
    _, model = trained(runner, tmp_path, specimen.scan, labels, QUICK, "background")
    assert np.mean(model.segment(specimen.scan) == np.where(specimen.truth == 2, 0, specimen.truth)) > 0.95
    project, model = trained(runner, tmp_path, specimen.scan, labels, QUICK, "unlabelled")
    whole = whole_slices(labels_of(tmp_path / "labels.tif", project, "unlabelled"))
    assert list(model.ids) == [7, 200] and model.history.scored_slices == len(whole) == 2
    assert sum(each.voxels for each in model.history.held_out.classes) == np.count_nonzero(labels[whole])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda labels: labels.transpose(0, 2, 1), "axes in the scan's order"),
        (lambda labels: labels[1:], "69×45×53 .* but the scan is 70×45×53"),
        (lambda labels: labels * 0, "only zeros"),
        (lambda labels: np.sign(labels), "only class 1"),
        (lambda labels: labels.astype("f4") / 4, "whole numbers"),
        (lambda labels: -labels.astype("i2"), "whole numbers"),
        (lambda labels: np.arange(labels.size, dtype="u2").reshape(labels.shape), "not grey values"),
    ],
)
def test_bad_labels_are_refused(specimen, finished, tmp_path, spoil, message):
    with pytest.raises(MummysegError, match=rf"bad\.tif.*{message}"):
        labels_of(write_stack(tmp_path / "bad.tif", spoil(specimen.sparse)), finished)


@pytest.mark.parametrize("kind", ["forest", "tree", "logistic", "perceptron", "xgboost"])
def test_ids_and_an_empty_class_survive_each_classifier(runner, specimen, project, tmp_path, kind):
    classes = [{"id": 5, "name": "unused"}, {"id": 2000, "name": "bone", "colour": [1, 2, 3]}]
    settings = quick(classifier={"kind": kind}, classes=classes, folds=0, shortcut=None, samples_per_class=1500)
    wide = np.array([2, 7, 2000], np.uint16)
    labels = write_stack(tmp_path / "wide.tif", np.where(specimen.sparse == 200, wide[2], specimen.sparse))
    train(project, runner, labels_of(labels, project), settings)
    segment(project, runner, SegmentOptions())
    assert np.mean(stored(project.segmentation) == wide[np.searchsorted(IDS, specimen.truth)]) > 0.93
    legend = ome.read_legend(project.segmentation)
    assert [each.id for each in legend] == [2, 5, 7, 2000]
    assert (legend[-1].name, legend[-1].colour) == ("bone", (1, 2, 3))


def test_a_network_model_predicts_without_any_training_library(runner, files, project):
    pytest.importorskip("tensorflow")
    settings = quick(classifier={"kind": "network", "layers": [8, 8], "epochs": 2}, folds=0)
    train(project, runner, labels_of(files.train, project), settings)
    script = (
        "import sys, numpy, mummyseg\n"
        "sys.modules.update(tensorflow=None, keras=None, sklearn=None, xgboost=None)\n"
        "print(mummyseg.load_model(sys.argv[1]).segment(numpy.full((2, 3, 4), 40000), grey='same').max())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, project.model], text=True).strip() == "200"


def test_held_out_scores_cannot_be_earned_by_memorising(runner, specimen, tmp_path):
    labels = np.zeros_like(specimen.truth)
    labels[LABELLED] = np.random.default_rng(0).integers(1, 3, labels[LABELLED].shape)
    _, model = trained(runner, tmp_path, specimen.scan, labels, quick(classifier={"kind": "forest", "depth": 40}))
    assert np.mean(model.segment(specimen.scan)[LABELLED] == labels[LABELLED]) > 0.95
    assert model.history.held_out.accuracy == pytest.approx(50, abs=3)


def test_one_labelled_slice_is_enough(runner, specimen, tmp_path):
    _, model = trained(runner, tmp_path, specimen.scan, specimen.truth * (np.arange(70) == 30)[:, None, None], QUICK)
    assert model.history.held_out is None
    assert np.mean(model.segment(specimen.scan) == specimen.truth) > 0.9


def test_the_shortcut_keeps_within_its_recorded_margin(specimen, finished):
    model = load_model(finished.model)
    plain = model.model_copy(update={"passes": (model.passes[0].model_copy(update={"shortcut": None}),)})
    with_it, without = (np.searchsorted(IDS, each.segment(specimen.scan)) for each in (model, plain))
    changed = 100 - iou(confusion_matrix(without, with_it, 3))
    assert changed == pytest.approx(model.passes[0].shortcut.changed, abs=0.15)
    assert 0 < max(model.passes[0].shortcut.changed) <= 0.5


@pytest.mark.parametrize("period", [3, 5], ids=["labelled slices equally bright", "unequally"])
def test_drift_is_levelled(runner, specimen, finished, tmp_path, period):
    scan = (specimen.scan + 4000 * np.sin(np.arange(70) / period)[:, None, None]).astype("f4")
    _, model = trained(runner, tmp_path, scan, specimen.sparse, QUICK)
    assert model.grey.drift_quantile is not None
    assert np.mean(model.segment(scan) == specimen.truth) > 0.95
    assert load_model(finished.model).grey.drift_quantile is None


def test_drift_is_levelled_in_a_masked_scan(runner, specimen, tmp_path):
    scan = (specimen.scan + 4000 * np.sin(np.arange(70) / 5)[:, None, None]).astype("f4")
    masked, labels = (np.pad(each, ((0, 0), (0, 0), (0, 15))) for each in (scan, specimen.sparse))
    project = ingested(runner, write_stack(tmp_path / "scan.tif", masked), tmp_path / "project")
    train(project, runner, labels_of(write_stack(tmp_path / "labels.tif", labels), project, "unlabelled"), QUICK)
    grey = load_model(project.model).grey.map_for(StoredScan.of(project).greys, "same")
    assert np.corrcoef(grey.offsets, np.sin(np.arange(70) / 5))[0, 1] > 0.95


def test_real_layers_along_z_are_not_levelled(runner, tmp_path):
    truth = np.broadcast_to((np.arange(70) // 35 + 1)[:, None, None], (70, 20, 20)).astype("u1")
    scan = (100 * truth + np.random.default_rng(0).normal(0, 10, truth.shape)).astype("f4")
    labels = truth * np.isin(np.arange(70), LABELLED)[:, None, None]
    _, model = trained(runner, tmp_path, scan, labels, quick(features=[{"kind": "voxel"}]))
    assert np.mean(model.segment(scan) == truth) > 0.99


def test_cleanup_is_switched_on_only_where_it_helps(runner, specimen, tmp_path):
    automatic = dict.fromkeys(("smoothing", "islands", "holes"), "auto")
    settings = quick(features=[{"kind": "voxel"}], classifier={"kind": "tree"}, shortcut=None, **automatic)
    for name, scan, expected in (("noisy", specimen.scan, True), ("clean", make_specimen(noise=1).scan, False)):
        (tmp_path / name).mkdir()
        _, model = trained(runner, tmp_path / name, scan, specimen.sparse, settings)
        assert bool(model.field or model.islands) == expected


def test_another_specimen_is_reconciled_or_refused(finished):
    model, other = load_model(finished.model), make_specimen(seed=1)
    assert np.mean(model.segment(other.scan, (20, 20, 20.5)) == other.truth) > 0.95
    eight_bit = (other.scan // 256 + 30).astype(np.uint8)
    with pytest.raises(MummysegError, match="grey='match'"):
        model.segment(eight_bit)
    assert np.mean(model.segment(eight_bit, grey="match") == other.truth) > 0.94
    with pytest.raises(MummysegError, match=r"20×20×20 µm, but this scan has voxels of 100×100×100"):
        model.segment(other.scan, (100, 100, 100))


def test_an_update_learns_a_new_class_and_remembers_the_old(runner, specimen, finished, tmp_path):
    other = make_specimen(seed=1)
    bright = other.truth == 200
    other.scan[bright] -= 14_000
    other.truth[bright] = 9
    files = write_specimen(other, tmp_path)
    project = ingested(runner, files.scan, tmp_path / "project", (20, 20, 20))
    labels = labels_of(files.train, project)
    train(project, runner, labels, QUICK, Update.of(finished.model, "same"))
    model = load_model(project.model)
    assert len(model.history.specimens) == 2
    for each in (specimen, other):
        assert np.mean(model.segment(each.scan, grey="same") == each.truth) > 0.95
    with pytest.raises(MummysegError, match="already learnt"):
        train(project, runner, labels, QUICK, Update.of(project.model, "same"))


def test_a_model_updated_on_another_grey_scale_segments_on_that_scale(runner, finished, tmp_path):
    other = make_specimen(seed=1)
    other.scan = (other.scan // 256 + 30).astype(np.uint8)
    files = write_specimen(other, tmp_path)
    project = ingested(runner, files.scan, tmp_path / "project")
    with pytest.raises(MummysegError, match="`voxel_size`"):
        segment(project, runner, SegmentOptions(model=finished.model, grey="match"))
    ingested(runner, files.scan, project.root, (20, 20, 20))
    train(project, runner, labels_of(files.train, project), QUICK, Update.of(finished.model, "match"))
    segment(project, runner, SegmentOptions())
    assert np.mean(stored(project.segmentation) == other.truth) > 0.94


def test_a_draw_of_patches_has_every_class_in_every_fold(tmp_path):
    labels = np.ones((4, 1500, 1500), np.uint8)
    labels[:, 700:703, 900:903] = 2
    read = LabelFiles.open(
        write_stack(tmp_path / "labels.tif", labels),
        ScanInfo(source=tmp_path, shape=labels.shape, dtype="uint8", voxel_size_um=None),
    ).read(None)
    patches = choose_patches(read, 2**20, folds={0: 0, 1: 1, 2: 0, 3: 1})
    assert len(patches) > 12 and sum(patch.box.size for patch in patches) <= 2**20
    assert {patch.plane % 2 for patch in patches if 2 in patch.counts} == {0, 1}
    assert all(np.array_equal(patch.classes([1, 2]) + 1, labels[patch.box.slices]) for patch in patches)


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(entries["model.json"])
    change(document, entries)
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in (entries | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return target


@pytest.mark.parametrize(
    "spoil", [lambda array: array + 1000, lambda array: array[1:], lambda array: array.astype(object)]
)
def test_a_model_with_unfit_arrays_or_a_pickle_is_refused(finished, tmp_path, spoil):
    def change(document, entries):
        name, buffer = document["passes"][0]["classifier"]["columns"], io.BytesIO()
        np.save(buffer, spoil(np.load(io.BytesIO(entries[name]))))
        entries[name] = buffer.getvalue()

    with pytest.raises(MummysegError, match="is damaged"):
        load_model(rewritten(finished.model, tmp_path / "model", change))


def test_a_newer_or_cut_model_is_refused(finished, tmp_path):
    with pytest.raises(MummysegError, match="newer mummyseg"):
        load_model(rewritten(finished.model, tmp_path / "model", lambda document, _: document.update(format=6)))
    (tmp_path / "model").write_bytes(finished.model.read_bytes()[:5000])
    with pytest.raises(MummysegError, match="is damaged"):
        load_model(tmp_path / "model")


def test_quotas_cap_each_class_and_close_slices_share_a_fold():
    counts = np.array([[1000, 3, 0], [3000, 0, 0], [7, 4, 0]])
    drawn = quotas(counts, 100)
    assert drawn.sum(axis=0).tolist() == [100, 7, 0] and (drawn <= counts).all()
    assert list(assign_folds([0, 10, 20, 30], 2).values()) == [0, 1, 0, 1]
    assert list(assign_folds([0, 1, 2, 3], 2).values()) == [0, 0, 1, 1]


def test_corrections_add_slices_and_change_only_what_they_label(files, specimen, project, tmp_path):
    (fixes := tmp_path / "fixes").mkdir()
    tifffile.imwrite(fixes / "seg_6.tif", np.where(specimen.truth[5] == 2, 7, 0).astype(np.uint8))
    tifffile.imwrite(fixes / "seg_30.tif", specimen.truth[29])
    (tmp_path / "tree.yaml").write_text("{features: [{kind: voxel}], classifier: {kind: tree}, shortcut: null}")
    mummyseg.train(
        project.root, files.train, corrections=fixes, zero="unlabelled", config=tmp_path / "tree.yaml", workers=1
    )
    slices = mummyseg.load_model(project.model).history.specimens[-1].slices
    assert list(slices) == [5, 22, 29, 41, 60] and slices[5] == {
        7: np.sum(specimen.truth[5] <= 7),
        200: np.sum(specimen.truth[5] == 200),
    }


def test_held_out_scores_from_a_draw_are_close_to_those_of_all_voxels(specimen, monkeypatch):
    config, found = QUICK_VALUES | {"shortcut": None, "smoothing": 0, "islands": 0, "holes": 0}, []
    monkeypatch.setattr("mummyseg.training.held_out._PICTURES", 1)
    for plenty in (10**6, 1500):
        monkeypatch.setattr("mummyseg.training.held_out._PLENTY", plenty)
        found.append(mummyseg.fit(specimen.scan, specimen.sparse, config=config).history)
    every, drawn = found
    assert every.held_out_share == 1 and 0.2 < drawn.held_out_share < 0.7
    for one, other in zip(every.held_out.classes, drawn.held_out.classes, strict=True):
        assert other.voxels == pytest.approx(one.voxels, abs=3) and other.iou == pytest.approx(one.iou, abs=2)
