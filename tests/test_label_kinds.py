"""Labels as viewers and paint programs save them, and class tables as people type them."""

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image, ImageDraw
from scipy import ndimage
from support import make_specimen, write_stack
from test_labels import as_volume, coloured, read
from test_scan_formats import ORIGIN, TURN, VOLUME, itk_image, write_dicom
from test_scanner_files import changed_dicom, write_nifti, write_skyscan

from mummyseg import MummysegError
from mummyseg.core.classes import ClassName
from mummyseg.io.labels.edges import painted, soft_edges
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.io.labels.table import read_table
from mummyseg.io.numbering import Numbering
from mummyseg.io.opening import open_stack
from mummyseg.io.scan_info import ScanInfo
from mummyseg.io.tiff_export import write_tiff
from mummyseg.project.folder import Project
from mummyseg.settings.presets import load_settings
from mummyseg.stages.ingest import scan_info

LABELS = np.zeros(VOLUME.shape, np.uint8)
LABELS[[1, 4], 2:9, 3:15] = np.random.default_rng(0).integers(1, 4, (2, 7, 12))
TRUTH = make_specimen().truth[5]
FLAT = ScanInfo(source="a", shape=(3, *TRUTH.shape), dtype="uint8", voxel_size_um=None, numbering=Numbering())


def scan_at(path):
    return scan_info(Project(path.with_name("project")), open_stack(path), None)


def volume_of(path, scan):
    return as_volume(read(path, scan, "unlabelled"))


@pytest.fixture
def placed(tmp_path):
    return scan_at(write_dicom(tmp_path / "dicom"))


def test_a_stack_without_a_place_must_say_its_order_on_descending_dicom(placed, tmp_path):
    folder = tmp_path / "dicom"
    for file in list(folder.iterdir()):
        file.rename(folder / f"{pydicom.dcmread(file).InstanceNumber}.dcm")
    for scan in (placed, scan_at(folder)):
        with pytest.raises(MummysegError, match=r"in which order.*dicom-order.*project-order"):
            read(write_stack(tmp_path / "a.tif", LABELS), scan)
        assert np.array_equal(volume_of(write_stack(tmp_path / "a dicom-order.tif", LABELS[::-1]), scan), LABELS)
        assert np.array_equal(volume_of(write_stack(tmp_path / "a_Project_order.tif", LABELS), scan), LABELS)
        write_tiff(tmp_path / "export.tif", lambda: iter(LABELS), LABELS.shape, "uint8", None)
        assert np.array_equal(volume_of(tmp_path / "export.tif", scan), LABELS)
    rising = changed_dicom(write_dicom(tmp_path / "b"), lambda at: at.update({"InstanceNumber": 9 - at.InstanceNumber}))
    assert np.array_equal(volume_of(tmp_path / "a.tif", scan_at(rising)), LABELS)


def write_segments(path, layers, **fields):
    steps = np.vstack([np.full(3, np.nan), (TURN * (0.4, 0.7, 2.5)).T])
    header = {"kinds": ["list", *["domain"] * 3], "space": "LPS", "space directions": steps, "space origin": ORIGIN}
    header |= {f"Segment{index}_Name": name for index, name in enumerate(("air", "linen", "bone"))}
    nrrd.write(str(path), np.stack([layer.T for layer in layers]).astype(np.uint8), header | fields)
    return path


def test_slicer_segments_in_layers(placed, tmp_path):
    path, masks = tmp_path / "a.seg.nrrd", [label == LABELS for label in (1, 2, 3)]
    labels = read(write_segments(path, masks), placed, "unlabelled")
    assert np.array_equal(as_volume(labels), LABELS) and [each.name for each in labels.classes][2] == "bone"
    fields = {"Segment0_LabelValue": 1, "Segment1_LabelValue": 2, "Segment2_LabelValue": 1, "Segment2_Layer": 1}
    masks[2][1, 2] = True
    labels = read(write_segments(path, [LABELS % 3, masks[2]], **fields), placed, "unlabelled")
    overlap = masks[2] & (LABELS % 3 > 0)
    assert np.array_equal(as_volume(labels), np.where(overlap, -1, np.where(masks[2], 3, LABELS.astype(int))))
    assert labels.overlaps == overlap.sum() > 0
    with pytest.raises(MummysegError, match=r"segment linen.*within others"):
        read(write_segments(path, [LABELS % 3 > 0, masks[1], LABELS == 3]), placed, "unlabelled")


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nii.gz"])
@pytest.mark.parametrize("flips", [(False,) * 3, (True, False, True)])
def test_a_cropped_volume_lies_where_its_header_says(placed, tmp_path, name, flips):
    sitk.WriteImage(cropped := sitk.Flip(itk_image(LABELS)[3:15, 1:9, 1:5], flips), tmp_path / name)
    assert np.array_equal(volume_of(tmp_path / name, placed), LABELS)
    cropped.SetOrigin(np.add(cropped.GetOrigin(), 50).tolist())
    sitk.WriteImage(cropped, tmp_path / name)
    with pytest.raises(MummysegError, match="does not place it within the scan"):
        read(tmp_path / name, placed)


