"""Turning palette and colour images into class ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...core.arrays import Array
from ...core.classes import ClassName
from ...core.errors import InputError
from ...training.labels import as_ids
from ..header import RAMPS
from .edges import painted, soft_edges, soft_edges_error

_MOST_COLOURS = 32
_GREY_STEP = 0x010101
_PAINTED_BLACK = 1
"""Its code on a transparent layer, where it is not the absence of a label."""


@dataclass(frozen=True)
class Picture:
    name: object
    """For messages."""
    values: Array
    """(y, x), or with grey or colours and perhaps opacity as a last axis."""
    palette: bytes

    @property
    def has_colours(self) -> bool:
        """A ramp of greys, which Fiji often inverts, only says how to show the values."""
        return self.values.ndim > 2 or self.palette not in (b"", *RAMPS)

    def codes(self) -> Array:
        """Each pixel's 0xRRGGBB, and 0 where it is transparent."""
        if self.values.ndim == 2:
            return np.asarray(_packed(self.palette_colours)[self.values])
        values = self.values >> 8 if self.values.dtype == np.uint16 else self.values
        codes = _packed(values[..., :3] if values.shape[2] > 2 else values[..., [0, 0, 0]])
        if values.shape[2] % 2 or (is_painted := painted(values[..., -1])).all():
            return codes
        return np.maximum(codes, _PAINTED_BLACK) * is_painted

    def flat(self) -> Array:
        """(y, x): its values, or the codes of its colours."""
        return self.codes() if self.has_colours else self.values

    def check_edges(self, known: Sequence[ClassName]) -> None:
        """Refuse soft edges. What is known as a class is no blend."""
        listed = [each.id for each in known]
        if self.has_colours:
            colours = [each.colour for each in known if each.colour]
            colours += [
                self.palette_colours[label] if self.palette else (label,) * 3 for label in listed if label < 256
            ]
            listed = _packed(np.reshape(colours, (-1, 3))).tolist()
        if not np.isin(blends := soft_edges(self.flat()), listed).all():
            raise soft_edges_error(self.name, blends)

    @property
    def palette_colours(self) -> Array:
        return np.frombuffer(self.palette.ljust(3 * 256, b"\0"), np.uint8).reshape(-1, 3)


def _packed(colours: Array) -> Array:
    return np.asarray(colours.astype(np.int32) @ np.array([2**16, 2**8, 1], np.int32))


def _colour(code: int) -> tuple[int, int, int]:
    red, green, blue = code.to_bytes(3)
    return red, green, blue


@dataclass(frozen=True)
class Legend:
    ids: dict[int, int] = field(default_factory=dict)
    """By colour code. If it is empty, values are ids."""
    classes: tuple[ClassName, ...] = ()

    @classmethod
    def of(cls, pictures: Iterable[Picture], known: Sequence[ClassName]) -> Self:
        """Known colours come first, then a palette that all pictures agree on, then grey values, and last,
        new ids in the order of the colours."""
        seen: dict[int, object] = {}
        indexed, palettes, is_indexed = set[tuple[int, int]](), set[bytes](), True
        plain = None
        for picture in pictures:
            if not picture.has_colours:
                plain = picture.name
                continue
            if picture.values.ndim == 2:
                indexes = np.flatnonzero(np.bincount(picture.values.ravel()))
                codes = _packed(picture.palette_colours[indexes]).tolist()
                indexed |= set(zip(indexes.tolist(), codes, strict=True))
                palettes.add(picture.palette)
            else:
                codes, is_indexed = np.unique(picture.codes()).tolist(), False
            seen = dict.fromkeys(codes, picture.name) | seen
        ids = {0: 0} | {int(_packed(np.array(each.colour))): each.id for each in known if each.colour}
        if _PAINTED_BLACK in seen and ids[0]:
            ids |= {0: 0, _PAINTED_BLACK: ids[0]}
        if len({each.colour for each in known if each.colour}) < sum(bool(each.colour) for each in known):
            ids = {0: 0}  # Colours that repeat cannot tell classes apart.
        if not (unknown := sorted(seen.keys() - ids.keys())):
            return cls(ids if seen else {})
        # An editor may number its palette anew for each file.
        is_shuffled = any(index and not code for index, code in indexed) and any(
            code and not index for index, code in indexed
        )
        if is_indexed and not is_shuffled and (len(palettes) == 1 or len(dict(indexed)) == len(indexed) == len(seen)):
            coloured = sorted((index, code) for index, code in indexed if index and code % _GREY_STEP)
            return cls({}, tuple(ClassName(id=index, colour=_colour(code)) for index, code in coloured))
        if not any(code % _GREY_STEP for code in seen):
            return cls({code: code // _GREY_STEP for code in seen})
        if known or plain or len(unknown) > _MOST_COLOURS:
            cause = "which no class has" if known else f"but {plain} holds ids" if plain else f"one of {len(unknown):,}"
            raise InputError(
                f"{seen[unknown[-1]]} holds the colour #{unknown[-1]:06x}, {cause}. Paint with hard edges and one "
                "colour per class, or give each class its own in --classes."
            )
        new = tuple(ClassName(id=label, colour=_colour(code)) for label, code in enumerate(unknown, 1))
        return cls(ids | {code: label for label, code in enumerate(unknown, 1)}, new)

    def ids_of(self, picture: Picture) -> Array:
        if not self.ids or not picture.has_colours:
            return as_ids(picture.values, picture.name)
        codes, ids = np.array(sorted(self.ids.items())).T
        return np.asarray(ids.astype(np.uint16)[np.searchsorted(codes, picture.codes())])
