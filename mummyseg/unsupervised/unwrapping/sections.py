"""One slice, parted into exterior, support, metal, hollows and the matter that is bandage or body."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import edt
import numpy as np

from ...core.arrays import Array, Bytes, Floats
from ...kernels.patch_means import PATCH, patch_means
from .geodesic import geodesic_distances
from .greys import Greys
from .parts import BANDAGE, EXTERIOR, HOLLOW, METAL, SUPPORT
from .pieces import Pieces, touched, without_specks
from .squares import box_around, framed, grown, shrunk
from .support import Support

_SMALLEST_METAL = 2
_BLOOM = 5
# As shares of the slice's side: any gap up to the first is closed, and up to the others, one that opens into a cavity.
_CRACK, _TEARS = 0.016, (0.05, 0.12)
_SMALLEST_PIECE = 0.0005
_SHARE_OF_EDGE = 0.25


def outline_of(is_matter: Array) -> Array:
    """All that the matter encloses, without the specks and threads that noise and streaks leave in the air."""
    filled = _filled(is_matter)
    squares = framed(filled[1:, 1:] & filled[1:, :-1] & filled[:-1, 1:] & filled[:-1, :-1], 1)
    solid = squares[1:, 1:] | squares[1:, :-1] | squares[:-1, 1:] | squares[:-1, :-1]
    solid = without_specks(solid, _SMALLEST_PIECE * solid.size)
    reach = _odd(_CRACK, solid)
    closed = shrunk(grown(framed(solid, reach), reach), reach)
    return _filled(closed[reach:-reach, reach:-reach])


def _mended(outline: Array) -> Array:
    """With the hollows behind tears in the bandage. A dent, which narrows inwards, stays outside."""
    for reach in (_odd(share, outline) for share in _TEARS):
        padded = framed(outline, reach)
        swollen = grown(padded, reach)
        if (cavities := (filled := _filled(swollen)) & ~swollen).any():
            outline = outline | touched(shrunk(filled, reach) & ~padded, cavities)[reach:-reach, reach:-reach]
    return outline


def _odd(share: float, image: Array) -> int:
    return 2 * max(round(share * int(max(image.shape)) / 2), 1) + 1


def _filled(mask: Array) -> Array:
    """Air is outside if it has much of the slice's edge. A hollow that the edge cuts open has little."""
    edges = (air := Pieces(~mask)).on_edges()
    return ~air.mask(edges > _SHARE_OF_EDGE * edges.max())


def _along_edge(image: Array) -> Array:
    return np.hstack([image[0, :-1], image[:-1, -1], image[-1, :0:-1], image[:0:-1, 0]])


def is_lost(image: Array) -> bool:
    """A blank slice is a lost one, whatever its value."""
    return bool(image.max() == image.min())


def matter_in(grey: Floats, greys: Greys) -> Array:
    """An edge lies half way between air and what is next to it, however light that is."""
    beside = grown(np.minimum(grey, 1), 3)
    return np.asarray(grey > np.maximum(greys.relative(greys.matter), beside / 2))


@dataclass(frozen=True)
class Section:
    """Padded to whole patches."""

    parts: Bytes
    """All matter is still bandage."""
    grey: Floats
    """0 for air and outside the bandage, and 1 for soft tissue."""
    is_bone: Array
    is_blinded: Array
    """By metal."""

    @classmethod
    def of(cls, image: Array, greys: Greys, supports: Sequence[Support]) -> Self:
        image = np.pad(image, [(0, -side % PATCH) for side in image.shape], "edge")
        grey = greys.relative(image) * (not is_lost(image))
        is_matter, parts = matter_in(grey, greys), np.full(image.shape, EXTERIOR, np.uint8)
        outline = outline_of(is_matter)
        for support in supports:
            parts[support.match(grey, outline)] = SUPPORT
            outline = outline_of(is_matter & (parts != SUPPORT)) & (parts != SUPPORT)
        outline = _mended(outline) & (parts != SUPPORT)
        parts[outline & is_matter], parts[outline & ~is_matter] = BANDAGE, HOLLOW
        is_blinded = np.zeros(image.shape, bool)
        if greys.metal is not None and image.max() > greys.metal:
            parts[without_specks(image > greys.metal, _SMALLEST_METAL)] = METAL
            is_blinded = grown(parts == METAL, _BLOOM)
        is_bone = (image > (np.inf if greys.bone is None else greys.bone)) & outline & ~is_blinded
        return cls(parts, grey * outline, is_bone, is_blinded)

    @cached_property
    def depth(self) -> Floats:
        """Pixels from the exterior. Where the slice's edge cuts the mummy, there is none."""
        is_wrapped = self.parts > SUPPORT
        depth, box = np.zeros(is_wrapped.shape, np.float32), box_around(is_wrapped, 1)
        depth[box] = edt.edt(np.ascontiguousarray(is_wrapped[box]), black_border=is_wrapped.all())
        return depth

    @cached_property
    def from_edge(self) -> Floats:
        """Pixels from the slice's edge."""
        y, x = (np.minimum(steps, steps[::-1]) for steps in map(np.arange, self.parts.shape))
        return np.asarray(np.minimum(y[:, None].astype(np.float32), x.astype(np.float32)))

    @property
    def from_cut_bandage(self) -> Floats:
        """Pixels from where the slice's edge may run through the bandage. Between two hollows, it runs within it."""
        if HOLLOW not in (parts := _along_edge(self.parts)):
            return self.from_edge
        edge = _along_edge(places := np.arange(self.parts.size).reshape(self.parts.shape))
        gaps = np.flatnonzero((parts == HOLLOW) | (parts <= SUPPORT))
        is_within = np.interp(np.arange(len(edge)), gaps, parts[gaps] == HOLLOW, period=len(edge)) == 1
        return np.asarray(edt.edt(np.isin(places, edge[~is_within], invert=True)))

    def distances(self, toll: float) -> Floats:
        """By patch. Bone counts as soft tissue, or its edge would be the largest step."""
        return geodesic_distances(patch_means(np.minimum(self.grey, 1)), patch_means(self.parts > SUPPORT) > 0, toll)
