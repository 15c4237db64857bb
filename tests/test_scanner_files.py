"""Scans as scanners and viewers leave them: among radiographs, calibrated, padded or tilted."""

import re
import shutil
from dataclasses import replace

import h5py
import hdf5plugin
import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from support import project_showing, stored, write_slices, write_stack
from test_scan_formats import GREY, ORIGIN, TURN, VOLUME, read, write_dicom

import mummyseg
from mummyseg import MummysegError
from mummyseg.io.opening import open_stack
from mummyseg.io.scan_info import ScanInfo
from mummyseg.io.slab import Slab
from mummyseg.project.folder import Project
from mummyseg.stages.ingest import ingest, scan_info
from mummyseg.stages.measure import MeasureOptions, measure

BYTES = (GREY >> 8).astype(np.uint8)
RADIOGRAPHS = np.full((10, 9, 11), 60_000, np.uint16)
ACQUISITION = "[Acquisition]\nFilename Prefix=jar7_\nImage Pixel Size (um)=13.25\n"
RECONSTRUCTION = "[Reconstruction]\nDataset Prefix=jar7_\nPixel Size (um)=26,5\nSection to Section Step={}\n"


def size_of(path):
    return open_stack(path).header.placement.voxel_size_um


def write_vgi(folder, name):
    folder.mkdir(exist_ok=True)
    GREY.tofile(folder / f"{name}.vol")
    text = f"[file1]\nSize = 17 12 7\nName = {name}.vol\nDatatype = unsigned integer\nBitsPerElement = 16\n"
    (folder / f"{name}.vgi").write_text(text)


def write_skyscan(folder, suffix="bmp", step=1):
    folder.mkdir(exist_ok=True)
    for z, image in enumerate(BYTES):
        Image.fromarray(image).save(folder / f"jar7_rec{379 + step * z:08}.{suffix}")
    Image.new("L", (5, 5)).save(folder / f"jar7_rec_spr.{suffix}")
    (folder / "jar7_rec.log").write_text(ACQUISITION + RECONSTRUCTION.format(step), "cp1252", newline="\r\n")
    return folder


@pytest.mark.parametrize(("suffix", "step"), [("bmp", 1), ("tif", 1), ("png", 2)])
def test_skyscan_slices_with_their_log_and_preview(tmp_path, suffix, step):
    assert np.array_equal(read(write_skyscan(tmp_path, suffix, step)), BYTES)
    assert size_of(tmp_path) == (26.5 * step, 26.5, 26.5)
    if step == 1:
        (tmp_path / "jar7_rec.log").unlink()
        assert np.array_equal(read(tmp_path), BYTES) and not size_of(tmp_path)


@pytest.mark.parametrize("log", [ACQUISITION, ACQUISITION + RECONSTRUCTION.format(1), "[Acquisition]", None])
@pytest.mark.parametrize("place", ["jar7_Rec", "."])
def test_skyscan_radiographs_give_way_to_their_reconstruction(tmp_path, log, place):
    write_slices(tmp_path, RADIOGRAPHS, "jar7_{:08}.tif", 0)
    if log:
        (tmp_path / "jar7_.log").write_text(log)
        tifffile.imwrite(tmp_path / "jar7_arc.tif", RADIOGRAPHS[0])
    write_skyscan(tmp_path / place)
    assert np.array_equal(read(tmp_path), BYTES) and size_of(tmp_path) == (26.5,) * 3
    if place != ".":
        write_skyscan(tmp_path / "again")
        with pytest.raises(MummysegError, match=r"are radiographs.*again.*jar7_Rec"):
            read(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "images", "place"),
    [
        ("jar 2.pca", "[CT]\nNumberImages=10", "jar 2{:05}.tif", "."),
        ("jar.PCR", "[VolumeData]\nVolume_SizeZ=7", "jar{:05}.tif", "."),
        ("copy.xtekct", "[XTekCT]\nName=jar\nProjections=9\nVoxelsZ=10", "jar_{:04}.tif", "jar_01"),
    ],
)
def test_radiographs_of_ge_and_nikon_are_never_the_scan(tmp_path, name, text, images, place):
    (write_slices(tmp_path, RADIOGRAPHS, images) / name).write_text(text)
    with pytest.raises(MummysegError, match=f"By {name}.*radiographs"):
        read(tmp_path)
    assert np.array_equal(read(tmp_path, series="1"), RADIOGRAPHS)
    write_vgi(tmp_path / place, "jar")
    assert np.array_equal(read(tmp_path), GREY)


