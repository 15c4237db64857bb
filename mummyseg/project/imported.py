"""A segmentation from elsewhere on its way into a project: packed slice by slice, since its classes must be known
before any shard is written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import imagecodecs
import numpy as np
import xxhash

from ..core.arrays import Array
from ..core.classes import ClassName, LabelClass
from ..core.errors import InputError
from ..core.geometry import Box, relative_spacing
from ..core.planes import is_along_z
from ..core.progress import progress
from ..execution.runner import Written
from ..io import store
from ..io.labels.regridding import Occupied, Plane
from ..io.scan_info import ScanInfo
from ..training.labels import LEFT_OUT, check_id_count
from .painted import Painted
from .user_labels import UserLabels

_THICK, _FEW = 2, 8


class PackedSlice(NamedTuple):
    offset: int
    size: int
    dtype: str
    checksum: str


@dataclass(frozen=True)
class Packed:
    file: Path
    slices: dict[int, PackedSlice]
    """By z. The others are blank."""
    ids: set[int]

    @classmethod
    def of(cls, source: Path, planes: Iterable[Plane], scan: ScanInfo, file: Path) -> Self:
        """Refuses what is no finished segmentation, since its volumes would mislead."""
        slices, ids, shared, occupied, shape = {}, set[int](), 0, Occupied(), scan.shape
        sheets = _Sheets()
        with file.open("wb") as spool, progress("read", shape[0]) as advance:
            for z, image in planes:
                if not is_along_z(z):
                    raise _only_slices(source)
                occupied.add(z, image)
                sheets.add(z, image)
                flat = image.ravel()
                # Labels lie in runs, and each id starts one.
                ids.update(own := np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).tolist())
                check_id_count(source, len(ids - {0}))
                shared += int(np.count_nonzero(flat == LEFT_OUT)) if own[0] == LEFT_OUT else 0
                values = flat.astype(np.min_scalar_type(max(own[-1], 0)), copy=False)
                packed = imagecodecs.zstd_encode(values.tobytes(), 1)
                slices[z] = PackedSlice(spool.tell(), len(packed), values.dtype.name, xxhash.xxh3_64_hexdigest(packed))
                spool.write(packed)
                advance()
        if shared:
            raise InputError(
                f"{source} gives {shared:,} voxels to several classes, and a result has one for each. Give `--overlaps "
                "first` or `--overlaps last`, for the class with the lower or the higher id."
            )
        if not slices:
            raise InputError(f"{source} holds only zeros within the scan. Give a segmentation of this scan.")
        # A small thing may lie on one or two slices, if they are thick or few.
        is_small = [
            len(occupied.indexes[axis]) <= 2 and (side >= _THICK or shape[axis] <= _FEW)
            for axis, side in enumerate(relative_spacing(scan.voxel_size_um))
        ]
        has_lone_slices = any(occupied.are_lone(axis) and not is_small[axis] for axis in range(3))
        if has_lone_slices or (sheets.are_all and not any(is_small)):
            raise _only_slices(source)
        return cls(file, slices, ids | ({0} if len(slices) < shape[0] else set()))

    def within(self, box: Box) -> "Packed":
        """Small enough to send to a worker."""
        heights = range(*box.ranges[0])
        return Packed(self.file, {z: self.slices[z] for z in heights if z in self.slices}, self.ids)

    def write(self, image: Path, box: Box, dtype: str, given: UserLabels) -> Written:
        """`box` is whole slices. The `given` labels lie on top."""
        values: Array = np.zeros(box.shape, dtype)
        with self.file.open("rb") as spool:
            for z, each in self.slices.items():
                spool.seek(each.offset)
                unpacked = imagecodecs.zstd_decode(spool.read(each.size))
                values[z - box.start[0]] = np.frombuffer(unpacked, each.dtype).reshape(box.shape[1:])
        return Written(store.write_shards(image, 0, box, given.written_over(values, box)))


class _Sheets:
    """Slices along several axes cross, so that none looks lone. But they are flat, and fill no cube of 2×2×2."""

    def __init__(self) -> None:
        self._voxels, self._squares, self._has_cube = 0, 0, False
        self._before: tuple[int, Array] | None = None

    @property
    def are_all(self) -> bool:
        return not self._has_cube and self._squares > self._voxels / 2

    def add(self, z: int, image: Array) -> None:
        if self._has_cube:
            return
        here = image != 0
        deep = here & (self._before[1] if self._before and abs(self._before[0] - z) == 1 else False)
        tall, deep_and_tall = here[1:] & here[:-1], deep[1:] & deep[:-1]
        squares = tall[:, 1:] & tall[:, :-1], deep[:, 1:] & deep[:, :-1], deep_and_tall
        self._voxels += int(np.count_nonzero(here))
        self._squares += int(sum(map(np.count_nonzero, squares)))
        self._before, self._has_cube = (z, here), bool((deep_and_tall[:, 1:] & deep_and_tall[:, :-1]).any())


def _only_slices(source: Path) -> InputError:
    return InputError(
        f"{source} labels single slices, so it is no finished segmentation. Give it to `mummyseg train` as --labels."
    )


def ids_of_strokes(painted: Painted, legend: Sequence[LabelClass], classes: Mapping[int, ClassName]) -> dict[int, int]:
    """For each painted id, that of the imported class with its name. Failing that, the same id if either has no
    name, and else a free one. `legend` names the strokes."""

    def name_of(each: ClassName | LabelClass) -> str | None:
        return (each.name or "").casefold() if each.name not in (None, f"class {each.id}") else None

    by_name = {"background": 0} | {name: label for label, each in classes.items() if (name := name_of(each))}
    free = (label for label in range(1, 2**16) if label not in classes and label not in painted.counts)
    ids = {}
    for each in (each for each in legend if each.id in painted.counts):
        is_other = name_of(each) and each.id in classes and name_of(classes[each.id])
        ids[each.id] = by_name.get(name_of(each) or "", next(free) if is_other else each.id)
    return ids
