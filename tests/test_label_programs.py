"""Labels and tables as ImageJ, Labkit, ilastik, ITK-SNAP and Slicer save them. on_screen.py has napari's."""

import json
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import roifile
import tifffile
from roifile import ROI_TYPE, ImagejRoi
from support import write_stack
from test_label_kinds import LABELS, volume_of
from test_labels import as_volume, read

from mummyseg import MummysegError
from mummyseg.core.classes import ClassName
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.io.labels.table import read_table
from mummyseg.io.scan_info import ScanInfo

IMAGEJ = Path("/usr/share/java/ij.jar")
NAMES = {1: "air", 2: "linen", 3: "bone"}


def scan_of(shape):
    return ScanInfo(source="a", shape=shape, dtype="uint8", voxel_size_um=None)


def names_of(labels):
    return {each.id: each.name for each in labels.classes}


def test_selections_cover_what_imagej_fills(tmp_path):
    if not (IMAGEJ.exists() and shutil.which("javac")):
        pytest.skip("Debian's imagej and a JDK are not installed")
    (folder := tmp_path / "rois").mkdir()
    source = Path(__file__).with_name("ImageJRois.java")
    subprocess.run(["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, source, folder], check=True, timeout=300)
    expected = tifffile.imread(tmp_path / "rois.tif")
    labels = read(Path(shutil.make_archive(tmp_path / "RoiSet", "zip", folder)), scan_of(expected.shape), "unlabelled")
    assert names_of(labels) == {1: "bone"} and np.array_equal(
        as_volume(labels), volume_of(folder, scan_of(expected.shape))
    )
    differing = (as_volume(labels) != expected).sum(axis=(1, 2)) / expected.sum(axis=(1, 2))
    assert differing.max() < 0.01, differing


def box(z, left, name="", **fields):
    name = name or f"{z + 1:04}-0005-{left:04}"
    return ImagejRoi(roitype=ROI_TYPE.RECT, top=2, bottom=6, left=left, right=left + 3, name=name, **fields)


@pytest.mark.parametrize(
    ("one", "other", "classes"),
    [
        ({}, {}, {1: None}),
        ({"group": 4}, {"group": 9}, {4: None, 9: None}),
        ({"name": "Bone 12", "position": 2}, {"name": "linen-1", "z_position": 5}, {1: "Bone", 2: "linen"}),
        ({"stroke_color": b"\xff\0\0\xff"}, {"stroke_color": b"\xff\xff\0\0"}, {1: None, 2: None}),
    ],
)
def test_selections_get_their_class_from_group_name_or_colour(tmp_path, one, other, classes):
    roifile.roiwrite(path := tmp_path / "RoiSet.ZIP", [box(1, 0, **one), box(4, 9, **other)])
    labels, expected = read(path, scan_of(LABELS.shape), "unlabelled"), np.zeros_like(LABELS)
    expected[1, 2:6, :3], expected[4, 2:6, 9:12] = min(classes), max(classes)
    assert np.array_equal(as_volume(labels), expected) and names_of(labels) == classes


@pytest.mark.parametrize(
    ("rois", "cause"),
    [
        ([box(1, 0, "bone")], "has no slice"),
        ([box(1, 0, "bone", position=1), box(1, 5)], "Name each after its class"),
        ([box(1, 0, "1", position=1), box(1, 5, "2", position=1)], "named by numbers"),
        ([box(99, 0)], "outside the scan"),
        ([box(1, 400)], "outside the scan"),
    ],
)
def test_selections_that_are_unclear_are_refused(tmp_path, rois, cause):
    roifile.roiwrite(tmp_path / "a.zip", rois)
    with pytest.raises(MummysegError, match=cause):
        read(tmp_path / "a.zip", scan_of(LABELS.shape), "unlabelled")


def test_each_of_many_points_lies_on_its_own_slice(tmp_path):
    points = ImagejRoi.frompoints([[3, 4], [9, 2]])
    points.roitype, points.counters, points.counter_positions = ROI_TYPE.POINT, np.zeros(2, "u1"), np.uint32([2, 5])
    points.tofile(tmp_path / "a.roi")
    assert np.argwhere(volume_of(tmp_path / "a.roi", scan_of(LABELS.shape))).tolist() == [[1, 4, 3], [4, 2, 9]]


def test_slicers_table_as_csv(tmp_path):
    (tmp_path / "a.csv").write_text(
        "LabelValue,Name,Color_R,Color_G,Color_B,Color_A,Category_CodeValue\n7,bone,255,9,0,255,12"
    )
    assert read_table(tmp_path / "a.csv") == (ClassName(id=7, name="bone", colour=(255, 9, 0)),)


def test_labkit_as_a_list_and_as_an_image(tmp_path):
    content = {"interval": {"min": [0, 0, 0], "max": [side - 1 for side in LABELS.shape[::-1]], "n": 3}}
    content["labels"] = {name: np.argwhere(label == LABELS.T).tolist() for label, name in NAMES.items()}
    (listed := tmp_path / "a.tif.labeling").write_text(json.dumps(content | {"colors": {"bone": "#004AFF"}}))
    image = write_stack(tmp_path / "b.tif", LABELS.astype(np.uint32))
    (tmp_path / "b.tif.labels").write_text(json.dumps({"labelSets": [[], *([name] for name in NAMES.values())]}))
    known = [ClassName(id=10 * label, name=name.upper()) for label, name in NAMES.items()]
    for path in (image, listed):
        labels = read(path, scan_of(LABELS.shape))
        assert np.array_equal(as_volume(labels), LABELS) and names_of(labels) == NAMES
        assert np.array_equal(as_volume(LabelFiles.open(path, scan_of(LABELS.shape)).read(None, known)), 10 * LABELS)
    assert labels.classes[2].colour == (0, 74, 255)


def tags(names):
    return json.dumps({"axes": [{"key": name} for name in names]})


def test_ilastiks_exports_and_its_project(tmp_path):
    with h5py.File(tmp_path / "a_Labels.h5", "w") as file:
        file.create_dataset("exported_data", data=LABELS.T[None, ..., None]).attrs["axistags"] = tags("txyzc")
    np.save(tmp_path / "a_Labels.npy", LABELS[..., None])
    with h5py.File(tmp_path / "a.ilp", "w") as file:
        image, work = file.create_group("Input Data/infos/lane0000/Raw Data"), file.create_group("PixelClassification")
        image["axistags"], image["shape"] = tags("xyzc"), (*LABELS.shape[::-1], 1)
        work["LabelNames"], work["LabelColors"] = [name.encode() for name in NAMES.values()], np.eye(3, dtype=int) * 255
        for at, z in enumerate((1, 4)):
            block = work.create_dataset(f"LabelSets/labels000/block{at:04}", data=LABELS.T[3:15, 2:9, z : z + 1, None])
            block.attrs.update(axistags=tags("xyzc"), blockSlice=f"[3:15,2:9,{z}:{z + 1},0:1]")
    for name in ("a_Labels.h5", "a_Labels.npy", "a.ilp"):
        assert np.array_equal(volume_of(tmp_path / name, scan_of(LABELS.shape)), LABELS)
    assert names_of(read(tmp_path / "a.ilp", scan_of(LABELS.shape))) == NAMES
    with h5py.File(tmp_path / "a_Probabilities.h5", "w") as file:
        file.create_dataset("exported_data", data=np.zeros((*LABELS.shape, 2))).attrs["axistags"] = tags("zyxc")
    with pytest.raises(MummysegError, match="Simple Segmentation"):
        read(tmp_path / "a_Probabilities.h5", scan_of(LABELS.shape))


@pytest.mark.parametrize(
    "text",
    [
        '# IDX R G B A VIS MSH LABEL\r\n  0  0 0 0  0  0 0  "Clear Label"\r\n\r\n  7\t255 9 0  0.50 1 1  "left femur"',
        "# Color table file\n0 Clear 0 0 0 0\n7 left_femur 255 9 0 255\n",
    ],
)
def test_tables_of_itk_snap_and_slicer(tmp_path, text):
    (path := tmp_path / "a.txt").write_text(text)
    assert read_table(path) == (
        ClassName(id=0, colour=(0, 0, 0)),
        ClassName(id=7, name="left femur", colour=(255, 9, 0)),
    )
    path.write_text(text + "\n8 bone")
    with pytest.raises(MummysegError, match="does not have the columns"):
        read_table(path)
