"""Every form of labels gives the same voxels."""

from contextlib import nullcontext

import imagecodecs
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from support import IDS, LABELLED, QUICK, ingested, labels_of, make_specimen, stored, write_slices, write_stack
from test_scan_formats import itk_image, write_dicom

from mummyseg import MummysegError, load_model
from mummyseg.core.classes import ClassName
from mummyseg.core.planes import plane_name
from mummyseg.io.header import RAMPS
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.io.labels.table import read_table
from mummyseg.io.numbering import Numbering
from mummyseg.io.opening import open_stack
from mummyseg.io.scan_info import ScanInfo
from mummyseg.project.folder import Project
from mummyseg.project.tuning import TuneOptions, tune
from mummyseg.stages.evaluate import evaluate
from mummyseg.stages.ingest import scan_info
from mummyseg.stages.report import report
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.train import train

COLOURS = {2: (255, 0, 0), 7: (0, 90, 255), 200: (20, 200, 20)}
NAMES = {2: "air", 7: "linen", 200: "Bone"}


@pytest.fixture
def scan(specimen, tmp_path):
    numbering = Numbering(first=100, pattern="24.19um_dog_*_v2")
    return ScanInfo(source=tmp_path, shape=specimen.scan.shape, dtype="uint16", voxel_size_um=None, numbering=numbering)


def as_volume(labels):
    volume = np.zeros(labels.shape, int)
    for patch in labels.patches:
        volume[patch.box.slices] = patch.ids()
    return volume


def read(path, scan, zero=None, table=None):
    return LabelFiles.open(path, scan, table).read(zero)


def coloured(ids):
    return np.array([COLOURS.get(label, (0, 0, 0)) for label in range(256)], np.uint8)[ids]


def write_masks(folder, specimen, slices=LABELLED, scan=None):
    write_slices(folder / "subvolume", (specimen.scan if scan is None else scan)[slices], "part{}.TIF", 9)
    for label, name in NAMES.items():
        masks = np.where(specimen.truth == label, specimen.scan + 1777, 1776)[slices]
        write_slices(folder / "labels" / name, masks, name + "{}.tif", 9)
        (folder / "labels" / name / "Thumbs.db").touch()
    return folder


@pytest.mark.parametrize("name", ["{}.png", "labels 2027_{:05}.TIF", "24.19um_dog_{}_v2_take{z}.png", "24.19um_{}.tif"])
def test_slices_are_placed_by_the_scans_own_numbers(specimen, scan, tmp_path, name):
    for z in LABELLED:
        Image.fromarray(specimen.truth[z]).save(tmp_path / name.format(z + 100, z=z % 3))
    assert np.array_equal(as_volume(read(tmp_path, scan)), specimen.sparse)


def test_faulty_slices_are_refused(specimen, scan, tmp_path):
    for name, image, message in (
        ("105.png", specimen.truth[5].T, "105.png is 53×45.*transposed"),
        ("5.png", specimen.truth[5], "run from 100 to 169"),
        ("mine.png", specimen.truth[5], "no slice number"),
        ("105_106.png", specimen.truth[5], "several numbers"),
        ("105.jpg", specimen.truth[5], "lossy"),
        ("105.png", np.random.default_rng(0).integers(0, 255, (45, 53, 3), np.uint8), "hard edges"),
    ):
        Image.fromarray(image).save(tmp_path / name)
        with pytest.raises(MummysegError, match=message):
            read(tmp_path, scan)
        (tmp_path / name).unlink()


def test_palettes_keep_their_indexes_unless_an_editor_has_renumbered_them(specimen, scan, tmp_path):
    for z in LABELLED:
        image = Image.fromarray(specimen.truth[z])
        image.putpalette(coloured(np.arange(256)).tobytes())
        image.save(tmp_path / f"{z + 100}.png")
    labels = read(tmp_path, scan)
    assert np.array_equal(as_volume(labels), specimen.sparse)
    assert {each.id: each.colour for each in labels.classes} == COLOURS
    Image.fromarray(coloured(specimen.truth[5])).quantize(3).save(tmp_path / "105.png")
    labels = read(tmp_path, scan)
    colours = np.array([(0, 0, 0), *(each.colour for each in labels.classes)])
    assert np.array_equal(colours[as_volume(labels)], coloured(specimen.sparse))


