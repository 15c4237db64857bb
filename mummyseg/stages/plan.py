"""What `segment` would take, from a few sample blocks. The project is left as it is."""

import math
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from ..cluster.runner import Runner
from ..errors import MummysegError
from ..geometry import Box, Shape, level_shape
from ..io import store
from ..io.project import Project
from ..pyramid import level_count
from .labelling import Labelling
from .segment import SegmentOptions, Setup

_SAMPLES = 3
_WARM_UP: Shape = (8, 32, 32)
_WITH_PYRAMID = 8 / 7


class Estimate(BaseModel):
    block: Shape
    blocks: int
    files: int
    disk_bytes: int
    workers: int
    worker_memory_bytes: int
    seconds: float


def plan(project: Project, runner: Runner, options: SegmentOptions) -> Estimate:
    setup = Setup.of(project, options)
    runner.cluster.check_memory(setup.worker_memory)
    whole = Box.of(setup.scan.info.shape)
    boxes = list(whole.split(setup.block))
    samples = list(dict.fromkeys(boxes[len(boxes) * (2 * index + 1) // (2 * _SAMPLES)] for index in range(_SAMPLES)))
    with tempfile.TemporaryDirectory(prefix=".plan-", dir=project.root) as folder:
        job = setup.labelling(Project(Path(folder)))
        job.outputs.create(whole.shape, setup.model, setup.block)
        seconds, sizes = zip(*runner.gather("plan", [partial(_try, job, box) for box in samples]), strict=True)
    scale = whole.size / sum(box.size for box in samples)
    disk, free = int(sum(sizes) * scale * _WITH_PYRAMID), shutil.disk_usage(project.root).free
    if disk > free:
        raise MummysegError(
            f"The result would take {disk / 2**30:.1f} GiB, and {project.root} has {free / 2**30:.1f} free. Make room."
        )
    coarse = sum(
        math.prod(
            -(-side // most) for side, most in zip(level_shape(whole.shape, level), store.COARSE_SHARD, strict=True)
        )
        for level in range(1, level_count(whole.shape))
    )
    images = 1 + len(job.outputs.grey_images)
    return Estimate(
        block=setup.block,
        blocks=len(boxes),
        files=images * (len(boxes) + coarse) + bool(job.outputs.before_cleanup) * len(boxes),
        disk_bytes=disk,
        workers=runner.workers,
        worker_memory_bytes=setup.worker_memory,
        seconds=round(sum(seconds) * scale / min(runner.workers, len(boxes)), 1),
    )


def _try(job: Labelling, box: Box) -> tuple[float, int]:
    """A block's seconds and bytes on disk."""
    job.values(next(box.split(_WARM_UP)))  # Loads the kernels, which a worker does only once.
    started = time.monotonic()
    files = job.label(box).files
    return time.monotonic() - started, sum(file.stat().st_size for file in files)
