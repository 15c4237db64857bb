"""Debian's ImageJ, which runs ImageJProbe.java."""

import json
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .sights import Sight, grid, solids_in
from .specimen import CLASSES, Exports

_JAR = Path("/usr/share/java/ij.jar")


@dataclass(frozen=True)
class Opened:
    values: np.ndarray
    colours: np.ndarray
    """(z, y, x, RGB), as on the screen."""
    sides: np.ndarray
    origin: np.ndarray
    """These two are along z, y and x, in `unit`."""
    unit: str
    info: str

    @classmethod
    def read(cls, path: Path) -> "Opened":
        with path.open("rb") as file:
            shape, sides, origin = np.fromfile(file, ">f8", 9).reshape(3, 3)
            shape = shape.astype(int)
            values = np.fromfile(file, ">f8", shape.prod()).reshape(shape)
            colours = np.fromfile(file, "u1", 4 * shape.prod()).reshape(*shape, 4)[..., 1:]
            return cls(values, colours, sides, origin, *file.read().decode().split("\n", 1))

    @property
    def affine(self) -> np.ndarray:
        return grid(*np.array([self.sides, self.origin])[:, ::-1] * {"um": 1e-3, "pixel": 1}[self.unit])


def version() -> str | None:
    if not (_JAR.exists() and shutil.which("javac")):
        return None
    with zipfile.ZipFile(_JAR) as jar:
        return re.search(rb"1\.\d\d[a-z]", jar.read("ij/ImageJ.class"))[0].decode()


def opened(paths: Sequence[Path]) -> list[Opened]:
    probe = ["java", "-Djava.awt.headless=true", "-cp", _JAR, Path(__file__).with_name("ImageJProbe.java")]
    with tempfile.TemporaryDirectory() as folder:
        ended = subprocess.run([*probe, folder, *paths], capture_output=True, text=True, timeout=300, check=False)
        assert not ended.returncode, ended.stdout + ended.stderr
        return [Opened.read(Path(folder, str(index + 1))) for index in range(len(paths))]


def look(all_exports: Sequence[Exports]) -> Iterator[Sight]:
    written = [
        (each.get("a.tif"), each.get("slices"), each.get("png", slices="png"), each.get("masks", masks=True))
        for each in all_exports
    ]
    paths = []
    for *plain, masks in written:
        paths += [each.path for each in plain] + [masks.path / name for name, _ in CLASSES.values()]
    images = iter(opened(paths))
    for exports, (stack, slices, pngs, masks) in zip(all_exports, written, strict=True):
        image = next(images)
        names = {int(label): name for label, name in re.findall(r"(?m)^(\d+) = (.*)$", image.info)}
        colours = {label: image.colours[image.values == label].mean(axis=0) for label in CLASSES}
        yield Sight(exports, stack, solids_in(image.values, image.affine), "grid", names, colours)
        image = next(images)
        yield Sight(exports, slices, solids_in(image.values, image.affine), "grid")
        affine = np.array(json.loads((pngs.path / "geometry.json").read_text())["affine_lps_mm"])
        yield Sight(exports, pngs, solids_in(next(images).values, affine), any_warning=True)
        solids = {}
        for label, image in zip(CLASSES, images, strict=False):
            solids |= solids_in(label * (image.values == 255), image.affine)
        yield Sight(exports, masks, solids, "grid")
