"""A finished segmentation from elsewhere becomes a result like any other."""

import numpy as np
import pytest
import SimpleITK as sitk
from support import ingested, stored, write_stack
from test_cut import LABELS
from test_label_kinds import write_segments
from test_scan_formats import itk_image

import mummyseg
from mummyseg import MummysegError
from mummyseg.stages.import_labels import ImportLabels

THEIRS = np.array([0, 0, 7, 300], np.uint16)[LABELS] * (np.arange(75) > 33)[:, None, None]


@pytest.fixture
def project(runner, tmp_path):
    sitk.WriteImage(itk_image(LABELS), tmp_path / "scan.nrrd")
    return ingested(runner, tmp_path / "scan.nrrd", tmp_path / "project")


def imported(runner, project, labels, **options):
    command = ImportLabels.of(project=project.root, labels=labels, **options).prepared()
    return command.work(runner)


def test_it_is_measured_scored_exported_and_renewed(runner, project, tmp_path):
    sitk.WriteImage(sitk.PermuteAxes(itk_image(THEIRS)[:, :, 30:], (2, 0, 1)), path := tmp_path / "theirs.nii.gz")
    (table := tmp_path / "a.label").write_text('7 1 2 3 1 1 1 "bone"\n9 1 2 3 1 1 1 "unused"')
    result = imported(runner, project, path, result="Theirs", classes=table)
    assert np.array_equal(stored(result.output), THEIRS)
    assert [(each.id, each.name) for each in result.classes] == [(0, "background"), (7, "bone"), (300, "class 300")]
    volumes = {each.id: each.volume for each in mummyseg.measure(project.root).classes}
    assert volumes[300] == pytest.approx(np.sum(THEIRS == 300) * 0.4 * 0.7 * 2.5)
    assert mummyseg.evaluate(project.root, path, result="theirs", zero="background").accuracy == 100
    assert mummyseg.status(project.root).complete and not (project.records / "scratch").exists()
    assert imported(runner, project, path, result="theirs", classes=table).computed == 0
    changed = THEIRS.copy()
    changed[70, :5] = 7
    sitk.WriteImage(itk_image(changed), path)
    assert 0 < imported(runner, project, path, result="theirs", classes=table).computed < result.blocks
    assert np.array_equal(stored(result.output), changed)


def test_strokes_correct_it_by_the_names_of_their_classes(runner, project, tmp_path):
    (table := tmp_path / "a.csv").write_text("7,bone\n300,linen")
    first = imported(runner, project, write_stack(tmp_path / "a.tif", THEIRS), classes=table)
    live, strokes = mummyseg.LiveModel(project.root), np.zeros((1, 40, 53), np.uint8)
    assert [each.name for each in live.classes] == ["background", "bone", "linen"]
    strokes[0, :4] = np.array([[1], [2], [7], [3]])
    live.paint(np.s_[40:41], strokes)
    for label, name in {1: "Linen", 2: "background", 7: "resin"}.items():
        live.name_class(label, name)
    second, expected = imported(runner, project, first.output, result="mended", strokes=True), THEIRS.copy()
    expected[40, :4] = np.array([[300], [0], [4], [3]])
    assert np.array_equal(stored(second.output), expected) and np.array_equal(stored(first.output), THEIRS)
    assert {each.id: each.name for each in second.classes} == {
        0: "background",
        3: "class 3",
        4: "resin",
        7: "bone",
        300: "linen",
    }


def test_what_would_give_misleading_volumes_is_refused(runner, project, tmp_path):
    for is_labelled in ((np.arange(75) % 9 == 0)[:, None, None], np.isin(np.arange(53), (10, 21))):
        with pytest.raises(MummysegError, match="no finished segmentation"):
            imported(runner, project, write_stack(tmp_path / "a.tif", LABELS * is_labelled))
    is_bone = (LABELS == 3) | (np.arange(53) < 9)
    layers = write_segments(tmp_path / "a.seg.nrrd", [LABELS == 1, LABELS == 2, is_bone])
    with pytest.raises(MummysegError, match="overlaps='first'"):
        imported(runner, project, layers)
    assert not project.named_results()
    assert np.array_equal(stored(imported(runner, project, layers, overlaps="first").output), LABELS)
    last = imported(runner, project, layers, overlaps="last", result="last")
    assert np.array_equal(stored(last.output), np.where(is_bone, 3, LABELS))


@pytest.mark.parametrize("axes", [(0, 1), (0, 2), (1, 2), (0, 1, 2)])
def test_labelled_slices_that_cross_are_no_finished_segmentation(runner, project, tmp_path, axes):
    places = np.indices(LABELS.shape)
    slices = (1 + LABELS) * np.any([places[axis] % 7 == 3 for axis in axes], axis=0)
    with pytest.raises(MummysegError, match="labels single slices"):
        imported(runner, project, write_stack(tmp_path / "slices.tif", slices.astype(np.uint8)))