def test_slices_beside_a_scanners_files_are_slices_and_unknown_images_beside_a_volume_are_asked_about(tmp_path):
    (write_slices(tmp_path, GREY, "jar_{:04}.tif") / "jar.xtekct").write_text("[XTekCT]\nProjections=900\nVoxelsZ=7")
    assert np.array_equal(read(tmp_path), GREY)
    write_vgi(write_slices(tmp_path / "other", RADIOGRAPHS, "p{}.tif"), "jar")
    with pytest.raises(MummysegError, match=r"`series`.*jar\.vgi"):
        read(tmp_path / "other")


@pytest.mark.parametrize(("order", "dtype"), [("LOW", "<f4"), ("HIGH", ">f4")])
def test_pyhst_volumes(tmp_path, order, dtype):
    VOLUME.astype(dtype).tofile(tmp_path / "jar.vol")
    text = f"! PyHST\nNUM_X =  17\nNUM_Y = 12\nNUM_Z = 7\nvoxelSize = 24.19\nBYTEORDER = {order}BYTEFIRST"
    (tmp_path / "jar.vol.info").write_text(text)
    for path in (tmp_path, *tmp_path.iterdir()):
        assert np.array_equal(read(path), VOLUME) and size_of(path) == (24.19,) * 3
    VOLUME.tofile(tmp_path / "jar.vol")
    with pytest.raises(MummysegError, match="size of the float32 voxels"):
        read(tmp_path)


def write_imagej(path, volume, function, *coefficients, **others):
    fields = {"cf": function} | {f"c{index}": each for index, each in enumerate(coefficients)} | others
    return write_stack(path, volume, imagej=True, metadata={"axes": "ZYX"} | fields)


@pytest.mark.parametrize(
    ("function", "coefficients", "at_100"),
    [
        (0, (-1000, 2), -800),
        (0, (0.5, 0.25), 25.5),
        (1, (1, 2, 0.01), 301),
        (3, (1, 0, 0, 0, 1e-8), 2),
        (4, (2, 0.01), 2 * np.e),
        (5, (3, 0.5), 30),
        (6, (2, 0.1), 2 * np.log(10)),
        (7, (1, 2, 50, 11), 9),
        (8, (96, 3, 0.5, 4), 6 / np.e),
        (9, (1, 2, -1), 1 + 2 * np.log(101)),
        (10, (-300, 2, 5, 500), 5),
        (11, (2, 0.01, 1), 2 / np.e + 1),
        (12, (1, 3, 90, 10), 1 + 2 * np.exp(-0.5)),
        (13, (2, 0.01, 1), 3 - 2 / np.e),
        (21, (), np.log10(2.55)),
        (22, (), 100),
    ],
)
def test_imagej_calibrations(tmp_path, function, coefficients, at_100):
    path = write_imagej(tmp_path / "a.tif", np.full((2, 5, 6), 100, np.uint8), function, *coefficients)
    assert read(path) == pytest.approx(np.full((2, 5, 6), at_100), rel=1e-6)
    assert (next(open_stack(path, colours=True).slices()) == 100).all(), "labels keep their ids"


def test_imagej_signed_values_renew_a_project_that_holds_them_raised(runner, tmp_path):
    raised = (VOLUME + np.int32(2**15)).astype(np.uint16)
    stack, project = open_stack(write_imagej(tmp_path / "a.tif", raised, 0, -32768.0, 1.0)), Project(tmp_path / "p")
    ingest(project, runner, stack.with_headers(lambda at: replace(at, dtype="uint16", calibration=None, conversion="")))
    assert np.array_equal(stored(project.volume), raised)
    ingest(project, runner, stack)
    assert np.array_equal(stored(project.volume), VOLUME) and project.info().dtype == "int16"
    assert read(write_imagej(tmp_path / "b.tif", BYTES, 0, -100, 1, zeroclip=True)).min() == 0


@pytest.mark.parametrize("pages", [1, 4])
def test_an_imagej_stack_with_fewer_images_than_it_declares(tmp_path, pages):
    path = write_stack(tmp_path / "a.tif", GREY[:pages], description="ImageJ=1.54\nimages=7\nslices=7\n", metadata=None)
    with pytest.raises(MummysegError, match="cut short"):
        read(path)


@pytest.mark.parametrize("truncate", [False, True])
def test_an_imagej_stack_cut_anywhere_is_refused(tmp_path, truncate):
    content = write_stack(path := tmp_path / "a.tif", GREY, imagej=True, truncate=truncate).read_bytes()
    for length in range(100, len(content) - 50, 97):
        path.write_bytes(content[:length])
        with pytest.raises(MummysegError, match=r"cut short|damaged"):
            read(path)


