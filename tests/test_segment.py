import shutil

import numpy as np
import pytest
import tifffile
from sklearn import metrics
from support import IDS, LABELLED, QUICK, ingested, labels_of, quick, result_by_arrays, stored, write_slice, write_stack

from mummyseg import MummysegError, load_model
from mummyseg.execution.local import Local
from mummyseg.execution.runner import Runner
from mummyseg.io import ome
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.project.status import status
from mummyseg.stages.evaluate import evaluate
from mummyseg.stages.export import export
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.suggest import suggest
from mummyseg.stages.train import train
from mummyseg.training.next_slices import next_slices

SMALL_BLOCKS = SegmentOptions(block_size=(16, 32, 32))
EVERYTHING = quick(
    second_pass={
        "context": [{"kind": "gaussian", "sigmas": [1], "scale": 1}, {"kind": "morphology", "radius": 1}],
        "classifier": {"kind": "forest", "trees": 4, "depth": 8},
    },
    smoothing=1,
    islands=40,
    holes=200,
    drift=True,
)


def test_labels_are_right_and_the_same_for_any_blocks_workers_and_the_array_route(specimen, project):
    expected, model = stored(project.segmentation), load_model(project.model)
    assert np.mean(model.segment(specimen.scan) == specimen.truth) > 0.95
    assert 0 < model.passes[0].shortcut.passed_on < 0.5
    assert np.array_equal(result_by_arrays(model, specimen.scan, specimen.sparse), expected)
    with Runner(Local(1)) as one_worker:
        for block in ((64, 128, 128), (24, 8, 40)):
            assert segment(project, one_worker, SegmentOptions(block_size=block)).computed
            assert np.array_equal(stored(project.segmentation), expected)
        assert not segment(project, one_worker, SegmentOptions()).computed


def test_second_pass_field_and_islands_leave_no_seam(runner, specimen, files, project):
    train(project, runner, labels_of(files.train, project), EVERYTHING)
    model = load_model(project.model)
    assert len(model.passes) == 2 and model.field and model.islands
    expected = result_by_arrays(model, specimen.scan, specimen.sparse)
    assert np.mean(model.segment(specimen.scan) == specimen.truth) > 0.95
    segment(project, runner, SegmentOptions(block_size=(24, 24, 32)))
    assert np.array_equal(stored(project.segmentation), expected)
    assert not np.array_equal(stored(project.before_cleanup), expected)
    project.training_labels.unlink()
    segment(project, runner, SegmentOptions(block_size=(24, 24, 32)))
    assert np.array_equal(stored(project.segmentation), model.segment(specimen.scan))
    assert segment(project, runner, SegmentOptions(block_size=(24, 24, 32))).computed == 0


@pytest.mark.parametrize("part", [np.s_[:1], np.s_[:3, :2], np.s_[:, :, :2]])
def test_volumes_thinner_than_the_halo(runner, specimen, finished, tmp_path, part):
    scan = specimen.scan[part]
    tifffile.imwrite(tmp_path / "thin.tif", scan, photometric="minisblack", metadata={"axes": "ZYX"}, imagej=True)
    thin = ingested(runner, tmp_path / "thin.tif", tmp_path / "thin", (20, 20, 20))
    segment(thin, runner, SegmentOptions(model=finished.model, grey="same", block_size=(8, 16, 16)))
    assert np.array_equal(stored(thin.segmentation), load_model(finished.model).segment(scan, grey="same"))


def test_a_rerun_computes_nothing_and_mends_exactly_the_damaged_shards(runner, project, tmp_path):
    expected = stored(project.segmentation)
    assert segment(project, runner, SMALL_BLOCKS).computed == 0
    (project.segmentation / "0/c/1/0/0").unlink()
    (project.segmentation / "0/c/4/1/1").write_bytes(b"torn")
    assert not status(project).complete
    with pytest.raises(MummysegError, match="missing or cut short"):
        export(project, runner, tmp_path / "labels.tif")
    assert segment(project, runner, SMALL_BLOCKS).computed == 2
    assert status(project).complete and np.array_equal(stored(project.segmentation), expected)


def test_a_replaced_slice_redoes_only_what_depends_on_it(runner, specimen, files, project, tmp_path):
    scan, changed = shutil.copytree(files.scan, tmp_path / "scan"), specimen.scan.copy()
    changed[-1] = changed[-1, ::-1]
    write_slice(scan / "slice_70.jp2", changed[-1])
    ingested(runner, scan, project.root)
    assert status(project).stages["segment"].outdated
    assert not train(project, runner, labels_of(files.train, project), QUICK).computed
    result = segment(project, runner, SMALL_BLOCKS)
    assert 0 < result.computed < result.blocks
    expected = result_by_arrays(load_model(project.model), changed, specimen.sparse)
    assert np.array_equal(stored(project.segmentation), expected)
    assert status(project).stages["train"].complete and ome.training_slices(project.segmentation) == LABELLED
    write_slice(scan / f"slice_{LABELLED[0]}.jp2", changed[-1])
    ingested(runner, scan, project.root)
    assert train(project, runner, labels_of(files.train, project), QUICK).computed


