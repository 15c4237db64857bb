"""The quick part of benchmarks/programs.py: exports of a mirrored and of a tilted scan, opened in real programs."""

from dataclasses import replace

import numpy as np
import pytest
from other_programs import in_imagej, in_itk, in_vtk
from other_programs.sights import Sight, solids_in
from other_programs.specimen import CLASSES, Written, exports_of, labels
from support import labels_of
from test_labels import as_volume


@pytest.fixture(scope="module")
def exports(runner, tmp_path_factory):
    return [
        exports_of(runner, tmp_path_factory.mktemp(scan), scan)[part]
        for scan, part in (("mirrored", "cropped, level 1"), ("tilted", "cropped"))
    ]


@pytest.mark.parametrize("program", [in_imagej, in_itk, in_vtk], ids=["ImageJ", "ITK", "VTK"])
def test_size_place_handedness_names_and_colours(exports, program):
    if not program.version():
        pytest.skip("this program is not installed")
    sights = list(program.look(exports))
    assert len(sights) >= 3 * len(exports) and not [fault for sight in sights for fault in sight.faults()]


def test_a_mirror_image_and_half_a_voxel_are_noticed(exports):
    whole = replace(exports[1], part="whole", written={})

    def faults(volume, affine):
        return Sight(whole, Written([whole.folder]), solids_in(volume, affine)).faults()

    shifted = whole.affine + np.outer(whole.affine[:, 0] / 2, [0, 0, 0, 1])
    assert not faults(labels(), whole.affine)
    assert min(len(faults(labels()[..., ::-1], whole.affine)), len(faults(labels(), shifted))) >= len(CLASSES)


def test_a_coloured_tiff_comes_back_with_its_ids(exports):
    whole = replace(exports[1], part="whole", written={})
    assert np.array_equal(as_volume(labels_of(whole.get("a.tif").path, whole.project)), labels())
