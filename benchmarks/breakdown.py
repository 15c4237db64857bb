"""Where the time of a block goes: the product's own code, run here with a stopwatch on its parts."""

import functools
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from harness import header, row

from mummyseg.core.geometry import Box
from mummyseg.execution.base import WORKER_ENVIRONMENT
from mummyseg.features.tile import TileFeatures
from mummyseg.imaging.volumes import Levels
from mummyseg.io import store
from mummyseg.model.passes import Shortcut
from mummyseg.project.folder import Project
from mummyseg.stages.segment import SegmentOptions

_BLOCKS = 3


class Stopwatch:
    def __init__(self) -> None:
        self.seconds, self.on_halos = Counter(), Counter()
        self._inner = 0.0

    def on(self, function: Callable, describe: Callable) -> Callable:
        """`describe` gives a call's name and the share of its input that is halo. Inner calls count once."""

        @functools.wraps(function)
        def timed(*arguments):
            outer, self._inner, started = self._inner, 0.0, time.process_time()
            result = function(*arguments)
            spent, (name, halo) = time.process_time() - started, describe(*arguments)
            self.seconds[name] += spent - self._inner
            self.on_halos[name] += (spent - self._inner) * halo
            self._inner = outer + spent
            return result

        return timed


def _describe_feature(feature, padded, spacing, out):
    size = getattr(feature, "radius", None) or getattr(feature, "sigmas", "")
    return f"{feature.kind} {size} {feature.axes} scale={feature.scale}", 1 - out[0].size / padded.size


def _print(title: str, project: Path, model_file: Path, scratch: Path) -> None:
    store.use_threads(1)
    setup = SegmentOptions(model=model_file, grey="same").setup(Project(project))
    shape, last = setup.scan.info.shape, setup.model.passes[-1]
    boxes = list(Box.of(shape).split(setup.block))
    boxes = boxes[:: len(boxes) // _BLOCKS + 1]
    student = last.shortcut.student if last.shortcut else None

    column_count = len(setup.model.columns())

    def describe_classifier(_, columns):
        return "classifier" if len(columns) == column_count else "student", 0

    parts = {
        (Levels, "read"): lambda _, level, box: ("reading", 1 - Box.of(setup.block).coarser(level).size / box.size),
        **{(type(feature), "compute"): _describe_feature for feature in last.features},
        (Shortcut, "guess"): lambda *_: ("interpolating for the student", 0),
        (TileFeatures, "at"): lambda *_: ("interpolating for the classifier", 0),
        **{(type(each), "probabilities"): describe_classifier for each in filter(None, (student, last.classifier))},
        (store, "write_shards"): lambda *_: ("writing", 0),
    }
    watch = Stopwatch()
    with tempfile.TemporaryDirectory(dir=scratch) as folder, ExitStack() as patches:
        job = setup.labelling(Project(Path(folder)))
        for image in (job.outputs.segmentation, *job.outputs.grey_images):
            store.create_levels(image, shape, "uint8", store.Layout.for_results(setup.block))
        job.label(boxes[0])
        for (owner, name), describe in parts.items():
            patches.enter_context(patch.object(owner, name, watch.on(getattr(owner, name), describe)))
        for box in boxes:
            watch.on(job.label, lambda _: ("copying and deciding", 0))(box)
    nanoseconds = 1e9 / sum(box.size for box in boxes)
    header(title, "ns per voxel", "Halo")
    for name, seconds in watch.seconds.items():
        row(name, f"{seconds * nanoseconds:.1f}", f"{max(watch.on_halos[name], 0) / seconds:.0%}")
    total = watch.seconds.total()
    row("all", f"{total * nanoseconds:.1f}", f"{watch.on_halos.total() / total:.0%}")


def print_breakdown(title: str, project: Path, model_file: Path, scratch: Path) -> None:
    """In a process that is set up like a worker."""
    with patch.dict(os.environ, {name: str(value) for name, value in WORKER_ENVIRONMENT.items()}):
        process = multiprocessing.get_context("spawn").Process(
            target=_print, args=(title, project, model_file, scratch)
        )
        process.start()
    process.join()
    assert process.exitcode == 0
