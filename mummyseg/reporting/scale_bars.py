"""A scale bar of a round length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.geometry import Spacing

_LONGEST_SHARE, _SHORTEST_SHARE = 0.3, 0.06
_UNITS = (("mm", 1.0), ("µm", 1e-3), ("nm", 1e-6))


@dataclass(frozen=True)
class ScaleBar:
    share: float
    """Of the picture's width."""
    label: str


def scale_bar(width: float, voxel_size_um: Spacing | None) -> ScaleBar:
    """For a picture so many millimetres wide, or so many voxels if they have no known size."""
    longest = _LONGEST_SHARE * width if voxel_size_um else max(_LONGEST_SHARE * width, 1)
    power = 10.0 ** math.floor(math.log10(longest))
    length = max(step * power for step in (1, 2, 5) if step * power <= longest * (1 + 1e-9))
    if not voxel_size_um:
        return ScaleBar(length / width, f"{length:.0f} voxel{'s' * (length > 1)}")
    unit, size = next((each for each in _UNITS if length >= each[1] * 0.999), _UNITS[-1])
    return ScaleBar(length / width, f"{length / size:g} {unit}")


def matching_bars(widths: Sequence[float], voxel_size_um: Spacing | None) -> list[ScaleBar]:
    """For several pictures: of one length, but where that would be too short to read."""
    common = scale_bar(min(widths), voxel_size_um)
    shares = [common.share * min(widths) / width for width in widths]
    return [
        ScaleBar(share, common.label) if share >= _SHORTEST_SHARE else scale_bar(width, voxel_size_um)
        for share, width in zip(shares, widths, strict=True)
    ]
