"""napari with napari-ome-zarr, which runs napari_probe.py on a virtual screen."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from .sights import Sight, shows_hue, solids_in
from .specimen import CLASSES, Exports, Written

_SCREEN = ["xvfb-run", "-a", "-s", "-screen 0 1600x1000x24 -nolisten tcp"]


def version() -> str | None:
    if not (find_spec("napari_ome_zarr") and shutil.which("xvfb-run")):
        return None
    return f"{metadata.version('napari')}, with napari-ome-zarr {metadata.version('napari-ome-zarr')}"


def look(all_exports: Sequence[Exports]) -> Iterator[Sight]:
    jobs = [(exports, exports.get("a.ome.zarr")) for exports in all_exports]
    jobs += [(each, Written([each.project.volume])) for each in all_exports if each.part == "whole"]
    stems = [exports.folder / f"napari-{written.path.name}" for exports, written in jobs]
    pairs = [path for (_, written), stem in zip(jobs, stems, strict=True) for path in (written.path, stem)]
    settings = {"XDG_CONFIG_HOME": str(jobs[0][0].folder), "WAYLAND_DISPLAY": "", "QT_QPA_PLATFORM": "xcb"}
    command = [*_SCREEN, sys.executable, Path(__file__).with_name("napari_probe.py"), *pairs]
    ended = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    assert not ended.returncode, ended.stderr
    for (exports, written), stem in zip(jobs, stems, strict=True):
        yield _sight(exports, written, stem)


def _sight(exports: Exports, written: Written, stem: Path) -> Sight:
    scan, labels = json.loads(Path(f"{stem}.json").read_text())
    grey, ids = np.load(f"{stem}.npz").values()
    affine = np.array(labels["affine"])[np.ix_(*[[2, 1, 0, 3]] * 2)]
    affine[:3] *= {"micrometer": 1e-3, "pixel": 1}[labels["unit"]]
    names, colours = ({int(label): value for label, value in labels[key].items()} for key in ("names", "colours"))
    picture = np.asarray(Image.open(f"{stem}.png"))
    brightest = [np.argwhere(each).mean(axis=0) for each in (grey > grey.max() / 2, ids == max(CLASSES))]
    facts = {
        "the labels lie on the scan": scan["affine"] == labels["affine"] and np.allclose(*brightest, atol=0.05),
        "the background is transparent": labels["hides_0"],
        "both have the same levels and unit": (scan["shapes"], scan["unit"]) == (labels["shapes"], labels["unit"]),
        **{f"the screen shows {name}": shows_hue(picture, colour) for name, colour in CLASSES.values()},
    }
    is_own = written.path == exports.project.volume
    # napari-ome-zarr reads the scale of OME-Zarr 0.4 and 0.5, and passes over the translation that follows it.
    return Sight(exports, written, solids_in(ids, affine), "corner", names, colours, facts, is_own)
