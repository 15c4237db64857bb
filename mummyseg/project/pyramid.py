"""Building the coarse levels of the scan, and of any other image, one shard per block."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..core.devices import Device
from ..core.geometry import Box, Shape, level_shape
from ..core.keys import digest
from ..execution.ledger import Done, Ledger
from ..execution.runner import Block, Runner, Written
from ..imaging.pyramid import level_count
from ..imaging.volumes import halved_grey, halved_labels
from ..io import ome, store
from ..model.grey import grey_range
from .folder import Project
from .result import StageResult
from .scan import Scan

_VERSION = 1
"""Raise it when halving changes."""
_READ: Shape = (64, 256, 256)


def build_pyramid(project: Project, runner: Runner) -> StageResult:
    started, scan = time.monotonic(), Scan.of(project)
    phases = pyramid_phases(scan.info.shape, [project.volume], None, scan.digest_under, runner.device)
    ledger = Ledger(project.records, "pyramid")
    computed = runner.write_blocks(ledger, project.root, phases, needs={"ingest": scan.digest})
    store.remove_torn_shards(project.volume)
    window = ome.display_window(*grey_range(scan.profiles))
    ome.describe_image(project.volume, scan.info.shape, scan.info.voxel_size_um, **window)
    ledger.finish(started, computed, Done.of_metadata(project.root, [project.volume / store.METADATA]))
    return StageResult(output=project.volume, blocks=len(ledger.done), computed=computed)


def pyramid_phases(
    shape: Shape,
    grey_images: Sequence[Path],
    label_image: Path | None,
    key_of: Callable[[int, Box], str],
    device: Device,
) -> list[list[Block]]:
    """A phase per level, since each is made from the one before."""
    return [
        [
            Block(
                f"level {level} {box}",
                work_key(_VERSION, finest=key_of(level, box)),
                partial(_halve, grey_images, label_image, level, box, device),
            )
            for box in Box.of(level_shape(shape, level)).split(store.Layout.for_coarse_levels(shape).shard)
        ]
        for level in range(1, level_count(shape))
    ]


def _halve(grey_images: Sequence[Path], label_image: Path | None, level: int, box: Box, device: Device) -> Written:
    files = []
    for image in filter(None, (*grey_images, label_image)):
        finer = store.open_level(image, level - 1)
        halved = np.empty(box.shape, finer.dtype)
        for part in box.split(_READ):
            halved[part.inside(box)] = (halved_labels if image == label_image else halved_grey)(finer, part, device)
        files += store.write_shards(image, level, box, halved)
    return Written(files)
