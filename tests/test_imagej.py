"""TIFF exports, opened by Debian's real ImageJ."""

from functools import partial

import numpy as np
import pytest
import tifffile
from other_programs import in_imagej
from support import ingested, project_showing, stored

import mummyseg
from mummyseg.core.geometry import Box
from mummyseg.io import ome, tiff_export
from mummyseg.project.preview import preview
from mummyseg.stages.segment import SegmentOptions

SIZE_UM = (2500.0, 700.0, 24.19 * 2)
DTYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "int64", "float32", "float64"]


def assert_imagej_finds(expected):
    """`expected` gives each path's volume and voxel size."""
    if not in_imagej.version():
        pytest.skip("Debian's imagej and a JDK are not installed")
    images = dict(zip(expected, in_imagej.opened(list(expected)), strict=True))
    for (path, image), (volume, size) in zip(images.items(), expected.values(), strict=True):
        assert np.array_equal(image.values, volume), path
        assert (image.sides, image.unit) == (pytest.approx(size), "um"), path
    return images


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
    images = assert_imagej_finds(
        {
            exported("a.tif"): (labels, SIZE_UM),
            exported("coarse.tif", level=1): (stored(project.segmentation, 1), (2 * z, 2 * y, 2 * x)),
            exported("grey.tif", remove=1): (np.where(labels == 1, ome.grey_window(project.volume)[0], scan), SIZE_UM),
            exported("slices"): (labels, SIZE_UM),
            exported("wide", bits=16): (labels, SIZE_UM),
            exported("some", every=3): (labels[1::3], (3 * z, y, x)),
            exported("masks", masks=True) / "class 3": (255 * (labels == 3), SIZE_UM),
            folder / "labels.tif": (labels[4:], SIZE_UM),
            folder / "scan.tif": (scan[4:], SIZE_UM),
        }
    )
    assert images[tmp_path / "some"].origin == pytest.approx([z, 0, 0])
