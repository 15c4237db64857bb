"""Gathering labelled slices, from files or from an array, into `Labels`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.geometry import Shape, as_shape
from ..core.planes import is_along_z
from ..imaging.user_arrays import slabs_of
from .label_axes import Profile, along_labelled_axes
from .labels import LEFT_OUT, Labels, Zero, as_ids, check_id_count, patches_of, totals_of, zero_is_class


def collect_labels(
    path: Path, shape: Shape, planes: Iterable[tuple[int, Array]], zero: Zero | None, is_volume: bool
) -> Labels:
    """`planes` come with their ids (row, column). Those of a volume lie along z, but may be painted along y or x."""
    patches, profile, checksum, overlaps, seen = [], Profile(shape), xxhash.xxh3_64(), 0, set[int]()
    for plane, ids in planes:
        checksum.update(plane.to_bytes(4) + ids.tobytes())
        patches += (new := patches_of(plane, shape, ids))
        seen.update(*(patch.counts for patch in new))
        check_id_count(path, len(seen))
        if is_volume:
            profile.add(plane, ids)
        if ids.dtype.kind == "i":
            overlaps += int(np.count_nonzero(ids == LEFT_OUT))
    if cross_planes := profile.cross_planes():
        patches = along_labelled_axes(patches, cross_planes, shape)
        checksum.update(bytes(not all(is_along_z(patch.plane) for patch in patches)))
    totals = totals_of(patches)
    unlabelled = 0 if zero_is_class(path, totals, zero) else totals.pop(0, 0)
    used = sorted((patch for patch in patches if patch.counts.keys() & totals.keys()), key=lambda patch: patch.plane)
    return Labels(path, shape, used, sorted(totals), unlabelled, overlaps, (), checksum.hexdigest())


def array_labels(labels: Any, zero: Zero) -> Labels:
    """From class ids (z, y, x), of which only a slab is in memory at a time."""
    name, shape = Path("`labels`"), as_shape(labels.shape)
    slices = (
        each
        for start, slab in slabs_of(labels.filled(0) if np.ma.isMaskedArray(labels) else labels)
        for each in enumerate(slab, start)
    )
    return collect_labels(name, shape, ((z, as_ids(ids, name)) for z, ids in slices if ids.any()), zero, True)


def check_two_classes(labels: Labels) -> None:
    if not labels.ids:
        raise InputError(f"{labels.path} holds no labels. Label at least two classes.")
    if len(labels.ids) < 2:
        mend = ", or give `--zero background`." if labels.unlabelled else "."
        raise InputError(f"{labels.path} holds only class {labels.ids[0]}. Label at least two classes{mend}")