def test_bigdataviewer_gives_its_finest_level_unsigned(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["s00/resolutions"] = [[1, 1, 1], [2, 2, 2]]
        file["t00000/s00/0/cells"], file["t00000/s00/1/cells"] = GREY.view("i2"), GREY[::2, ::2, ::2].view("i2")
    setup = "<ViewSetup><id>0</id><voxelSize><unit>mm</unit><size>0.4 0.7 2.5</size></voxelSize></ViewSetup>"
    (tmp_path / "a.xml").write_text(f"<SpimData><ViewSetups>{setup}</ViewSetups></SpimData>")
    assert np.array_equal(read(path), GREY) and size_of(path) == (2500, 700, 400)
    with h5py.File(path, "a") as file:
        file["s00"].attrs["dataType"] = "int16"
    assert np.array_equal(read(path), GREY.view("i2"))


def test_a_project_that_holds_unsigned_bits_as_signed_is_not_kept(runner, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", data=GREY.view("i2")).attrs["_Unsigned"] = "true"
    stack, project = open_stack(path), Project(tmp_path / "p")
    ingest(project, runner, stack.with_headers(lambda at: replace(at, dtype="int16", conversion="")))
    with pytest.raises(MummysegError, match=r"int16.*uint16.*earlier release misread"):
        ingest(project, runner, stack)


def test_hdf5_filters_and_radiographs(tmp_path):
    for options in (hdf5plugin.Bitshuffle(), hdf5plugin.Blosc(), hdf5plugin.Zstd()):
        with h5py.File(path := tmp_path / "a.nxs", "w") as file:
            file.create_dataset("entry/data", data=GREY, **options)
        assert np.array_equal(read(path), GREY)
    with h5py.File(path, "a") as file:
        file["entry/image_key"] = np.zeros(7)
    with pytest.raises(MummysegError, match="holds radiographs"):
        read(path)
    with h5py.File(path, "w") as file:
        data = file.create_dataset(
            "data", (2, 5, 5), "u1", chunks=(2, 5, 5), compression=499, allow_unknown_filter=True
        )
        data.id.write_direct_chunk((0, 0, 0), b"packed")
    with pytest.raises(MummysegError, match="compressed by the HDF5 filter 499"):
        read(path)


def test_grey_slices_saved_as_rgb_need_no_channel(tmp_path):
    for z, image in enumerate(BYTES):
        Image.fromarray(image).convert("RGB").save(tmp_path / f"{z}.bmp")
    assert np.array_equal(read(tmp_path), BYTES)
    Image.new("RGB", (17, 12), "red").save(tmp_path / "0.bmp")
    with pytest.raises(MummysegError, match=r"0\.bmp holds colours"):
        read(tmp_path)


def changed_dicom(folder, change):
    for file in folder.iterdir():
        change(data := pydicom.dcmread(file))
        data.save_as(file)
    return folder


@pytest.mark.parametrize(
    ("tags", "values"),
    [
        ([("SS", -2000)], [-2000] * 3),
        ([("US", 63536)], [-2000] * 3),
        ([("SS", 9000), ("SS", 8998)], [8998, 8999, 9000]),
    ],
)
def test_dicom_padding_is_air(runner, tmp_path, tags, values):
    def pad(data):
        image = data.pixel_array.astype(np.int16)
        image[:4, :3] = values
        data.set_pixel_data(image, "MONOCHROME2", 16)
        for name, (kind, value) in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), tags, strict=False):
            data.add_new(name, kind, value)

    stack, project = open_stack(changed_dicom(write_dicom(tmp_path / "a"), pad)), Project(tmp_path / "p")
    unpadded = stack.with_headers(lambda at: replace(at, conversion="", layout=replace(at.layout, padding=None)))
    ingest(project, runner, unpadded)
    ingest(project, runner, open_stack(shutil.move(tmp_path / "a", tmp_path / "moved")))
    expected = VOLUME.copy()
    expected[:, :4, :3] = -1000
    assert np.array_equal(stored(project.volume), expected)


def test_matter_with_the_padding_value_is_kept(tmp_path):
    volume = VOLUME.copy()
    volume[:, 5, 5] = 0
    stack = open_stack(changed_dicom(write_dicom(tmp_path, volume), lambda at: at.add_new(0x00280120, "US", 1024)))
    assert not np.array(list(Slab.of(stack, 0, 7).slices()))[:, 5, 5].any()


def test_dicom_in_12_bit_jpeg_and_in_a_syntax_without_a_decoder(tmp_path):
    flat = np.kron(VOLUME[:, :2, :3], np.ones((8, 8), np.int16))

    def compress(data):
        data.PixelData = pydicom.encaps.encapsulate([imagecodecs.jpeg8_encode(data.pixel_array, 100, bitspersample=12)])
        data["PixelData"].VR, data.file_meta.TransferSyntaxUID = "OB", pydicom.uid.JPEGExtended12Bit

    assert np.array_equal(read(changed_dicom(write_dicom(tmp_path, flat), compress)), flat)
    changed_dicom(tmp_path, lambda data: setattr(data.file_meta, "TransferSyntaxUID", pydicom.uid.MPEG2MPML))
    with pytest.raises(MummysegError, match=r"compressed as MPEG2.*cannot decode"):
        read(tmp_path)


