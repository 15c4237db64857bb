"""What the groups around an HDF5 data set say of it: whether it holds radiographs, and the size of its voxels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.placement import MICROMETRES, Placement
from . import nabu

# Beside the radiographs of NXtomo and of Data Exchange.
_RADIOGRAPH_MARKS = {"image_key", "data_white", "data_dark"}
_EVEN = 0.01


def texts(item: Any, attribute: str) -> list[str]:
    """The strings of an attribute; none if it is absent."""
    values = np.ravel(item.attrs.get(attribute, ()))
    return [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values]


@dataclass(frozen=True)
class Surroundings:
    data: Any
    groups: list[Any]
    """All that hold it, since NeXus links one data set into several."""

    @classmethod
    def of(cls, data: Any, groups: list[Any]) -> Self:
        """`groups` are those of the file that link to it. It may lie in another file."""
        return cls(data, list(dict.fromkeys([*groups, data.parent])))

    @property
    def is_signal(self) -> bool:
        """Whether an NXdata group offers it as its values."""
        named = (group.get(name) for group in self.groups for name in texts(group, "signal"))
        return texts(self.data, "signal") == ["1"] or any(each == self.data for each in named)

    @cached_property
    def radiograph_mark(self) -> str | None:
        """What shows it to hold radiographs."""
        # As the Core Imaging Library and Data Exchange describe them.
        if texts(self.data, "data_type") == ["AcquisitionData"] or "theta" in "".join(texts(self.data, "axes")):
            return "an axis of angles"
        for group in self.groups:
            if marks := _RADIOGRAPH_MARKS.intersection(group):
                return f"{min(marks)} beside it"
            if getattr(group.get("rotation_angle"), "shape", ()) == self.data.shape[:1]:
                return "rotation_angle beside it"
        return None

    @property
    def placement(self) -> Placement:
        """Along its last three axes."""
        sources = (self._by_axes, _by_nabu, _by_field)
        found = (source(group) for source in sources for group in self.groups)
        return next((each for each in found if each.voxel_size_um), Placement())

    def _by_axes(self, group: Any) -> Placement:
        """From NXdata's coordinates. NXtomoproc orders them x, y, z, and most writers z, y, x, so unless `axes` says
        which it is, the lengths must."""
        named = ":".join(texts(group, "axes") or texts(self.data, "axes")).replace(",", ":").split(":")
        found, members = set(), set(group)
        for names in [named[-3:]] if len(named) >= 3 else ["zyx", "xyz"]:
            axes = [group[name] if name in members else None for name in map(str.strip, names)]
            if len(sides := self.data.shape[-3:]) == 3 and all(
                getattr(axis, "shape", None) in ((side,), (side + 1,)) for axis, side in zip(axes, sides, strict=True)
            ):
                found.add(Placement.of([_step_um(axis) for axis in axes], "um"))
        return found.pop() if len(found) == 1 else Placement()


def _numbers(item: Any) -> list[float]:
    """Of a data set, if it is one of a few numbers."""
    is_short = hasattr(item, "dtype") and item.dtype.kind in "iuf" and item.size <= 3
    return np.ravel(item[()]).tolist() if is_short else []


def _micrometres(item: Any) -> float:
    """In its unit; 0 if that is not known."""
    return MICROMETRES.get("".join(texts(item, "units")).strip().casefold(), 0)


def _step_um(axis: Any) -> float:
    """0 unless it is even."""
    if axis.dtype.kind not in "iuf" or len(axis) < 2:
        return 0
    places = axis[()].astype(float)
    step = (places[-1] - places[0]) / (len(places) - 1)
    return float(abs(step) * _micrometres(axis)) if np.allclose(np.diff(places), step, _EVEN, 0) else 0


def _by_nabu(group: Any) -> Placement:
    if (settings := group.parent.get("configuration")) is None or hasattr(settings, "dtype"):
        return Placement()
    return nabu.placement(lambda section, key: _numbers(settings.get(f"{section}/{key}")))


def _by_field(group: Any) -> Placement:
    """Only of cubes, since no standard orders the sides."""
    sides = set(_numbers(size := group.get("voxel_size")))
    return Placement.of([*sides] * 3, "".join(texts(size, "units"))) if sides else Placement()
