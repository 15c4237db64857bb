"""What earlier releases stored must keep opening. Each archive is a tiny generated project, never to be remade."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from support import stored

import mummyseg
from mummyseg.io.project import Project
from mummyseg.stages.segment import SegmentOptions, segment


@pytest.mark.parametrize("archive", sorted(Path(__file__).with_name("released").glob("*.zip")), ids=lambda at: at.stem)
def test_a_stored_project_and_its_model_open_whole(runner, archive, tmp_path):
    if "network" in archive.stem:
        pytest.importorskip("tensorflow")
    shutil.unpack_archive(archive, tmp_path)
    project, expected = Project(tmp_path), tifffile.imread(tmp_path / "expected.tif")
    assert mummyseg.status(tmp_path).complete and mummyseg.report(tmp_path).output.exists()
    assert np.array_equal(tifffile.imread(mummyseg.export(tmp_path, tmp_path / "labels.tif").output), expected)
    segment(project, runner, SegmentOptions(block=(8, 8, 8)))
    assert np.mean(stored(project.segmentation) == expected) > 0.999
