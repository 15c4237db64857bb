"""TIFF exports, opened by Debian's real ImageJ."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from support import ingested, project_showing, stored

import mummyseg
from mummyseg.core.geometry import Box
from mummyseg.io import tiff_export
from mummyseg.project.preview import preview
from mummyseg.stages.segment import SegmentOptions

IMAGEJ = Path("/usr/share/java/ij.jar")
SIZE_UM = (2500.0, 700.0, 24.19 * 2)
DTYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "int64", "float32", "float64"]


def assert_imagej_finds(expected):
    """`expected` gives each path's volume and voxel size."""
    if not (IMAGEJ.exists() and shutil.which("javac")):
        pytest.skip("Debian's imagej and a JDK are not installed")
    probe = ["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, Path(__file__).with_name("ImageJProbe.java")]
    ended = subprocess.run([*probe, *expected], capture_output=True, text=True, timeout=300, check=False)
    rows = [line.split()[1:] for line in ended.stdout.splitlines() if line.startswith("found ")]
    assert len(rows) == len(expected), ended.stdout + ended.stderr
    for (path, (volume, size)), (*numbers, unit) in zip(expected.items(), rows, strict=True):
        assert list(map(float, numbers)) == pytest.approx([*volume.shape, *size, volume[-1, -1, -1]]), path
        assert unit == "um", path


@pytest.mark.parametrize("most_bytes", [2**32 - 2**27, 5000], ids=["compressed", "as if over 4 GB"])
def test_stacks_and_slices_of_every_type(runner, tmp_path, monkeypatch, most_bytes):
    monkeypatch.setattr(tiff_export, "_CLASSIC_TIFF_BYTES", most_bytes)
    expected = {}
    for dtype in DTYPES:
        volume = np.random.default_rng(0).integers(0, 100, (30, 15, 17)).astype(dtype)
        volume[-1, -1, -1] = 101 if dtype.startswith("u") else -101
        stack, one = tmp_path / f"{dtype}.tif", tmp_path / f"{dtype}-slice.tif"
        tiff_export.write_tiff(stack, partial(iter, volume), volume.shape, dtype, SIZE_UM)
        tiff_export.write_slice(one, volume[-1], SIZE_UM)
        assert np.array_equal(tifffile.imread(stack), volume)
        expected |= {stack: (volume, SIZE_UM), one: (volume[-1:], SIZE_UM)}
    with tifffile.TiffFile(stack) as tiff:
        assert len(tiff.pages) == (1 if most_bytes == 5000 else 30)
    again = ingested(runner, stack, tmp_path / "again")
    assert np.array_equal(stored(again.volume), volume) and again.info().voxel_size_um == SIZE_UM
    assert_imagej_finds(expected)


def test_exports_and_previews(runner, tmp_path):
    labels = np.ones((12, 20, 24), np.uint8)
    labels[5:, 8:, 9:] = 3
    project = project_showing(runner, tmp_path, labels, voxel_size=SIZE_UM)
    scan, (z, y, x) = stored(project.volume), SIZE_UM

    def exported(name, **options):
        return mummyseg.export(project.root, tmp_path / name, **options).output

    folder = preview(SegmentOptions().setup(project), runner, Box((4, 0, 0), labels.shape)).output
    assert_imagej_finds(
        {
            exported("a.tif"): (labels, SIZE_UM),
            exported("coarse.tif", level=1): (labels[::2, ::2, ::2], (2 * z, 2 * y, 2 * x)),
            exported("grey.tif", remove=1): (scan, SIZE_UM),
            exported("slices"): (labels, SIZE_UM),
            exported("wide", bits=16): (labels, SIZE_UM),
            exported("some", every=3): (labels[1::3], (3 * z, y, x)),
            exported("masks", masks=True) / "class 3": (255 * (labels == 3), SIZE_UM),
            folder / "labels.tif": (labels[4:], SIZE_UM),
            folder / "scan.tif": (scan[4:], SIZE_UM),
        }
    )
