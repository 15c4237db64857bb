"""Labels that come as a mask for each class, whatever the file: outlines, strokes or a DICOM segmentation."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core.arrays import Array
from ...core.classes import LARGEST_ID, MOST_CLASSES, ClassName, LabelClass, file_names
from ...core.errors import InputError
from .placing import Grid

logger = logging.getLogger(__name__)

SliceMasks = tuple[int, Iterable[tuple[int, Array]]]
"""A slice's z, and each id on it with its (y, x) mask."""


@dataclass(frozen=True)
class Segments:
    grid: Grid
    classes: tuple[ClassName, ...]
    masks: Callable[[], Iterator[SliceMasks]]
    """By rising z."""
    goes_by_name: bool = False
    """Its ids only count the classes, so those that are known by name keep theirs."""
    are_strokes: bool = False
    """What has no class is unlabelled, unless the user says otherwise."""


def ids_by_name(names: Sequence[str], known: Sequence[ClassName], path: Path, noun: str) -> list[int]:
    """A known name keeps its id, and a number is one. If no class has a name, these count in their order."""
    if len(names) > MOST_CLASSES:
        raise InputError(f"{path} has over {MOST_CLASSES} names. Keep one {noun} for each class.")
    ids = {name.casefold(): label for label, name in file_names(known).items()}
    ids |= {each.name.casefold(): each.id for each in known if each.name}
    ids |= {name: int(name) for name in names if name.isdecimal() and int(name) <= LARGEST_ID}
    new = [name for name in names if name.casefold() not in ids]
    if new and any(each.name not in (None, LabelClass.unnamed(each.id).name) for each in known):
        listed = ", ".join(each.name for each in known if each.name)
        raise InputError(
            f"{path} has the {noun} {new[0]}, but the classes are {listed}. Rename it, or list it in --classes."
        )
    taken = {ids[name.casefold()] for name in names if name not in new}
    ids |= dict(zip(map(str.casefold, new), (at for at in range(1, LARGEST_ID) if at not in taken), strict=False))
    if new and known:
        pairs = ", ".join(f"{name} for {ids[name.casefold()]}" for name in new)
        logger.warning("The classes have no names, so they count in order: %s. --classes can say otherwise.", pairs)
    return [ids[name.casefold()] for name in names]
