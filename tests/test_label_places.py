"""Labels on another grid than the scan's, against SimpleITK's resampling."""

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from support import write_stack
from test_cut import LABELS, info_of
from test_label_kinds import volume_of
from test_labels import as_volume, read
from test_scan_formats import itk_image

from mummyseg import MummysegError


def nearest(image, onto):
    return sitk.Resample(image, onto, sitk.Transform(), sitk.sitkNearestNeighbor)


def moved(image, spacing=1.0, shift=(0, 0, 0), angle=0.0):
    image, turn = sitk.Image(image), sitk.VersorTransform((0.6, 0, 0.8), angle).GetMatrix()
    image.SetOrigin(image.TransformContinuousIndexToPhysicalPoint(shift))
    image.SetSpacing(np.multiply(image.GetSpacing(), spacing).tolist())
    image.SetDirection((np.reshape(image.GetDirection(), (3, 3)) @ np.reshape(turn, (3, 3))).ravel().tolist())
    return image


CHANGES = {
    "shifted": lambda image: moved(image, shift=(3, -2, 1)),
    "padded": lambda image: sitk.ConstantPad(image, (4, 0, 3), (1, 5, 0), 2),
    "axes swapped": lambda image: sitk.PermuteAxes(image, (1, 0, 2)),
    "reoriented": lambda image: sitk.Flip(sitk.PermuteAxes(image[2:40, 3:, 5:], (2, 0, 1)), (True, False, True)),
    "coarser": lambda image: moved(image[::2, ::2, ::3], shift=(0.1, 0.1, 0.1)),
    "finer": lambda image: moved(image, 0.71, (1.3, 2.2, 0.4)),
    "oblique": lambda image: moved(image, 1.13, (2.3, 1.2, -3.4), 0.2),
}


@pytest.fixture
def scan(tmp_path):
    sitk.WriteImage(itk_image(LABELS), tmp_path / "scan.nrrd")
    return tmp_path / "scan.nrrd"


@pytest.mark.parametrize("change", CHANGES)
def test_labels_lie_where_their_header_says(scan, tmp_path, change):
    sitk.WriteImage(labels := CHANGES[change](itk_image(LABELS)), path := tmp_path / "a.nrrd")
    expected = sitk.GetArrayFromImage(nearest(labels, itk_image(LABELS)))
    assert expected.any() and np.mean(volume_of(path, info_of(scan)) != expected) < 1e-4
    assert np.mean(volume_of(path, info_of(scan, region="4:30,2:,9:50")) != expected[4:30, 2:, 9:50]) < 1e-4


def test_what_a_header_cannot_place_is_refused(scan, tmp_path):
    sitk.WriteImage(moved(itk_image(LABELS), shift=(45, 0, 0)), path := tmp_path / "a.nrrd")
    with pytest.raises(MummysegError, match="out of the scan"):
        read(path, info_of(scan))
    sitk.WriteImage(itk_image(LABELS)[4:, 4:, 4:], path)
    with pytest.raises(MummysegError, match="does not place it"):  # Both files have a size that the user has corrected.
        read(path, info_of(scan, (1250, 350, 200)))
    sitk.WriteImage(CHANGES["oblique"](itk_image(LABELS * (np.arange(75) % 9 == 4)[:, None, None])), path)
    with pytest.raises(MummysegError, match="at an angle"):
        read(path, info_of(scan), "background")


@pytest.mark.parametrize("size", [None, (24.19,) * 3])
@pytest.mark.parametrize("side_mm", [1, 0.02419])
@pytest.mark.parametrize("start", [(0, 0, 0), (7, 0, 3)])
def test_slicers_crop_of_a_scan_without_a_place(tmp_path, size, side_mm, start):
    scan, box = write_stack(tmp_path / "a.tif", LABELS), tuple(slice(at, at + 20) for at in start)
    header = {
        "space": "LPS",
        "space directions": np.eye(3) * side_mm,
        "space origin": np.multiply(start[::-1], side_mm),
    }
    header |= {f"Segment{at}_LabelValue": at + 1 for at in range(3)}
    nrrd.write(str(path := tmp_path / "a.seg.nrrd"), LABELS[box].T, header)
    found = volume_of(path, info_of(scan, size))
    assert np.array_equal(found[box], LABELS[box]) and np.count_nonzero(found) == 20**3


def test_a_smaller_copy_without_a_place_needs_its_voxel_size(tmp_path):
    info, small = info_of(write_stack(tmp_path / "a.tif", LABELS), (10, 10, 10)), LABELS[::5, ::5, ::5]
    sized = {"imagej": True, "resolution": (1 / 50, 1 / 50), "metadata": {"spacing": 50, "unit": "um", "axes": "ZYX"}}
    assert np.array_equal(volume_of(write_stack(tmp_path / "b.tif", small, **sized), info), LABELS)
    with pytest.raises(MummysegError, match="but the scan is"):
        read(write_stack(tmp_path / "b.tif", small), info)


def test_beyond_a_partial_file_is_no_background(scan, tmp_path):
    sitk.WriteImage(itk_image(LABELS - 1)[10:30, 5:, :], path := tmp_path / "a.nrrd")
    expected = np.full(LABELS.shape, -1)
    expected[:, 5:, 10:30] = LABELS[:, 5:, 10:30] - 1
    assert np.array_equal(as_volume(read(path, info_of(scan), "background")), expected)