def test_colour_scribbles_take_their_ids_from_a_table(specimen, scan, tmp_path):
    strokes = specimen.sparse * (np.arange(53) % 9 == 0)
    for z in LABELLED:
        layer = np.dstack([coloured(specimen.truth[z]), (strokes[z] > 0) * np.uint8(255)])
        Image.fromarray(layer).save(tmp_path / f"{z + 100}.png")
    (tmp_path / "Classes.CSV").write_text("id,name,colour\n2,air,red\n7,linen,#005aff\n200,Bone,20 200 20\n")
    with pytest.raises(MummysegError, match="zero='unlabelled'"):
        read(tmp_path, scan)
    labels = read(tmp_path, scan, "unlabelled")
    assert np.array_equal(as_volume(labels), strokes) and {each.id: each.name for each in labels.classes} == NAMES
    (tmp_path / "other.yaml").write_text("2: {colour: red}\n7: {colour: '#005aff'}")
    with pytest.raises(MummysegError, match="#14c814, which no class has"):
        read(tmp_path, scan, "unlabelled", tmp_path / "other.yaml")


def test_a_volume_that_its_header_says_is_mirrored_is_turned_back(specimen, scan, tmp_path):
    sitk.WriteImage(itk_image(specimen.scan), tmp_path / "scan.mha")
    scan = scan.model_copy(update=dict(open_stack(tmp_path / "scan.mha").header.placement))
    sitk.WriteImage(mirrored := sitk.Flip(itk_image(specimen.sparse), [False, True, True]), tmp_path / "labels.nii.gz")
    assert np.array_equal(as_volume(read(tmp_path / "labels.nii.gz", scan)), specimen.sparse)
    mirrored.SetOrigin((1, 2, 3))
    sitk.WriteImage(mirrored, tmp_path / "labels.nii.gz")
    with pytest.raises(MummysegError, match="shifted, turned or mirrored"):
        read(tmp_path / "labels.nii.gz", scan)
    with pytest.raises(MummysegError, match="axes in the scan's order"):
        read(write_stack(tmp_path / "labels.tif", specimen.sparse.swapaxes(1, 2)), scan)


def crossing(specimen):
    volume = np.zeros_like(specimen.truth)
    for where in (np.s_[30], np.s_[:, 9], np.s_[:, 33], np.s_[:, :, 20]):
        volume[where] = specimen.truth[where]
    return volume


def test_slices_along_any_axis_in_a_volume_or_as_images(specimen, scan, tmp_path):
    volume = crossing(specimen)
    labels = read(write_stack(tmp_path / "labels.tif", volume), scan)
    assert list(map(plane_name, labels.slices)) == ["31", "y 10", "y 34", "x 21"]
    assert np.array_equal(as_volume(labels), volume)
    for dense in (specimen.truth, specimen.truth * (specimen.truth == 200)):
        assert max(read(write_stack(tmp_path / "labels.tif", dense), scan, "background").slices) < 70
    (tmp_path / "labels.tif").unlink()
    disputed = volume[:, 9].copy()
    disputed[30, :5] = 9
    for name, image in (
        ("130", volume[30]),
        ("y_10", disputed),
        ("Y34", volume[:, 33]),
        ("mask x 21", volume[:, :, 20]),
    ):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    labels = read(tmp_path, scan)
    assert list(map(plane_name, labels.slices)) == ["31", "y 10", "y 34", "x 21"] and labels.ids == IDS.tolist()
    assert np.array_equal(np.argwhere(as_volume(labels) != volume), [(30, 9, x) for x in range(5)])


def test_a_model_learns_from_slices_along_any_axis(runner, specimen, project, tmp_path):
    path = write_stack(tmp_path / "labels.tif", crossing(specimen))
    assert train(project, runner, labels_of(path, project), QUICK).held_out.accuracy > 94
    segment(project, runner, SegmentOptions())
    assert np.mean(stored(project.segmentation) == specimen.truth) > 0.95
    assert "Slice y 10" in report(project).output.read_text(encoding="utf-8")
    with pytest.raises(MummysegError, match="has learnt from all"):
        evaluate(project, runner, LabelFiles.open(path, project.info()), None)
    others = write_stack(tmp_path / "others.tif", specimen.truth * (np.roll(crossing(specimen), 5, (0, 1, 2)) > 0))
    scores = evaluate(project, runner, LabelFiles.open(others, project.info()), None)
    assert scores.slices == 4 and scores.accuracy > 95


