"""BigDataViewer's pair of files: HDF5 with a pyramid for each setup and time point, and XML with the voxel size."""

import contextlib
import re
from pathlib import Path
from typing import Any, NamedTuple, Self
from xml.etree import ElementTree

import numpy as np

from ..core.placement import Placement

_CELLS = re.compile(r"t(\d+)/s(\d+)/(\d+)/cells")


class View(NamedTuple):
    time: int
    setup: int
    level: int
    name: str
    """Of its data set."""

    @classmethod
    def called(cls, name: str) -> Self | None:
        found = _CELLS.fullmatch(name)
        return cls(int(found[1]), int(found[2]), int(found[3]), name) if found else None

    def group(self, file: Any) -> Any:
        """That which describes its setup in an open HDF5 file, or None."""
        return file.get(self.name.split("/")[1])

    def placement(self, file: Any, description: Path) -> Placement:
        """`description` is the XML file, which may be missing."""
        with contextlib.suppress(OSError, ElementTree.ParseError, ValueError, LookupError, TypeError):
            for setup in ElementTree.parse(description).iterfind(".//ViewSetup"):
                if int(setup.findtext("id", "")) == self.setup:
                    sides = np.array(setup.findtext("voxelSize/size", "").replace(",", ".").split(), float)
                    sides *= self.group(file)["resolutions"][self.level]
                    return Placement.of(sides[::-1], setup.findtext("voxelSize/unit", ""))
        return Placement()
