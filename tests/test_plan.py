import tracemalloc

import numpy as np
import pytest
from support import make_specimen

from mummyseg import MummysegError, load_model
from mummyseg.classifiers.base import Subset
from mummyseg.geometry import Box
from mummyseg.model.memory import working_bytes
from mummyseg.model.passes import Pass
from mummyseg.settings import Settings, load_settings
from mummyseg.stages.plan import plan
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.volumes import Levels


def test_the_plan_matches_what_segment_wrote_and_changes_nothing(runner, project):
    before = sorted(project.root.rglob("*"))
    estimate = plan(project, runner, SegmentOptions(block=(16, 32, 32)))
    assert sorted(project.root.rglob("*")) == before
    shards = [file for image in (project.segmentation, project.uncertainty) for file in image.glob("*/c/*/*/*")]
    assert (estimate.blocks, estimate.files) == (5 * 2 * 2, len(shards))
    assert estimate.disk_bytes == pytest.approx(sum(file.stat().st_size for file in shards), rel=0.4)


@pytest.mark.parametrize("stage", [plan, segment])
def test_workers_that_do_not_fit_the_allocation_are_refused(runner, project, monkeypatch, stage):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "400")
    with pytest.raises(MummysegError, match="--workers 1"):
        stage(project, runner, SegmentOptions())


WIDE = Settings(features=[{"kind": "histogram", "radius": 1, "bins": 250}] * 2, classifier={"kind": "tree"})


@pytest.mark.parametrize("settings", [load_settings(), load_settings("dog-forest"), WIDE])
def test_a_model_stays_within_its_memory_estimate(finished, settings):
    scan = np.tile(make_specimen((64, 64, 64)).scan, (1, 2, 2))
    features = tuple(each.fitted(scan.ravel().astype("f4")) for each in settings.features)
    only = Pass(features=features, classifier=Subset(inner=None, present=(0,), class_count=3))
    model, box = load_model(finished.model).model_copy(update={"passes": (only,)}), Box.of(scan.shape)
    volume = Levels.build(scan, 4)
    model.probabilities(volume, Box.of((2, 2, 2)))  # Compiling takes memory too.
    tracemalloc.start()
    try:
        for _ in model.regions(volume, box):
            pass
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.6 < peak / working_bytes(model, box) < 1.1 and peak < 2**30
