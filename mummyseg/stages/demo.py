"""The demo's input, a generated mummy saved as a synchrotron would, and its overlay picture."""

from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
import yaml

from ..core.errors import MummysegError
from ..core.geometry import Shape
from ..datasets import CLASSES, generate_mummy
from ..io import ome
from ..project.folder import Project
from ..project.scan import Scan
from ..project.user_files import add_missing, renew
from ..reporting.pictures import as_image
from .report import middle_planes

SHAPE: Shape = (128, 224, 224)
VOXEL_SIZE_UM = 50.0
_LABELLED_SLICES = 6
_PEAK_SIGNAL_TO_NOISE = 48
_MARK = "generated-by-mummyseg"


@dataclass(frozen=True)
class DemoFiles:
    folder: Path

    @classmethod
    def of(cls, project: Project) -> "DemoFiles":
        return cls(project.root / "demo")

    @property
    def scan(self) -> Path:
        return self.folder / "generated-mummy"

    @property
    def labels(self) -> Path:
        return self.folder / "train.tif"

    @property
    def truth(self) -> Path:
        return self.folder / "truth.tif"

    @property
    def settings(self) -> Path:
        return self.folder / "settings.yaml"

    @property
    def overlay(self) -> Path:
        return self.folder / "overlay.png"


def write_demo_input(project: Project) -> DemoFiles:
    """Files from an earlier demo are kept, with any changes, so that the run resumes."""
    files = DemoFiles.of(project)
    project.check_usable()
    if (files.folder.exists() or project.info_file.exists()) and not (files.folder / _MARK).exists():
        raise OverwriteError(f"{project.root} holds other work. Name a new folder for the demo.")
    files.folder.mkdir(parents=True, exist_ok=True)
    (files.folder / _MARK).touch()
    add_missing([files.scan, files.labels, files.truth, files.settings], _generate)
    return files


def _generate(folder: Path) -> None:
    files = DemoFiles(folder)
    files.scan.mkdir()
    scan, truth = generate_mummy(SHAPE)
    for number, image in enumerate(scan, 1):
        lossy = imagecodecs.jpeg2k_encode(image, _PEAK_SIGNAL_TO_NOISE, codecformat="jp2", reversible=False)
        (files.scan / f"mummy_{number:04}.jp2").write_bytes(lossy)
    labelled = ((np.arange(_LABELLED_SLICES) + 0.5) * len(scan) / _LABELLED_SLICES).astype(int)
    sparse = np.zeros_like(truth)
    sparse[labelled] = truth[labelled]
    for path, labels in ((files.labels, sparse), (files.truth, truth)):
        tifffile.imwrite(path, labels, compression="zlib", photometric="minisblack")
    classes = [{"id": label, "name": name, "colour": list(colour)} for label, (name, colour) in CLASSES.items()]
    # Two folds, and so a rougher held-out score, keep the demo short.
    settings = yaml.safe_dump({"folds": 2, "classes": classes}, sort_keys=False, default_flow_style=None)
    files.settings.write_text(settings, encoding="utf-8")


def write_overlay(project: Project) -> Path:
    """Across the jar and along it, each without and with its labels."""
    across, along, _ = middle_planes(Scan.whole(project), ome.read_legend(project.segmentation))
    rows = [np.hstack([plane["scan"], plane["labels"]]) for plane in (across, along)]
    return renew(project, DemoFiles.of(project).overlay, as_image(np.vstack(rows).repeat(2, 0).repeat(2, 1)).save)
