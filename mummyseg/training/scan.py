"""A scan as training sees it, be it a project's or an array."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from ..core.devices import Device
from ..core.geometry import Spacing
from ..core.placement import Directions
from ..imaging.pyramid import COARSEST_FEATURE_LEVEL
from ..imaging.user_arrays import scan_values
from ..imaging.volumes import Levels
from ..model.grey import ScanGreys
from ..model.history import Specimen
from ..model.scan_digests import digest_near, slice_digest


class Scan(ABC):
    @property
    @abstractmethod
    def name(self) -> str:
        """Of its file or folder."""

    @property
    def title(self) -> str:
        """What tells it from the other scans of a comparison."""
        return self.name

    @property
    @abstractmethod
    def voxel_size_um(self) -> Spacing | None: ...

    @property
    def directions(self) -> Directions | None:
        """Of its axes in the world, if its files declare them."""
        return None

    @property
    @abstractmethod
    def greys(self) -> ScanGreys: ...

    @property
    @abstractmethod
    def slice_digests(self) -> list[str]: ...

    @property
    @abstractmethod
    def open_levels(self) -> Callable[[], Levels]:
        """Gives its pyramid. A project's can be sent to a worker."""

    def digest_near(self, slices: Iterable[int]) -> str:
        return digest_near(self.slice_digests, slices)

    def is_that_of(self, specimen: Specimen) -> bool:
        return specimen.has(self.slice_digests)


class ArrayScan(Scan):
    name = "array"

    def __init__(self, scan: Any, voxel_size_um: Spacing | None, device: Device) -> None:
        values = scan_values(scan)
        self._levels = Levels.build(values, COARSEST_FEATURE_LEVEL, device)
        self._values, self._voxel_size_um = values, voxel_size_um

    @property
    def voxel_size_um(self) -> Spacing | None:
        return self._voxel_size_um

    @cached_property
    def greys(self) -> ScanGreys:
        return ScanGreys.of(self._values)

    @cached_property
    def slice_digests(self) -> list[str]:
        return [slice_digest(image) for image in self._values]

    @property
    def open_levels(self) -> Callable[[], Levels]:
        return lambda: self._levels
