"""Voxels without a grey value change nothing but their own place."""

from dataclasses import replace

import numpy as np
import pytest
from support import QUICK, ingested, labels_of, make_specimen, stored, write_stack

from mummyseg import MummysegError
from mummyseg.execution.ledger import Ledger
from mummyseg.imaging.no_data import fill_no_data, fill_scan
from mummyseg.io.header import Selection
from mummyseg.io.opening import open_stack
from mummyseg.project.folder import Project
from mummyseg.stages import ingest as stage
from mummyseg.stages.ingest import ingest
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.train import train

SPECIMEN = make_specimen(noise=300)
AIR, NOISE = -1000, 15
HU = (SPECIMEN.scan - 10_000.0) / 20 + AIR
MARKS = [
    *(("f4", mark) for mark in (-3.4e38, 3.4e38, -1e30, 1e30, 1e20, np.nan, np.inf, -np.inf, -9999, -99999)),
    *(("f8", mark) for mark in (-1.79e308, 1e300)),
    ("i2", -32768),
    ("i2", -9999),
    ("i4", -(2**31)),
]
GAPS = {"voxel": np.s_[9, 20, 20], "mask": np.s_[:, :35], "slice": np.s_[31], "end": np.s_[28:]}


def marked(gap, mark, dtype="f4", values=HU):
    scan = values.astype(dtype)
    scan[gap] = mark
    return scan


@pytest.mark.parametrize(("dtype", "mark"), MARKS)
@pytest.mark.parametrize("gap", GAPS)
def test_gaps_get_grey_values_and_all_else_is_kept(gap, dtype, mark):
    scan = marked(where := GAPS[gap], mark, dtype)
    filled = fill_scan(scan)
    assert np.array_equal(marked(where, mark, dtype, filled), scan, equal_nan=True) and filled.dtype == dtype
    if gap in ("mask", "end"):
        assert np.abs(filled[where] - AIR).max() < NOISE
    else:
        assert np.median(np.abs(filled[where] - HU[where])) < 2 * NOISE


def test_several_marks_and_small_grey_ranges():
    scan = marked(np.s_[:, :5], -1, values=(HU - AIR) / 1e6)
    scan[:, 9:12], scan[:, 15:18], scan[:, 20] = -999, -32768, np.nan
    assert np.abs(fill_scan(scan)).max() < 0.002
    assert np.abs(fill_no_data(scan[3])).max() < 0.002


@pytest.mark.parametrize(
    "scan",
    [
        marked(np.s_[9, 20, 20], 32767, "i2"),
        marked(np.s_[9, 20:23, 20], 1e6, values=(HU - AIR) / 1e4),
        marked(np.s_[9, 20, :7], [-5000, -3500, -2000, 30000, 30000, -2600, -4400]),
        np.where(SPECIMEN.truth == 7, HU + 840, -1000).astype("f4"),
        np.where(SPECIMEN.truth == 2, -32768, SPECIMEN.scan - 32768.0).astype("i2"),
        np.array([-5000, 100], "f4")[(SPECIMEN.truth == 7) * 1],
        SPECIMEN.scan * (SPECIMEN.truth == 200),
    ],
    ids=["metal", "bright speck", "streaks", "masked tissue", "clipped air", "two values", "unsigned"],
)
def test_real_values_are_never_altered(scan):
    assert fill_scan(scan) is scan


@pytest.mark.parametrize(("dtype", "mark"), [("f4", np.nan), ("i2", -9999)])
def test_ingest_stores_what_an_array_gets_or_the_given_value(runner, tmp_path, dtype, mark):
    scan = marked(np.s_[:, :9], mark, dtype)
    scan[[31, 64]] = scan[40:60] = mark
    path, project = write_stack(tmp_path / "a.tif", scan), Project(tmp_path / "p")
    ingest(project, runner, open_stack(path))
    assert np.array_equal(stored(project.volume), fill_scan(scan))
    ingest(project, runner, open_stack(path, Selection(nan=-1024)))
    assert np.array_equal(stored(project.volume), np.where(scan > -9999, scan, -1024))
    with pytest.raises(MummysegError, match="another scan"):
        ingest(project, runner, open_stack(write_stack(tmp_path / "b.tif", scan[:, :, ::-1])))


def test_one_voxel_leaves_the_result_as_it_was(runner, tmp_path):
    clean, spoilt = (
        ingested(runner, write_stack(tmp_path / f"{name}.tif", scan), tmp_path / name)
        for name, scan in (("clean", HU.astype("f4")), ("spoilt", marked(np.s_[22, 20, 20], -3.4e38)))
    )
    train(clean, runner, labels_of(write_stack(tmp_path / "labels.tif", SPECIMEN.sparse), clean), QUICK)
    clean.training_labels.unlink()  # Only one of the results would hold them.
    for project in (clean, spoilt):
        segment(project, runner, SegmentOptions(model=clean.model))
    differs = stored(clean.segmentation) != stored(spoilt.segmentation)
    differs[21:24, 19:22, 19:22] = False
    assert not differs.any()


@pytest.mark.parametrize("affected", [0, 1])
def test_a_project_stored_with_its_marks_renews_those_slabs_only(runner, tmp_path, monkeypatch, affected):
    scan = marked(np.s_[40, 20, 20], -3.4e38 if affected else 0)
    stack, project = open_stack(write_stack(tmp_path / "a.tif", scan)), Project(tmp_path / "p")
    with monkeypatch.context() as patch:
        patch.setattr(stage.Slab, "of", lambda stack, *ends: stage.Slab(range(*ends), stack.part(*ends), {}, [], None))
        ingest(project, runner, stack)
    ledger = Ledger(project.records, "ingest")
    for done in list(ledger.done.values()):
        ledger.add(replace(done, notes={key: done.notes[key] for key in ("first", "profiles", "digests")}))
    assert np.array_equal(stored(project.volume), scan)
    assert ingest(project, runner, stack).computed == affected
    assert np.array_equal(stored(project.volume), fill_scan(scan))
    assert (Ledger(project.records, "ingest").result == ledger.result) != affected
    assert ingest(project, runner, stack).computed == 0
