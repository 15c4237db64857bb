"""Building the coarse levels of an image, one shard per block."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..core.devices import Device
from ..core.geometry import Box, Shape, level_shape
from ..core.keys import work_key
from ..execution.runner import Block, Phases, Written, block_grid
from ..imaging.pyramid import level_count
from ..imaging.volumes import halved_grey, halved_labels
from ..io import store

_VERSION = 1
"""Raise it when halving changes."""
_READ: Shape = (64, 256, 256)


def pyramid_phases(
    shape: Shape,
    grey_images: Sequence[Path],
    label_image: Path | None,
    key_of: Callable[[int, Box], str],
    device: Device,
) -> Phases:
    """A phase per level, since each is made from the one before."""

    def block_at(level: int, box: Box) -> Block:
        key = work_key(_VERSION, finest=key_of(level, box))
        return Block(f"level {level} {box}", key, partial(_halve, grey_images, label_image, level, box, device))

    shard = store.Layout.for_coarse_levels(shape).shard
    return [
        block_grid(Box.of(level_shape(shape, level)), shard, partial(block_at, level))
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
