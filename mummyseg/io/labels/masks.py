"""A folder of masks for each class, as ASEMI's users keep them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ...core.arrays import Array
from ...core.classes import MOST_CLASSES, ClassName
from ...core.errors import InputError
from ...core.planes import plane_name
from ..numbering import numbers_in
from ..scan_info import ScanInfo
from ..stack import Pages
from .colours import Picture
from .edges import painted
from .images import by_plane, images_in, open_slice
from .overlaps import Overlaps
from .segments import ids_by_name

Locator = Callable[[Sequence[Pages]], list[int]]
"""Finds each image's z in the scan, by its content."""


@dataclass(frozen=True)
class Masks:
    by_class: dict[str, dict[int, Pages]]
    """By the plane, or with a subvolume, by the place in it."""
    subvolume: list[Pages]
    """Copies of the scan's slices."""

    @classmethod
    def found_in(cls, folder: Path, scan: ScanInfo) -> Self | None:
        """`folder` holds the classes' folders, or `labels` with those. `subvolume` lies beside either."""
        inner = _folders(folder).get("labels")
        root = inner if inner and _class_folders(inner) else folder
        if images_in(root) or not (classes := _class_folders(root)):
            return None
        if len(classes) > MOST_CLASSES:
            raise InputError(f"{root} has over {MOST_CLASSES} folders of masks. Keep one for each class.")
        beside = _folders(root.parent) if root.name.casefold() == "labels" else {}
        # In a folder made for the labels, other images can only be the copies, whatever their folder is called.
        others = [each for each in _class_folders(folder) if each != root] if root != folder else []
        if not (copies := (beside | _folders(root)).get("subvolume") or next(iter(others), None)):
            return cls({each.name: by_plane(images_in(each), scan) for each in classes}, [])
        if not (slices := sorted(images_in(copies), key=_natural)):
            raise InputError(f"{copies} holds no images. Copy the labelled slices of the scan there.")
        masks = {
            each.name: dict(enumerate(open_slice(at, 0, scan) for at in _paired(each, slices))) for each in classes
        }
        return cls(masks, [open_slice(file, 0, scan) for file in slices])

    def classes(self, known: Sequence[ClassName], path: Path) -> tuple[ClassName, ...]:
        ids = ids_by_name(list(self.by_class), known, path, "folder")
        return tuple(ClassName(id=label, name=name[:200]) for label, name in zip(ids, self.by_class, strict=True))

    def planes(self, ids: Sequence[int], locate: Locator, overlaps: Overlaps) -> Iterator[tuple[int, Array]]:
        """Voxels in no mask are 0, and those in several `LEFT_OUT`."""
        keys = sorted({key for masks in self.by_class.values() for key in masks})
        planes = locate(self.subvolume) if self.subvolume else keys
        if len(set(planes)) < len(planes):
            one, other, *_ = (self.subvolume[at].path for at in keys if planes.count(planes[at]) > 1)
            raise InputError(f"{one} and {other.name} are the same slice of the scan. Remove one, with its masks.")
        backgrounds = self._backgrounds()
        for plane, key in sorted(zip(planes, keys, strict=True)):
            if name := next((name for name, masks in self.by_class.items() if key not in masks), None):
                other = next(each[key].path for each in self.by_class.values() if key in each)
                raise InputError(
                    f"{other} has no counterpart in {name}. Add a mask of slice {plane_name(key)}, even if blank."
                )
            images = (_grey(masks[key]) for masks in self.by_class.values())
            yield plane, overlaps.joined(zip(ids, map(painted, images, backgrounds), strict=True))
        if (label := overlaps.swallowed()) is not None:
            first, *_ = list(self.by_class.values())[ids.index(label)].values()
            raise InputError(
                f"The masks in {Path(first.path).parent} lie almost wholly within other classes. "
                "Each folder must hold the masks of one class, brighter than their background."
            )

    def _backgrounds(self) -> list[float]:
        """Each class's lowest value. A class with no other is blank, or if the others know a lower one, full."""
        spans = []
        for masks in self.by_class.values():
            ends = np.array([(image.min(), image.max()) for image in map(_grey, masks.values())], float)
            spans.append((ends.min(), ends.max()))
        lowest = min(low for low, _ in spans)
        return [low if low < high else lowest for low, high in spans]


def _grey(pages: Pages) -> Array:
    (image,) = pages.read()
    return Picture(pages.path, image, pages.header.palette).flat()


def _folders(folder: Path) -> dict[str, Path]:
    found = (each for each in folder.iterdir() if each.is_dir() and not each.name.startswith((".", "__", "@")))
    return {each.name.casefold(): each for each in found}


def _class_folders(folder: Path) -> list[Path]:
    return sorted(each for name, each in _folders(folder).items() if name != "subvolume" and images_in(each))


def _natural(file: Path) -> tuple[list[int], str]:
    return numbers_in(file.stem), file.name.casefold()


def _paired(folder: Path, slices: Sequence[Path]) -> list[Path]:
    masks = sorted(images_in(folder), key=_natural)
    if len(masks) != len(slices):
        raise InputError(
            f"{folder} has {len(masks)} masks for the {len(slices)} images in {slices[0].parent}. Give one for each."
        )
    own, theirs = ([tuple(numbers_in(file.stem)[-1:]) for file in files] for files in (masks, slices))
    in_turn = any(own == [(index + first,) for index in range(len(own))] for first in (0, 1))
    if own != theirs and len(set(own)) > 1 and 2 * len(set(own) & set(theirs)) >= len(own) and not in_turn:
        mask, image = next((masks[at], slices[at]) for at in range(len(own)) if own[at] != theirs[at])
        raise InputError(f"{mask} would be paired with {image}. Number the masks like the slices.")
    return masks
