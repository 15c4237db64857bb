"""Paint strokes in napari, and see the prediction follow the brush."""

import importlib
import os
import sys
from importlib.util import find_spec

from ..core.errors import ResourceError
from ..driver.command import ProjectCommand
from ..project.scan import StoredScan


class Paint(ProjectCommand):
    """
    Examples
    --------
    >>> mummyseg.paint("project")  # doctest: +SKIP
    """

    def call(self) -> None:
        if not find_spec("napari"):
            raise ResourceError("Painting needs napari. In mummyseg's folder, run `pip install '.[viewer]'`.")
        StoredScan.whole(self.folder)
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise ResourceError(
                "There is no display to paint on. Use the cluster's remote desktop or `ssh -X`, or paint on your own "
                "machine, with the project's folder mounted there."
            )
        os.environ.setdefault("NAPARI_ASYNC", "1")  # It then reads slices off the GUI thread, for this window alone.
        importlib.import_module("mummyseg.viewer.window").show(self.project)
