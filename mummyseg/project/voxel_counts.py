"""How many voxels each label has, without reading the result: the blocks of its first coarse level noted that."""

from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from ..core.classes import LARGEST_ID
from ..core.files import replacing
from ..core.geometry import Box, Shape, level_shape
from ..core.system import allocated_cores
from ..core.workers import on_threads
from ..io import store
from ..kernels.label_counts import add_counts
from .edits import Edits
from .folder import Project
from .published_record import published_ledger
from .pyramid import COUNTS, Counts, block_name, listed

_READ: Shape = (128, 512, 512)
_MOST_THREADS = 8


class _Counted(BaseModel):
    """For a result of an earlier release, whose records have no counts. It only saves time."""

    format: Literal[1] = 1
    result: str | None
    blocks: dict[str, Counts] = {}


def voxel_counts(project: Project) -> Counter[int]:
    """By id, for the result as it is now. Only the parts that were edited are read."""
    ledger, shape = published_ledger(project), project.info().shape
    edited, kept = Edits.of(project, ledger).edited.values(), _kept(project.counts, ledger.result)
    total, due, unedited = Counter[int](), dict[str, Box](), set[str]()
    for coarse in Box.of(level_shape(shape, 1)).split(store.Layout.for_coarse_levels(shape).shard):
        name, box = block_name(1, coarse), coarse.finer(1).clipped(shape)
        noted = done.notes[COUNTS] if (done := ledger.done.get(name)) and done.notes else kept.blocks.get(name)
        if any(each.shared_with(box).size for each in edited):
            due[name] = box
        elif noted is None:
            due[name] = box
            unedited.add(name)
        else:
            total.update(dict(noted))
    jobs = [partial(_count, project.segmentation, box) for box in due.values()]
    threads = min(allocated_cores(), _MOST_THREADS)
    found = list(on_threads("count", jobs, threads)) if len(jobs) > 1 else [job() for job in jobs]
    for counts in found:
        total.update(dict(counts))
    if unedited and ledger.result:
        kept.blocks |= {name: counts for name, counts in zip(due, found, strict=True) if name in unedited}
        with suppress(OSError), replacing(project.counts) as scratch:
            scratch.write_text(kept.model_dump_json(), encoding="utf-8")
    return total


def _kept(file: Path, result: str | None) -> _Counted:
    with suppress(OSError, ValueError):
        if result and (kept := _Counted.model_validate_json(file.read_bytes())).result == result:
            return kept
    return _Counted(result=result)


def _count(image: Path, box: Box) -> Counts:
    level, counts = store.open_level(image, 0), np.zeros(LARGEST_ID + 1, np.int64)
    for part in box.split(_READ):
        add_counts(level[part.slices].ravel(), counts)
    return listed(counts)