def test_a_failed_run_publishes_nothing_and_keeps_the_earlier_result(runner, specimen, project, tmp_path):
    earlier, relabelled = stored(project.segmentation), write_stack(tmp_path / "new.tif", specimen.sparse // 2)
    assert train(project, runner, labels_of(relabelled, project), QUICK).computed
    shard = project.volume / "0/c/2/0/0"
    intact = shard.read_bytes()
    shard.write_bytes(bytes(len(intact)))
    with pytest.raises(MummysegError, match="segment blocks failed"):
        segment(project, runner, SMALL_BLOCKS)
    stage = status(project).stages["segment"]
    assert stage.failed and stage.done and not status(project).complete
    assert np.array_equal(stored(project.segmentation), earlier)
    shard.write_bytes(intact)
    assert segment(project, runner, SMALL_BLOCKS).computed == stage.total - stage.done
    assert np.array_equal(stored(project.segmentation), earlier // 2)


def test_a_missing_scan_shard_is_never_read_as_zeros(runner, files, project):
    (project.volume / "1/c/0/0/0").unlink()
    with pytest.raises(MummysegError, match="not whole"):
        segment(project, runner, SegmentOptions())
    ingested(runner, files.scan, project.root)
    assert status(project).complete


def test_another_voxel_size_or_model_file_outdates_the_labels(runner, files, project):
    model = load_model(project.model)
    model.model_copy(update={"history": None}).save(project.model)
    assert not status(project).complete
    segment(project, runner, SMALL_BLOCKS)
    assert status(project).complete
    ingested(runner, files.scan, project.root, (20.5, 20, 20))
    assert not status(project).complete


def test_probabilities_and_uncertainty(runner, specimen, project):
    segment(project, runner, SegmentOptions(probabilities=True))
    shares = np.array([stored(project.probabilities / f"{label}.ome.zarr") for label in IDS]).astype(int)
    uncertainty, labels = stored(project.uncertainty), stored(project.segmentation)
    assert np.abs(shares.sum(axis=0) - 255).max() <= 2
    assert np.abs(255 - np.diff(np.sort(shares, axis=0)[-2:], axis=0)[0] - uncertainty).max() <= 2
    assert metrics.roc_auc_score((labels != specimen.truth).ravel(), uncertainty.ravel()) > 0.75
    assert segment(project, runner, SegmentOptions()).computed == 0


def test_evaluate_equals_scikit_learn_on_the_unseen_slices(runner, specimen, files, finished):
    true, predicted = (np.delete(each, LABELLED, 0).ravel() for each in (specimen.truth, stored(finished.segmentation)))
    scores = evaluate(finished, runner, LabelFiles.open(files.truth, finished.info()), None)
    assert scores.confusion == metrics.confusion_matrix(true, predicted).tolist()
    assert scores.accuracy == pytest.approx(100 * metrics.accuracy_score(true, predicted), abs=0.006)
    for name, oracle in (("iou", metrics.jaccard_score), ("dice", metrics.f1_score)):
        expected = 100 * oracle(true, predicted, average=None)
        assert [getattr(each, name) for each in scores.classes] == pytest.approx(expected, abs=0.006)
    assert scores.slices == 70 - len(LABELLED) and not scores.from_strokes
    with pytest.raises(MummysegError, match=r"has learnt from all that .*train\.tif labels"):
        evaluate(finished, runner, LabelFiles.open(files.train, finished.info()), None)


def test_suggestions_go_where_the_model_is_unsure_and_away_from_labels(runner, finished):
    doubt = np.ones(100)
    assert next_slices(doubt, [0, 10, 99], 1) in ([54], [55])
    doubt[20:25] = 30
    assert next_slices(doubt, [0, 10, 99], 1) == [22]
    assert sorted(next_slices(np.zeros(3), [1], 5)) == [0, 2]
    chosen = suggest(finished, runner, 6).slices
    assert len({each.z for each in chosen} - set(LABELLED)) == 6
    means = stored(finished.uncertainty).mean(axis=(1, 2)) * 100 / 255
    assert [each.uncertainty for each in chosen] == pytest.approx([means[each.z] for each in chosen], rel=0.3)
