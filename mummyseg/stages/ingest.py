"""Decoding the scan into level 0 of the store, one slab of slices per block."""

import logging
import math
import time
from functools import partial
from pathlib import Path

import numpy as np
import xxhash

from ..cluster.base import IDLE_WORKER_MEMORY
from ..cluster.ledger import Done, Ledger
from ..cluster.runner import Block, Runner, Written
from ..digests import digest
from ..errors import MummysegError
from ..geometry import Box, Spacing, describe_shape
from ..io import store
from ..io.project import Project, ScanInfo
from ..io.stack import Pages, Stack
from ..model.grey import slice_profile
from .result import StageResult

# OpenJPEG works in 32-bit values, beside the file and the result.
_DECODER_BYTES_PER_PIXEL = 8

logger = logging.getLogger(__name__)


def check_same_scan(stack: Stack, project: Project) -> None:
    """A scan may be moved or have slices mended, but another scan must not overwrite a project's work."""
    project.check_usable()
    if stack.path.resolve().is_relative_to(project.volume.resolve()):
        raise MummysegError(f"{stack.path} is the project's own copy of the scan. Name a new folder for the project.")
    records = Ledger(project.records, "ingest").done.values()
    middles = sorted(done.notes["first"] + len(done.notes["profiles"]) // 2 for done in records)
    if not project.info_file.exists() or not (middles or project.model.exists() or project.segmentation.exists()):
        return
    held = project.info()
    same = (held.shape, held.dtype) == (stack.shape, stack.header.dtype)
    if same and (held.source, held.pick) != (stack.path, stack.pick):
        stored = store.open_level(project.volume, 0)
        probes = {middles[len(middles) * part // 4] for part in (1, 2, 3) if middles}
        same = any(np.ptp(stored[z]) and np.array_equal(stack.grey_slice(z), stored[z]) for z in probes)
    if not same:
        raise MummysegError(
            f"{project.root} holds another scan ({held.source}, {describe_shape(held.shape)} {held.dtype}) than "
            f"{stack.path} ({describe_shape(stack.shape)} {stack.header.dtype}). Name a new folder for the project."
        )


def worker_memory(stack: Stack) -> int:
    """An estimate of a worker's peak, in bytes: a slab, and a slice or a shard on its way."""
    shard, item = store.Layout.for_slices(stack.shape, stack.header.dtype).shard, np.dtype(stack.header.dtype).itemsize
    pixels = math.prod(stack.header.size)
    return (
        IDLE_WORKER_MEMORY
        + stack.header.reader_bytes
        + shard[0] * pixels * item
        + max(_DECODER_BYTES_PER_PIXEL * pixels, math.prod(shard) * item)
    )


def scan_info(project: Project, stack: Stack, voxel_size_um: Spacing | None) -> ScanInfo:
    """A voxel size given now or earlier takes the place of the files' own."""
    if voxel_size_um is None and project.info_file.exists() and project.info().size_is_given:
        voxel_size_um = project.info().voxel_size_um
    placement = stack.header.placement
    return ScanInfo(
        source=stack.path,
        shape=stack.shape,
        dtype=stack.header.dtype,
        voxel_size_um=voxel_size_um or placement.voxel_size_um,
        size_is_given=bool(voxel_size_um),
        orientation=placement.orientation,
        numbering=stack.numbering,
        pick=stack.pick,
    )


def ingest(project: Project, runner: Runner, stack: Stack, voxel_size_um: Spacing | None = None) -> StageResult:
    started = time.monotonic()
    check_same_scan(stack, project)
    shape, dtype = stack.shape, stack.header.dtype
    project.save_info(scan_info(project, stack, voxel_size_um))
    layout = store.Layout.for_slices(shape, dtype)
    store.create_levels(project.volume, shape, dtype, layout)
    blocks = []
    for slab in Box.of(shape).split((layout.shard[0], *shape[1:])):
        sources = stack.part(*slab.ranges[0])
        key = digest(layout, dtype, [source.identity() for source in sources])
        blocks.append(Block(str(slab), key, partial(_write_slab, project.volume, slab, sources)))
    ledger = Ledger(project.records, "ingest")
    computed = runner.write_blocks(ledger, project.root, [blocks], needs={})
    ledger.finish(started, computed, Done.of_metadata(project.root, store.level_metadata(project.volume)))
    size = project.info().voxel_size_um
    sides = f"{describe_shape(f'{side:g}' for side in size)} µm" if size else "unknown size"
    logger.info("scan: %s voxels (z, y, x) of %s, %s", describe_shape(shape), sides, dtype)
    return StageResult(output=project.volume, blocks=len(blocks), computed=computed)


def _write_slab(image: Path, slab: Box, sources: list[Pages]) -> Written:
    values = np.empty(slab.shape, sources[0].header.dtype)
    for z, decoded in enumerate(picture for source in sources for picture in source.read_grey()):
        values[z] = decoded
    notes = {"first": slab.start[0], "profiles": [slice_profile(picture) for picture in values]}
    notes["digests"] = [xxhash.xxh3_64_hexdigest(picture.data) for picture in values]
    return Written(store.write_shards(image, 0, slab, values), notes)