def moved_dicom(folder, volume, place):
    def move(data):
        data.ImagePositionPatient = np.round(ORIGIN + place(len(volume) - data.InstanceNumber), 4).tolist()
        data.InstanceNumber = len(volume) - data.InstanceNumber

    return changed_dicom(write_dicom(folder, volume), move)


def test_gantry_tilt_gives_true_volumes_and_places(runner, tmp_path):
    step, labels = 2.5 * (0.8 * TURN[:, 2] + 0.6 * TURN[:, 1]), (VOLUME > 0) + np.uint8(1)

    def write(path, scan):
        moved_dicom(path, scan, lambda z: z * step)

    project = project_showing(runner, tmp_path, labels, write=write, suffix="")
    first, *_ = measure(project, runner, MeasureOptions()).classes
    assert first.volume == pytest.approx(np.sum(labels == 1) * 0.7 * 0.4 * 2.5 * 0.8, rel=1e-4)
    assert (project.info().placement.affine @ [0, 0, 6, 1])[:3] == pytest.approx(ORIGIN + 6 * step, abs=1e-3)

    for level in (0, 1):
        sides = np.multiply((0.4, 0.7, 2.5 * 0.8), 2**level)
        text = mummyseg.export(project.root, tmp_path / f"{level}.vgi", level=level).output.read_text()
        assert np.array(re.search("resolution = (.*)", text)[1].split(), float) == pytest.approx(sides, rel=1e-4)
        header = nibabel.load(mummyseg.export(project.root, tmp_path / f"{level}.nii", level=level).output).header
        assert header.get_zooms() == pytest.approx(sides, rel=1e-4)
        sheared, upright = (np.diag([-1, -1, 1, 1]) @ form for form in (header.get_sform(), header.get_qform()))
        assert sheared[:3, 2] == pytest.approx(2**level * step, abs=1e-3)
        assert upright[:3, 2] == pytest.approx(sides[2] * TURN[:, 2], abs=1e-3)
        assert upright[:, [0, 1, 3]] == pytest.approx(sheared[:, [0, 1, 3]], abs=1e-3)
        assert sheared[:, 3] == pytest.approx(project.info().placement.affine @ [*[level / 2] * 3, 1], abs=1e-3)
    read_back = open_stack(tmp_path / "0.nii").header.placement
    assert read_back.voxel_size_um == pytest.approx((2000, 700, 400), rel=1e-4)
    assert read_back.affine == pytest.approx(project.info().placement.affine, abs=1e-3)


def test_a_project_that_holds_the_length_of_a_tilted_step_gives_true_volumes():
    tilted = {"directions": ((0, 0.6, 0.8), (0, 1, 0), (1, 0, 0))}
    info = ScanInfo(source="a", shape=(2, 2, 2), dtype="int16", voxel_size_um=(2000, 500, 500), orientation=tilted)
    assert info.placement.sides_mm.prod() == pytest.approx(0.4)
    assert info.placement.affine[:3, 2] == pytest.approx((0, 1.2, 1.6))


def test_a_dicom_step_that_changes_a_little_is_refused(tmp_path):
    moved_dicom(tmp_path, np.tile(VOLUME, (2, 1, 1)), lambda z: (z + 0.2 * max(z - 7, 0)) * TURN[:, 2])
    with pytest.raises(MummysegError, match=r"1\.2 mm apart"):
        read(tmp_path)


def write_nifti(path, volume, sform, qform):
    image = nibabel.Nifti1Image(volume.T, None)
    image.set_qform(*qform)
    image.set_sform(*sform)
    nibabel.save(image, path)
    return path


def test_nifti_whose_transforms_differ(tmp_path):
    true, project = np.diag([0.4, 0.7, 2.5, 1]), Project(tmp_path / "p")
    other = true @ np.diag([1.2, 1.2, 1.2, 1])
    for sform, qform in (
        ((other, "mni"), (true, "scanner")),
        ((true, "aligned"), (np.eye(4), "scanner")),
        ((np.zeros((4, 4)), "scanner"), (true, "scanner")),
    ):
        stack = open_stack(write_nifti(tmp_path / "a.nii", VOLUME, sform, qform))
        assert scan_info(project, stack, None).voxel_size_um == pytest.approx((2500, 700, 400))
    stack = open_stack(write_nifti(tmp_path / "a.nii", VOLUME, (other, "scanner"), (true, "scanner")))
    with pytest.raises(MummysegError, match=r"sform.*3×0\.84×0\.48 mm.*qform.*`voxel_size`"):
        scan_info(project, stack, None)
    assert scan_info(project, stack, (1, 1, 1)).voxel_size_um == (1, 1, 1)
