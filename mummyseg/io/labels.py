"""A user's label volume, in which most slices are empty."""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import xxhash

from ..arrays import Array
from ..classes import LARGEST_ID, MOST_CLASSES
from ..errors import MummysegError
from ..features.bank import SLICE_TILE
from ..geometry import Box, Shape, describe_shape
from .stack import Stack, open_stack

Zero = Literal["background", "unlabelled"]

_STRAY_ZEROS = 0.01


@dataclass(frozen=True)
class Patch:
    """Part of a labelled slice, compressed, so that even dense labels fit in memory."""

    box: Box
    counts: dict[int, int]
    packed: bytes

    @classmethod
    def of(cls, box: Box, ids: Array) -> "Patch":
        counts = np.bincount(ids.ravel())
        by_id = {int(label): int(counts[label]) for label in np.flatnonzero(counts)}
        return cls(box, by_id, zlib.compress(ids.tobytes(), 1))

    def split(self, largest: Shape) -> list["Patch"]:
        ids = self._ids()
        return [Patch.of(box, ids[box.inside(self.box)]) for box in self.box.split_evenly(largest)]

    def _ids(self) -> Array:
        return np.frombuffer(zlib.decompress(self.packed), np.uint16).reshape(self.box.shape)

    @property
    def z(self) -> int:
        return self.box.start[0]

    def classes(self, ids: Sequence[int]) -> Array:
        """Each voxel's place in `ids`, or -1."""
        places = np.full(LARGEST_ID + 1, -1, np.int16)
        places[list(ids)] = np.arange(len(ids))
        return places[self._ids()]


@dataclass(frozen=True)
class Labels:
    path: Path
    shape: Shape
    patches: list[Patch]
    ids: list[int]
    """Rising. It includes 0 only where that is a class."""
    unlabelled: int
    digest: str

    @property
    def slices(self) -> dict[int, dict[int, int]]:
        """Labelled voxels by slice and id."""
        counts: dict[int, Counter[int]] = {}
        for patch in self.patches:
            counts.setdefault(patch.z, Counter()).update({i: n for i, n in patch.counts.items() if i in self.ids})
        return {z: dict(sorted(by_id.items())) for z, by_id in counts.items()}


def open_labels(path: Path, shape: Shape) -> Stack:
    stack = open_stack(path)
    if stack.shape != shape:
        swapped = sorted(stack.shape) == sorted(shape)
        raise MummysegError(
            f"{path} is {describe_shape(stack.shape)} (z, y, x), but the scan is {describe_shape(shape)}. "
            + ("Put its axes in the scan's order." if swapped else "Give every slice, with 0 where there is no label.")
        )
    return stack


def as_ids(image: Array, path: Path, z: int) -> Array:
    with np.errstate(invalid="ignore"):
        ids = image.astype(np.uint16)
    if image.dtype not in (np.uint8, np.uint16) and (ids != image).any():
        raise MummysegError(
            f"Slice {z + 1} of {path} holds {image[ids != image][0]}. Use whole numbers from 0 to {LARGEST_ID}."
        )
    return ids


def zero_is_class(path: Path, counts: Mapping[int, int], zero: Zero | None) -> bool:
    """Settle what 0 means, given the counts of each id on the slices that hold labels."""
    if not counts:
        raise MummysegError(f"{path} holds only zeros. Label a few slices with class ids from 1 up.")
    share = counts.get(0, 0) / sum(counts.values())
    if zero is None and share > _STRAY_ZEROS:
        raise MummysegError(
            f"{share:.1%} of the labelled slices in {path} is 0. Say what that means: `--zero background` if "
            "it is a class of its own, or `--zero unlabelled` if those voxels were left out."
        )
    return zero == "background" and share > 0


def check_id_count(path: Path, count: int) -> None:
    if count > MOST_CLASSES:
        raise MummysegError(f"{path} has over {MOST_CLASSES} different values. Give class ids, not grey values.")


def read_labels(stack: Stack, zero: Zero | None, advance: Callable[[], None] = lambda: None) -> Labels:
    patches, totals, checksum = [], Counter[int](), xxhash.xxh3_64()
    blank = None
    for z, image in enumerate(stack.slices()):
        advance()
        if image is blank or not image.any():
            blank = image
            continue
        ids = as_ids(image, stack.path, z)
        checksum.update(z.to_bytes(4) + ids.tobytes())
        for box in Box.of(stack.shape).planes(z, z + 1).split_evenly(SLICE_TILE):
            patches.append(Patch.of(box, ids[box.slices[1:]]))
            totals.update(patches[-1].counts)
        check_id_count(stack.path, len(totals))
    unlabelled = 0 if zero_is_class(stack.path, totals, zero) else totals.pop(0, 0)
    if len(totals) < 2:
        raise MummysegError(f"{stack.path} holds only class {min(totals)}. Label at least two classes.")
    used = [patch for patch in patches if patch.counts.keys() & totals.keys()]
    return Labels(stack.path, stack.shape, used, sorted(totals), unlabelled, checksum.hexdigest())