def item(**fields):
    (data := pydicom.Dataset()).update(fields)
    return [data]


@pytest.mark.parametrize("way", [1, -1])
def test_dicom_segmentations(placed, tmp_path, way):
    frames = [(z, label) for label in (3, 1, 2) for z in (4, 1)]
    corner = ORIGIN + (way < 0) * 11 * 0.7 * TURN[:, 1]
    (data,) = item(SOPClassUID=pydicom.uid.SegmentationStorage, SOPInstanceUID="1.2", SegmentationType="BINARY")
    data.update({"Rows": 12, "Columns": 17, "NumberOfFrames": 6, "BitsAllocated": 1, "BitsStored": 1})
    data.PixelRepresentation = 0
    data.SegmentSequence = [item(SegmentNumber=label, SegmentLabel=f"part {label}")[0] for label in (1, 2, 3)]
    data.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[*TURN[:, 0], *way * TURN[:, 1]]),
        PixelMeasuresSequence=item(PixelSpacing=[0.7, 0.4]),
    )
    data.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=(corner + 2.5 * z * TURN[:, 2]).round(4).tolist()),
            SegmentIdentificationSequence=item(ReferencedSegmentNumber=label),
        )[0]
        for z, label in frames
    ]
    data.PixelData = pydicom.pixels.pack_bits(np.array([LABELS[z, ::way] == label for z, label in frames], np.uint8))
    data.save_as(path := tmp_path / "dicom/seg.dcm", implicit_vr=True, enforce_file_format=True)
    labels = read(path, scan_at(tmp_path / "dicom"), "unlabelled")
    assert np.array_equal(as_volume(labels), LABELS) and labels.classes[1].name == "part 2"
    with pytest.raises(MummysegError, match="segmentation, not a scan"):
        open_stack(path)
    with pytest.raises(MummysegError, match="do not lie on the scan's slices"):
        read(path, placed.model_copy(update={"orientation": None}))
    with pytest.raises(MummysegError, match="does not place it within the scan"):
        read(path, placed.model_copy(update={"voxel_size_um": (1700, 700, 400), "size_is_given": True}))


def test_nifti_labels_that_are_scaled_or_follow_the_scans_other_transform(tmp_path):
    sform, qform = np.diag([0.4, 0.7, 2.5, 1]), np.diag([-0.4, 0.7, 2.5, 1])
    sform[:3, 3], qform[:3, 3] = (1, 2, 3), (1 + 16 * 0.4, 2, 3)
    scan = scan_at(write_nifti(tmp_path / "scan.nii", VOLUME, (sform, 1), (qform, 1)))
    assert ScanInfo.model_validate_json(scan.model_dump_json()) == scan
    for affine in (sform, qform):
        nibabel.save(nibabel.Nifti1Image(LABELS.T * 1.0, affine, dtype=np.int16), path := tmp_path / "a.nii")
        assert nibabel.load(path).dataobj.slope != 1 and np.array_equal(volume_of(path, scan), LABELS)


def test_slices_are_named_like_skyscans_that_count_in_steps(tmp_path):
    scan = scan_at(write_skyscan(tmp_path / "scan", step=2))
    Image.fromarray(LABELS[1]).save(path := tmp_path / "383.png")
    assert list(read(path, scan, "unlabelled").slices) == [2]
    with pytest.raises(MummysegError, match="in steps of 2"):
        read(path.rename(tmp_path / "384.png"), scan)


def resized(image, method):
    return np.asarray(Image.fromarray(np.uint8(image)[::2, ::2]).resize(TRUTH.shape[::-1], method))


SOFTENINGS = {
    "slight blur": lambda image: ndimage.gaussian_filter(image, (0.5, 0.5, 0)[: image.ndim]),
    "blur": lambda image: ndimage.gaussian_filter(image, (1.2, 1.2, 0)[: image.ndim]),
    "box": lambda image: ndimage.uniform_filter(image, (2, 2, 1)[: image.ndim]),
    "bilinear": lambda image: resized(image, Image.Resampling.BILINEAR),
    "bicubic": lambda image: resized(image, Image.Resampling.BICUBIC),
}


def softened(how, image):
    return np.rint(SOFTENINGS[how](image.astype(float))).astype(np.uint8)


