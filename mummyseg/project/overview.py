"""A result at a level that is small enough to read whole, with the user's edits."""

from dataclasses import replace

from ..core.geometry import Box
from ..imaging.pyramid import level_count
from ..io.result_view import ResultView


def at_most(view: ResultView, voxels: int, region: Box | None = None) -> ResultView:
    """The view, or a region of the scan, on the finest level where it has no more voxels, or else on the coarsest."""
    views = [replace(view, level=level, region=region or view.region) for level in range(level_count(view.info.shape))]
    return next((each for each in views if each.box.size <= voxels), views[-1])
