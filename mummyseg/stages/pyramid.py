"""Building the coarse levels of the scan, and of any other image, one shard per block."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..cluster.ledger import Ledger
from ..cluster.runner import Block, Runner, Written
from ..digests import digest
from ..geometry import Box, Shape, level_shape
from ..io import store
from ..io.project import Project
from ..model.grey import grey_range
from ..pyramid import BLUR_HALO, halve_grey, halve_labels, level_count
from ..volumes import read_mirrored
from .result import StageResult
from .scan import Scan

_PART: Shape = (16, 64, 128)


def build_pyramid(project: Project, runner: Runner) -> StageResult:
    started, scan = time.monotonic(), Scan.of(project)
    phases = pyramid_phases(scan.info.shape, [project.volume], None, scan.digest_under)
    ledger = Ledger(project.records, "pyramid")
    computed = runner.write_blocks(ledger, project.root, phases, needs={"ingest": scan.digest})
    store.remove_torn_shards(project.volume)
    window = store.display_window(*grey_range(scan.profiles))
    store.describe_image(project.volume, scan.info.shape, scan.info.voxel_size_um, **window)
    ledger.finish(started, computed)
    return StageResult(output=project.volume, blocks=len(ledger.done), computed=computed)


def pyramid_phases(
    shape: Shape, grey_images: Sequence[Path], label_image: Path | None, key_of: Callable[[int, Box], str]
) -> list[list[Block]]:
    """A phase per level, since each is made from the one before."""
    return [
        [
            Block(
                f"level {level} {box}",
                digest(key_of(level, box)),
                partial(_halve, grey_images, label_image, level, box),
            )
            for box in Box.of(level_shape(shape, level)).split(store.COARSE_SHARD)
        ]
        for level in range(1, level_count(shape))
    ]


def _halve(grey_images: Sequence[Path], label_image: Path | None, level: int, box: Box) -> Written:
    files = []
    for image in grey_images:
        source = box.finer(1).grown(BLUR_HALO)
        finer = read_mirrored(store.open_level(image, level - 1), source)
        halved = np.empty(box.shape, finer.dtype)
        for part in box.split_evenly(_PART):
            halved[part.inside(box)] = halve_grey(finer[part.finer(1).grown(BLUR_HALO).inside(source)])
        files += store.write_shards(image, level, box, halved)
    if label_image:
        finer = read_mirrored(store.open_level(label_image, level - 1), box.finer(1))
        files += store.write_shards(label_image, level, box, halve_labels(finer))
    return Written(files)
