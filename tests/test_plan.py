import tracemalloc

import numpy as np
import pytest
from support import make_specimen

import mummyseg
from mummyseg import MummysegError, load_model
from mummyseg.classifiers.base import Subset
from mummyseg.core.geometry import Box
from mummyseg.execution.base import IDLE_WORKER_MEMORY
from mummyseg.imaging.volumes import Levels
from mummyseg.io import store
from mummyseg.model.block_sizes import block_shape
from mummyseg.model.passes import Pass
from mummyseg.settings.presets import Settings, load_settings
from mummyseg.stages.plan import plan
from mummyseg.stages.segment import SegmentOptions, segment


def sizes(*folders):
    return [file.stat().st_size for folder in folders for file in folder.rglob("*") if file.is_file()]


def test_the_plan_matches_what_segment_wrote_and_changes_nothing(project):
    before = sorted(project.root.rglob("*"))
    estimate = mummyseg.plan(project.root, block_size="16,32,32").stages["segment"]
    assert sorted(project.root.rglob("*")) == before
    written = sizes(project.segmentation, project.uncertainty)
    assert (estimate.blocks, estimate.files) == (5 * 2 * 2, len(written))
    assert estimate.disk_bytes == pytest.approx(sum(written), rel=0.4)


def test_a_scan_is_planned_before_it_is_ingested(files, project, tmp_path):
    estimate = mummyseg.plan(tmp_path / "new", scan=files.scan, block_size="16,32,32")
    assert not (tmp_path / "new").exists() and not estimate.refusals
    mummyseg.report(project.root)
    assert estimate.files == len(sizes(project.root))
    scan = sum(sizes(project.volume)) - sum(sizes(project.segmentation))
    assert estimate.stages["ingest"].disk_bytes == pytest.approx(scan, rel=0.25)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("side", [4000, 5000, 10_240, 20_000])
def test_two_tebibytes_take_under_100_000_files(dtype, side):
    shape = (2**41 // np.dtype(dtype).itemsize // side**2, side, side)
    result = store.file_count(shape, store.Layout.of(block_shape(shape)))
    assert store.file_count(shape, store.Layout.for_slices(shape, dtype)) + 2 * result < 99_900


def test_workers_that_do_not_fit_the_allocation_are_refused(runner, files, project, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", str(IDLE_WORKER_MEMORY * runner.workers // 2**20))
    assert "GiB" in plan(project, runner.cluster, SegmentOptions()).refusals[0]
    with pytest.raises(MummysegError, match="would need"):
        segment(project, runner, SegmentOptions())
    with pytest.raises(MummysegError, match="would need"):
        mummyseg.ingest(files.scan, project.root, workers=runner.workers)


WIDE = Settings(features=[{"kind": "histogram", "radius": 1, "bins": 250}] * 2, classifier={"kind": "tree"})


@pytest.mark.parametrize("settings", [load_settings(), load_settings("dog-forest"), WIDE])
def test_a_model_stays_within_its_memory_estimate(finished, settings):
    scan = np.tile(make_specimen((64, 64, 64)).scan, (1, 2, 2))
    features = tuple(each.fitted(scan.ravel().astype("f4")) for each in settings.features)
    only = Pass(features=features, classifier=Subset(inner=None, present=(0,), class_count=3))
    model, box = load_model(finished.model).model_copy(update={"passes": (only,)}), Box.of(scan.shape)
    volume = Levels.build(scan, 4)
    model.predictor.probabilities(volume, Box.of((2, 2, 2)))  # Compiling takes memory too.
    tracemalloc.start()
    try:
        for _ in model.regions(volume, box):
            pass
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.6 < peak / model.working_bytes(box, box.stop) < 1.1 and peak < 2**30