def test_asemi_folders_are_located_by_content_and_overlaps_left_out(specimen, finished, tmp_path):
    write_masks(tmp_path, specimen, [41, 5, 60, 22])
    mask = tifffile.imread(path := tmp_path / "labels/air/air10.tif")
    mask[:3] = 9999
    tifffile.imwrite(path, mask)
    labels, expected = labels_of(tmp_path, finished), np.zeros(201, int)
    expected[[200, 2, 7]] = 1, 2, 3
    assert [each.name for each in labels.classes] == ["Bone", "air", "linen"]
    expected = expected[specimen.sparse]
    expected[5, :3][expected[5, :3] != 2] = -1
    assert np.array_equal(as_volume(labels), expected) and labels.overlaps == np.sum(expected == -1) > 0
    assert labels_of(tmp_path / "labels", finished).digest == labels.digest
    path.unlink()
    with pytest.raises(MummysegError, match="air has 3 masks for the 4 images"):
        labels_of(tmp_path, finished)


def test_slices_are_found_in_a_lossy_scan_and_strangers_and_twins_are_refused(runner, specimen, tmp_path):
    scan = specimen.scan.copy()
    scan[50] = scan[48]
    lossy = np.array(
        [imagecodecs.jpeg2k_decode(imagecodecs.jpeg2k_encode(image, 31, reversible=False)) for image in scan]
    )
    assert np.abs(lossy.astype(int) - scan).mean() > 500
    project = ingested(runner, write_stack(tmp_path / "scan.tif", lossy[:64]), tmp_path / "p")
    assert list(labels_of(write_masks(tmp_path / "good", specimen), project).slices) == LABELLED
    for name, slices, source, message in (
        ("stranger", [5], make_specimen(seed=1).scan, "matches no slice"),
        ("mirrored", [5], scan[:, ::-1], "matches no slice"),
        ("beyond", [64], scan, "matches no slice"),
        ("twin", [48], scan, "several slices of the scan, such as 49 and 51"),
    ):
        with pytest.raises(MummysegError, match=f"part9.TIF.* {message}"):
            labels_of(write_masks(tmp_path / name, specimen, slices, source), project)


def test_the_public_asemi_set_gives_its_published_counts(runner, shared, tmp_path):
    project = ingested(runner, shared / "data/mummy/jp2", tmp_path)
    labels = labels_of(shared / "data/mummy/asemi/training_set", project)
    assert list(map(plane_name, labels.slices)) == ["22", "131", "172", "181"] and labels.overlaps == 19
    assert np.bincount(as_volume(labels).clip(0).ravel())[1:].tolist() == [45_915, 9_649, 52_417]


def test_validation_labels_are_scored_and_not_learnt_from(runner, specimen, files, project, tmp_path):
    wrong = np.zeros_like(specimen.truth)
    wrong[[12, 50]] = np.where(specimen.truth == 2, 7, specimen.truth)[[12, 50]]
    labels, validation = labels_of(files.train, project), labels_of(write_stack(tmp_path / "v.tif", wrong), project)
    result = train(project, runner, labels, QUICK, validation=validation)
    assert result.validation_slices == 2 and result.held_out.classes[0].voxels == 0 and result.held_out.accuracy < 70
    assert np.mean(load_model(project.model).segment(specimen.scan) == specimen.truth) > 0.95
    assert (
        tune(project, runner, labels, QUICK, TuneOptions(trials=1, samples_per_class=500), validation).chosen.mean_iou
        < 80
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,name,colour\n2,air,#ff0000\n200,"os, é",0 0 255\n'),
        ("a.CSV", "\ufeffMy classes;;\r\n\r\nName; ID ;Color\r\nair;2;RED\r\n;;\r\nos, é;200;0000FF\r\n"),
        ("a.txt", "2\tair\tred\n200\tos, é\tblue"),
        ("a.tsv", "id\tnotes\tname\tcolour\n2\tor void\tair\tred\n200\t\tos, é\tblue"),
        ("a.csv", 'id,name,r,g,b\n2,air,255,0,0\n200,"os, é",0,0,255\n'),
        ("a.yml", "- {id: 2, name: air, colour: red}\n- {id: 200, name: 'os, é', colour: [0, 0, 255]}"),
        ("a.yaml", "2: {name: air, colour: red}\n200: {name: 'os, é', colour: blue}"),
    ],
)
def test_class_tables_as_people_write_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_table(tmp_path / name) == (
        ClassName(id=2, name="air", colour=(255, 0, 0)),
        ClassName(id=200, name="os, é", colour=(0, 0, 255)),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,nmae\n1,air", "Did you mean name"),
        ("id,name\n1,air\n1,bone", "same id"),
        ("id,name\n1,air\nbone,2", "Line 3"),
        ("id,name,colour\n1,air,reddish", "reddish is no colour"),
    ],
)
def test_faulty_class_tables_are_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(MummysegError, match=message):
        read_table(tmp_path / "a.csv")


