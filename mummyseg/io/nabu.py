"""The voxel size in the settings that ESRF's nabu keeps with a reconstruction, in HDF5 or in a text file."""

from collections.abc import Callable, Sequence

from ..core.placement import Placement


def placement(setting: Callable[[str, str], Sequence[float]]) -> Placement:
    """`setting` gives the numbers under a group, such as "nabu_config/dataset", and a key; none if it is absent."""
    # Under binning, nabu records the size of the detector's pixel and not that of the voxel.
    if any(factor != 1 for key in ("binning", "binning_z") for factor in setting("nabu_config/dataset", key)):
        return Placement()
    group = "processing_options/reconstruction"
    sides = list(setting(group, "voxel_size_cm") or setting(group, "pixel_size_cm"))
    return Placement.of(sides * 3 if len(sides) == 1 else sides, "cm")
