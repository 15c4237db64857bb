"""Four unlike parts that no turn maps onto their mirror image, scanned on four grids, and the exports of that."""

import logging
import logging.handlers
from dataclasses import dataclass, field
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pydicom
from support import project_showing, write_stack

from mummyseg.execution.runner import Runner
from mummyseg.project.folder import Project
from mummyseg.stages.export import ExportOptions, export

CLASSES = {
    2: ("bone", (255, 215, 0)),
    3: ("linen wrap", (200, 30, 60)),
    7: ("résine", (20, 8, 130)),
    200: ("amulet", (0, 160, 90)),
}
SHAPE = (40, 56, 72)
PARTS = {
    "whole": {},
    "cropped": {"region": "3:37,7:53,13:69"},
    "cropped, level 1": {"region": "4:38,6:54,14:70", "level": 1},
}
_SIDES_MM = (0.4, 0.5, 0.9)
_ORIGIN_MM = (31.0, -52.0, 140.0)
_TURN = np.array([[0, -1, 0], [0.8, 0, -0.6], [0.6, 0, 0.8]])


def labels(air: int = 1) -> np.ndarray:
    """Of cells of 2×2×2 voxels, so that level 1 must show exactly the same."""
    z, y, x = np.indices([side // 2 for side in SHAPE])
    cells = np.full(z.shape, air, np.uint8)
    cells[((z - 6.3) / 4) ** 2 + ((y - 10) / 5.5) ** 2 + ((x - 21) / 10) ** 2 < 1] = 2
    cells[4:10, 18:24, :15] = cells[4:17, 18:24, 9:15] = 3  # An L, which the crops cut.
    cells[((z - 14.5) / 3.5) ** 2 + ((y - 9) / 5) ** 2 + ((x - 13.2) / 5.5) ** 2 < 1] = 7
    cells[11:17, 17:25, 25:33] = 200
    return np.kron(cells, np.ones((2, 2, 2), np.uint8))


def _affine(directions: np.ndarray) -> np.ndarray:
    return np.vstack([np.column_stack([directions * _SIDES_MM, _ORIGIN_MM]), [0, 0, 0, 1]])


def _write_nrrd(path: Path, scan: np.ndarray, affine: np.ndarray) -> None:
    header = {"space": "left-posterior-superior", "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
    nrrd.write(str(path), scan, header, index_order="C")


def _write_nifti(path: Path, scan: np.ndarray, affine: np.ndarray) -> None:
    nibabel.save(nibabel.Nifti1Image(scan.T, np.diag([-1, -1, 1, 1]) @ affine), path)


def _write_dicom(folder: Path, scan: np.ndarray, affine: np.ndarray) -> None:
    folder.mkdir()
    for z, image in enumerate(scan):
        data = pydicom.Dataset()
        data.set_pixel_data(image, "MONOCHROME2", 16)
        data.SOPClassUID, data.SeriesInstanceUID, data.Modality = pydicom.uid.CTImageStorage, "1.2.3", "CT"
        data.InstanceNumber, data.PixelSpacing = z + 1, list(_SIDES_MM[1::-1])
        data.ImagePositionPatient = (affine @ (0, 0, z, 1))[:3].round(5).tolist()
        data.ImageOrientationPatient = (affine[:3, :2] / _SIDES_MM[:2]).T.ravel().round(8).tolist()
        data.save_as(folder / f"{z + 1}.dcm", enforce_file_format=True)


_COS, _SIN = np.cos(np.radians(25)), np.sin(np.radians(25))
SCANS = {
    "upright": (".nrrd", _write_nrrd, _affine(np.eye(3))),
    "mirrored": (".nii", _write_nifti, _affine(_TURN * (1, -1, 1))),
    "tilted": ("", _write_dicom, _affine(np.array([[1, 0, 0], [0, _COS, 0], [0, -_SIN, 1]]))),
    "unsized": (".tif", lambda path, scan, _: write_stack(path, scan), np.eye(4)),
}
"""Each with its suffix, its writer, and the affine from (x, y, z, 1) of a voxel to LPS in millimetres."""


@dataclass(frozen=True)
class Written:
    files: list[Path]
    warnings: str = ""

    @property
    def path(self) -> Path:
        return self.files[0]


@dataclass(frozen=True)
class Exports:
    """Of one part of one scan. Each is written when it is first asked for."""

    scan: str
    part: str
    project: Project
    runner: Runner
    written: dict[str, Written] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.scan}, {self.part}"

    @property
    def folder(self) -> Path:
        return self.project.root.with_name(self.part)

    @property
    def affine(self) -> np.ndarray:
        return SCANS[self.scan][2]

    @property
    def level(self) -> int:
        return PARTS[self.part].get("level", 0)

    @property
    def corners(self) -> np.ndarray:
        """(start or stop, xyz), in voxels of the full scan."""
        region = PARTS[self.part].get("region") or ",".join(f"0:{side}" for side in SHAPE)
        return np.array([span.split(":") for span in region.split(",")[::-1]], int).T

    @property
    def first_centre(self) -> np.ndarray:
        """Of the first voxel that is written, likewise."""
        return self.corners[0] + (2**self.level - 1) / 2

    def voxels(self, label: int) -> np.ndarray:
        """(voxel, xyz) of the full scan: those of a class within the part."""
        found, (start, stop) = np.argwhere(np.equal(labels().T, label)), self.corners
        return found[((found >= start) & (found < stop)).all(axis=1)]

    def get(self, name: str, **options: object) -> Written:
        if name not in self.written:
            self.folder.mkdir(exist_ok=True)
            chosen = ExportOptions(**PARTS[self.part], **options)
            logger, said = logging.getLogger("mummyseg"), logging.handlers.BufferingHandler(100)
            said.setLevel(logging.WARNING)
            logger.addHandler(said)
            try:
                result = export(self.project, self.runner, self.folder / name, chosen)
            finally:
                logger.removeHandler(said)
            self.written[name] = Written(result.files, "\n".join(each.getMessage() for each in said.buffer))
        return self.written[name]


def exports_of(runner: Runner, folder: Path, scan: str) -> dict[str, Exports]:
    """By part."""
    suffix, write, affine = SCANS[scan]
    names = [{"id": label, "name": name, "colour": colour} for label, (name, colour) in CLASSES.items()]
    air = 0 if scan == "unsized" else 1
    names.append({"id": air, "name": "air"})
    project = project_showing(runner, folder, labels(air), names, lambda path, grey: write(path, grey, affine), suffix)
    return {part: Exports(scan, part, project, runner) for part in PARTS}