def test_images_follow_dicom_files_that_are_not_numbered_along_z(tmp_path):
    stack = open_stack(write_dicom(tmp_path / "dicom"))
    scan = scan_info(Project(tmp_path / "p"), stack, None)
    for name, z in (("IM1.2.3-3_mask.png", 2), ("seg_6.png", 5)):
        Image.fromarray(np.ones((12, 17), np.uint8)).save(tmp_path / name)
        assert list(read(tmp_path / name, scan).slices) == [z]
    with pytest.raises(MummysegError, match="could mean several slices"):
        read((tmp_path / name).rename(tmp_path / "6.png"), scan)


@pytest.mark.parametrize(("name", "plane"), [("bone_4x_0110", "11"), ("slice_xz_13", "y 13"), ("53x45_110", None)])
def test_axes_in_names(scan, tmp_path, name, plane):
    Image.fromarray(np.ones((70 if plane == "y 13" else 45, 53), np.uint8)).save(tmp_path / f"{name}.png")
    scan = scan.model_copy(update={"numbering": Numbering(first=100, pattern="b_4x_*")})
    with nullcontext() if plane else pytest.raises(MummysegError, match="several numbers"):
        assert list(map(plane_name, read(tmp_path, scan).slices)) == [plane]


def test_black_and_transparency_in_palettes_and_layers(specimen, scan, tmp_path):
    strokes = specimen.truth[5] * (np.arange(53) % 9 == 0)
    Image.fromarray(coloured(strokes)).convert("P", palette=Image.Palette.ADAPTIVE).save(tmp_path / "105.png")
    labels = read(tmp_path, scan, "unlabelled")
    assert len(labels.ids) == 3 and np.array_equal(as_volume(labels)[5] > 0, strokes > 0)
    Image.fromarray(np.dstack([coloured(strokes % 7), (strokes > 0) * np.uint8(255)])).save(tmp_path / "105.png")
    assert np.array_equal(as_volume(read(tmp_path, scan, "unlabelled"))[5] > 0, strokes > 0)
    (optimised := Image.fromarray(np.searchsorted(IDS, specimen.truth[5]).astype(np.uint8))).putpalette(
        IDS.repeat(3).tobytes()
    )
    optimised.save(tmp_path / "105.png")
    assert np.array_equal(as_volume(read(tmp_path, scan))[5], specimen.truth[5])


def test_masks_with_an_inverted_palette_and_folders_that_are_no_masks(specimen, scan, tmp_path):
    for label in IDS:
        (mask := Image.fromarray((specimen.truth[5] == label) * np.uint8(255))).putpalette(RAMPS[1])
        (tmp_path / str(label)).mkdir()
        mask.save(tmp_path / f"{label}/105.png")
    assert np.array_equal(as_volume(read(tmp_path, scan))[5], specimen.truth[5])
    write_slices(tmp_path / "images", specimen.scan[5:6], first=105)
    with pytest.raises(MummysegError, match="almost wholly within other classes"):
        read(tmp_path, scan)


def test_ids_are_never_invented_beside_known_ones(specimen, scan, finished, tmp_path):
    Image.fromarray(coloured(specimen.truth[5])).save(tmp_path / "105.png")
    with pytest.raises(MummysegError, match="which no class has"):
        LabelFiles.open(tmp_path, scan).read(None, [ClassName(id=2)])
    Image.fromarray(specimen.truth[9]).save(tmp_path / "109.png")
    with pytest.raises(MummysegError, match=r"109\.png holds ids"):
        read(tmp_path, scan)
    (write_masks(tmp_path / "set", specimen) / "labels/classes.csv").write_text("2,air\n7,linen\n200,bones")
    (tmp_path / "set/subvolume").rename(tmp_path / "set/originals")
    with pytest.raises(MummysegError, match="has the folder Bone"):
        labels_of(tmp_path / "set", finished)
    (tmp_path / "set/labels/Bone").rename(tmp_path / "set/labels/Bones")
    assert np.array_equal(as_volume(labels_of(tmp_path / "set", finished)), specimen.sparse)


def test_a_slab_of_slices_along_y(specimen, scan, tmp_path):
    volume = np.zeros_like(specimen.truth)
    volume[:, 10:15] = specimen.truth[:, 10:15]
    labels = read(write_stack(tmp_path / "labels.tif", volume), scan)
    assert list(map(plane_name, labels.slices)) == [f"y {y}" for y in range(11, 16)]
