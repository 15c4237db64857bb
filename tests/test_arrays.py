"""Training, predicting and reading a project with arrays."""

import subprocess
import sys

import dask.array
import numpy as np
import pytest
import zarr
from support import IDS, QUICK_VALUES, ingested, stored

import mummyseg
from mummyseg.postprocessing.islands import Islands
from mummyseg.stages.segment import SegmentOptions, segment

KINDS = {
    "zarr": lambda values: zarr.create_array({}, data=values, chunks=(16, 32, 32)),
    "dask": lambda values: dask.array.from_array(values, chunks=(9, 20, 53)),
}


@pytest.fixture(scope="module")
def model(specimen):
    return mummyseg.fit(specimen.scan, specimen.sparse, voxel_size_um=20, config=QUICK_VALUES)


def test_fit_gives_the_commands_model_and_its_file_gives_the_same_labels(
    model, specimen, finished, files, runner, tmp_path
):
    trained, labels = mummyseg.load_model(finished.model), model.segment(specimen.scan)
    assert model.history.held_out == trained.history.held_out
    assert np.array_equal(labels, trained.segment(specimen.scan))
    model.save(tmp_path / "model")
    project = ingested(runner, files.scan, tmp_path / "project", (20, 20, 20))
    segment(project, runner, SegmentOptions(model=tmp_path / "model"))
    assert np.array_equal(mummyseg.open_project(project.root).labels.compute(), labels)


@pytest.mark.parametrize("kind", KINDS)
def test_lazy_arrays_give_what_numpy_does(model, specimen, kind, monkeypatch):
    monkeypatch.setattr("mummyseg.imaging.user_arrays._SLAB_BYTES", 10**5)
    scan, labels = KINDS[kind](specimen.scan), KINDS[kind](specimen.sparse)
    lazy = mummyseg.fit(scan, labels, voxel_size_um=(20, 20, 20), config=QUICK_VALUES)
    for each in (lazy, lazy.model_copy(update={"islands": Islands(islands=30)})):
        out = KINDS["zarr"](np.zeros_like(specimen.truth))
        expected = model.model_copy(update={"islands": each.islands}).segment(specimen.scan)
        assert each.segment(scan, out=out) is out and np.array_equal(out[:], expected)


def test_any_type_and_order_of_the_same_greys_gives_the_same_labels(model, specimen):
    expected = model.segment(scan := specimen.scan[:12])
    for other in (scan.astype(">u2"), scan.astype("i8"), scan.astype("f8"), np.asfortranarray(scan)):
        assert np.mean(model.segment(other) == expected) > 0.999


def test_probabilities_sum_to_one_and_decide_the_labels(model, specimen):
    probabilities = model.probabilities(specimen.scan)
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=1e-4)
    assert np.array_equal(IDS[probabilities.argmax(axis=0)], model.segment(specimen.scan))


def test_slices_along_x_with_names_and_a_background(specimen):
    labels = np.zeros_like(specimen.truth)
    labels[..., [9, 30]] = specimen.truth[..., [9, 30]] * (specimen.truth[..., [9, 30]] != IDS[0])
    config = QUICK_VALUES | {"shortcut": None}
    model = mummyseg.fit(specimen.scan, labels, zero="background", classes={200: "<bone>"}, config=config)
    assert np.mean(model.segment(specimen.scan) == specimen.truth * (specimen.truth != IDS[0])) > 0.93
    assert "<bone>" in str(model) and "&lt;bone&gt;" in model._repr_html_()


def test_faults_have_types_and_speak_of_arguments(model, specimen, tmp_path):
    scan, labels = specimen.scan, specimen.sparse
    (notes := tmp_path / "notes.txt").write_text("mine")
    for kind, cause, call in [
        (mummyseg.InputError, "`labels` is 69×45×53", lambda: mummyseg.fit(scan, labels[1:])),
        (mummyseg.InputError, "`scan` is 45×53", lambda: model.segment(scan[0])),
        (mummyseg.InputError, "only zeros", lambda: mummyseg.fit(scan, 0 * labels)),
        (mummyseg.InputError, "zero='background'", lambda: mummyseg.fit(scan, labels > 2)),
        (mummyseg.InputError, "holds -1", lambda: mummyseg.fit(scan, labels.astype(int) - 1)),
        (mummyseg.ArgumentError, "`scan` is a str", lambda: mummyseg.fit("scan.tif", labels)),
        (mummyseg.ArgumentError, "`voxel_size_um`", lambda: mummyseg.fit(scan, labels, voxel_size_um=(1, 2))),
        (mummyseg.ArgumentError, "`out` is", lambda: model.segment(scan, out=np.empty(scan.shape, "i1"))),
        (mummyseg.ArgumentError, "`min_voxels` is 0", lambda: mummyseg.measure(tmp_path, min_voxels=0)),
        (mummyseg.ArgumentError, "`out` is", lambda: model.segment(scan, out="labels.zarr")),
        (mummyseg.ArgumentError, "the scan itself", lambda: model.segment(scan, out=scan[:])),
        (mummyseg.InputError, "is blank", lambda: mummyseg.fit(scan * np.nan, labels)),
        (mummyseg.InputError, "only class 2", lambda: mummyseg.fit(scan, np.ma.masked_greater(labels, 2))),
        (mummyseg.ArgumentError, r"^`labels` is of type ndarray.*`fit`", lambda: mummyseg.train(tmp_path, labels)),
        (mummyseg.ArgumentError, "either `corrections`", lambda: mummyseg.run("s", "p", model="m", corrections="c")),
        (mummyseg.MismatchError, "grey='match'", lambda: model.segment(scan // 256)),
        (mummyseg.ProjectError, r"mummyseg\.ingest\(\)", lambda: mummyseg.open_project(tmp_path)),
        (mummyseg.OverwriteError, "is no model", lambda: model.save(notes)),
    ]:
        with pytest.raises(kind, match=cause) as raised:
            call()
        assert isinstance(raised.value, mummyseg.MummysegError) and "--" not in str(raised.value)
    assert notes.read_text() == "mine"


def test_an_opened_project_reads_only_what_is_asked_and_never_takes_a_lost_shard_for_zeros(project, specimen):
    opened, labels = mummyseg.open_project(project.root), stored(project.segmentation)
    for where in (np.s_[:], np.s_[66], np.s_[3:69:7, ::-2, 5], np.s_[[1, 65], :, 9:9], np.s_[..., ::3]):
        assert np.array_equal(opened.scan[where].compute(), specimen.scan[where])
        assert np.array_equal(opened.labels[where].compute(), labels[where])
    assert np.array_equal(opened.uncertainty.compute(), stored(project.uncertainty)) and opened.voxel_size_um == (
        20,
        20,
        20,
    )
    assert [each.id for each in opened.classes] == [each.id for each in opened.model.classes] == list(IDS)
    assert "70×45×53" in repr(opened)
    scan = opened.scan
    (project.volume / "0/c/1/0/0").unlink()
    assert np.array_equal(scan[:32].compute(), specimen.scan[:32])
    with pytest.raises(mummyseg.MummysegError, match="is damaged"):
        scan[40].compute()


def test_importing_is_light_and_arrays_need_no_dask_zarr_or_prefect():
    script = """import sys, mummyseg
assert "numpy" not in sys.modules
import numpy as np
labels = np.random.default_rng(0).integers(1, 3, (4, 20, 20))
model = mummyseg.fit(labels * 9.0, labels, config={"features": [{"kind": "voxel"}], "shortcut": None})
assert np.array_equal(model.segment(labels * 9.0), labels)
assert not {"dask", "distributed", "zarr", "prefect"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], check=True)