@pytest.mark.parametrize("how", SOFTENINGS)
@pytest.mark.parametrize("form", ["grey", "two greys", "colour", "volume"])
def test_soft_edges_between_ids_are_refused(tmp_path, how, form):
    hard = {"two greys": np.where(TRUTH == 2, 100, 200), "colour": coloured(TRUTH)}.get(form, TRUTH)
    Image.fromarray(soft := softened(how, hard)).save(path := tmp_path / "2.png")
    if form == "volume":
        path = write_stack(tmp_path / "a.tif", np.stack([TRUTH, 0 * soft, soft]))
    with pytest.raises(MummysegError, match=r"(2\.png|Slice 3 of .*) has soft edges"):
        read(path, FLAT, "unlabelled")
    if form == "volume":
        with pytest.raises(MummysegError, match="soft edges"):
            [list(part.images()) for part in LabelFiles.open(path, FLAT).plain_volume.parts(2)]
    if form == "two greys":
        (tmp_path / "classes.csv").write_text("\n".join(map(str, np.unique(soft))))
        assert np.array_equal(volume_of(tmp_path, FLAT)[1], soft)


@pytest.mark.parametrize("how", SOFTENINGS)
def test_soft_masks_and_opacity_count_from_half_way(tmp_path, how):
    soft = softened(how, (TRUTH == 7) * 255)
    (tmp_path / "masks/linen").mkdir(parents=True)
    Image.fromarray(soft).save(tmp_path / "masks/linen/2.png")
    Image.fromarray(np.dstack([coloured(TRUTH * 0 + 7), soft])).save(tmp_path / "2.png")
    for path in (tmp_path / "masks", tmp_path / "2.png"):
        assert np.array_equal(volume_of(path, FLAT)[1], soft >= 128)


def test_a_thin_soft_stroke_does_not_grow_and_a_mask_of_grey_values_does_not_shrink():
    ImageDraw.Draw(canvas := Image.new("L", (800, 800))).arc((50, 90, 700, 750), 0, 300, 255, 12)
    stroke = np.asarray(canvas.reduce(8))
    assert len(soft_edges(stroke)) and np.array_equal(painted(stroke), stroke >= 128)
    grey = ndimage.gaussian_filter(make_specimen().scan[5], 1)
    for values in (grey, grey.clip(0, 30_000)):
        assert np.array_equal(painted(values * (TRUTH != 2)), TRUTH != 2)


def test_many_classes_and_thin_ones_are_no_soft_edges():
    rng, (y, x) = np.random.default_rng(0), np.indices((90, 90))
    seeds = np.zeros((40, 90, 90), int)
    seeds.flat[rng.choice(seeds.size, 250)] = np.arange(1, 251)
    cells = seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1])]
    shells = [np.sqrt(z**2 + (y - 45) ** 2 + (x - 44) ** 2).astype(int).clip(20, 30) - 19 for z in range(31)]
    strokes = [each * (x % 9 == 0) for each in (*shells, *cells)]
    noise = [np.pad(rng.integers(1, count, (30, 30)), 9) for count in (5, 20, 250)]
    for image in (*cells, *shells, *(10 * each for each in shells), *strokes, *noise, y.clip(40, 50), x + y):
        assert not len(soft_edges(image))


def test_real_labels_have_hard_edges(shared):
    for file in shared.glob("data/*/train.tif"):
        volume = tifffile.imread(file)
        assert not any(len(soft_edges(image)) for axis in range(3) for image in np.moveaxis(volume, axis, 0)[::3])
        assert not any(len(soft_edges(image)) for image in volume if image.any())


TYPED = (ClassName(id=10, name="no", colour=(255, 225, 25)), ClassName(id=8, name="1.10", colour=(0, 17, 34)))
YAML = [
    "- id: 010\n  name: no\n  colour: #ffe119\n- id: 08\n  Name: 1.10\n  Color: 001122 # dark",
    "010: {name: no, colour: #FFE119}\n08: {name: 1.10, colour: [0.0, 0.067, 0.133]}",
]


@pytest.mark.parametrize(
    "header",
    [
        "ID,Class name,Colour",
        "Label,Name,Color (hex)",
        "Class ID,Class,RGB",
        "class_id,class_name,hex_color",
        "LabelValue,LabelName,Colour code",
        "classid,classname,color",
        "#,Material,Colour",
        "No.,Label,Hex",
        "ID,Klasse,Farbe",
        "Classes of jar 7\n\nPixel value,Description,Colour",
    ],
)
def test_headers_as_people_type_them(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\n010,no,#ffe119\n8.0,1.10,#001122\n".replace("1.10", "x 1.10"))
    assert read_table(tmp_path / "a.csv") == (TYPED[0], TYPED[1].model_copy(update={"name": "x 1.10"}))


@pytest.mark.parametrize("text", YAML)
def test_yaml_as_people_type_it_in_tables_and_settings(tmp_path, text):
    (path := tmp_path / "a.yaml").write_text(text)
    assert read_table(path) == TYPED
    path.write_text("folds: 010\nclasses:\n  " + text.replace("\n", "\n  "))
    assert (load_settings(config=path).classes, load_settings(config=path).folds) == (TYPED, 10)


def test_an_id_given_twice_in_two_spellings_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("010: air\n10: bone")
    with pytest.raises(MummysegError, match="10 is given twice"):
        read_table(tmp_path / "a.yaml")
