"""Every format of scans, written by an independent library or taken from the public test files."""

import csv
import shutil

import h5py
import imagecodecs
import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from PIL import Image
from support import stored, write_slices, write_stack
from test_stack import cut

from mummyseg import MummysegError
from mummyseg.io.header import Selection
from mummyseg.io.opening import open_stack
from mummyseg.project.folder import Project
from mummyseg.stages.ingest import ingest

VOLUME = np.random.default_rng(0).integers(-1000, 3000, (7, 12, 17)).astype(np.int16)
GREY = (VOLUME + 1001).astype(np.uint16) * 16
SIZE_UM = (2500.0, 700.0, 400.0)
TURN = np.array([[0, -1, 0], [0.8, 0, -0.6], [0.6, 0, 0.8]])
ORIGIN = (10.0, -20.0, 30.0)


def read(path, **pick):
    stack = open_stack(path, Selection(**pick))
    # Backwards and in parts, as workers may.
    parts = {z: stack.part(z, z + 3) for z in reversed(range(0, stack.shape[0], 3))}
    images = {z: [image for pages in part for image in pages.read_grey()] for z, part in parts.items()}
    return np.concatenate([images[z] for z in sorted(images)])


def itk_image(volume=VOLUME):
    image = sitk.GetImageFromArray(volume)
    image.SetSpacing(np.divide(SIZE_UM[::-1], 1000).tolist())
    image.SetDirection(TURN.ravel().tolist())
    image.SetOrigin(ORIGIN)
    return image


def write_dicom(folder, volume=VOLUME, series="1.2.3", first=0, **attributes):
    folder.mkdir(parents=True, exist_ok=True)
    for z, image in enumerate(volume):
        data = pydicom.Dataset()
        data.set_pixel_data((image + 1024).astype(np.uint16), "MONOCHROME2", 12)
        data.SOPClassUID, data.SeriesInstanceUID, data.Modality = pydicom.uid.CTImageStorage, series, "CT"
        data.RescaleSlope, data.RescaleIntercept, data.PixelSpacing = 1, -1024, [0.7, 0.4]
        data.ImagePositionPatient = (ORIGIN + 2.5 * z * TURN[:, 2]).round(4).tolist()
        data.ImageOrientationPatient, data.InstanceNumber = TURN.T[:2].ravel().tolist(), first + len(volume) - z
        data.update(attributes)
        data.save_as(folder / f"IM{series}-{first + z * 5 % len(volume)}", enforce_file_format=True)
    return folder


def assert_placed(path):
    placement = open_stack(path).header.placement
    assert placement.voxel_size_um == pytest.approx(SIZE_UM, rel=1e-5)
    assert (placement.affine @ [5, 3, 2, 1])[:3] == pytest.approx(
        itk_image().TransformIndexToPhysicalPoint((5, 3, 2)), abs=1e-3
    )


def test_public_files_give_their_listed_values(shared):
    with (shared / "formats/INDEX.tsv").open() as index:
        rows = list(csv.reader(index, delimiter="\t"))[1:]
    assert len(rows) > 45
    for name, _, _, shape, _, low, high, total, _, _ in rows:
        path, sides = shared / "formats" / name, [int(side) for side in shape.split("x")]
        header = open_stack(path, Selection(channel=1, time=1)).header
        picks = [
            {"channel": c + 1, "time": t + 1}
            for c in range(header.channels * header.samples)
            for t in range(header.times)
        ]
        if len(picks) > 1:
            with pytest.raises(MummysegError, match=r"Pick one with `(channel|time)` \(1 to \d+\)"):
                open_stack(path)
        values = np.array([read(path, **pick) for pick in picks])
        assert values.size == np.prod(sides) and set(values.shape[-3:]) <= {1, *sides}, name
        found = values.min(), values.max(), values.sum(dtype=float)
        assert found == pytest.approx([float(low), float(high), float(total)], rel=1e-7), name


def test_a_public_dicom_series_equals_itk(shared):
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder := shared / "formats/dicom/ct_series")))
    image = reader.Execute()
    assert np.array_equal(read(folder), sitk.GetArrayFromImage(image))
    affine = open_stack(folder).header.placement.affine
    assert (affine @ [9, 5, 19, 1])[:3] == pytest.approx(image.TransformIndexToPhysicalPoint((9, 5, 19)))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("name", ["a.nii", "b 1.5.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
def test_files_from_itk_keep_values_and_place_and_cut_ones_are_refused(tmp_path, name, compressed):
    sitk.WriteImage(itk_image(), tmp_path / name, compressed)
    path = (tmp_path / name).rename(tmp_path / name.upper())
    assert np.array_equal(read(path), VOLUME) and np.array_equal(read(tmp_path), VOLUME)
    assert_placed(path)
    cut(max(tmp_path.iterdir(), key=lambda file: file.stat().st_size), 0.93)
    with pytest.raises(MummysegError, match="is damaged"):
        read(path)


def test_dicom_goes_by_position_from_any_depth_among_stray_files(tmp_path):
    write_dicom(folder := tmp_path / "PATIENT/STUDY")
    (folder / "VERSION").write_text("stray")
    Image.new("L", (4, 4)).save(folder / "screenshot1.png")
    assert np.array_equal(read(folder), VOLUME) and read(folder).dtype == np.int16
    Image.new("L", (4, 4)).save(tmp_path / "logo.png")
    assert np.array_equal(read(tmp_path), VOLUME)
    assert_placed(folder)


def test_dicom_faults_are_named(tmp_path):
    write_dicom(two := write_dicom(tmp_path / "two", SeriesDescription="bone"), VOLUME[:3], "1.2.4")
    with pytest.raises(MummysegError, match=r"2 series.*`series`.*1: CT bone; 2: CT"):
        read(two)
    assert np.array_equal(read(two, series="2"), VOLUME[:3]) and len(read(two, series="ct BONE")) == 7
    write_dicom(timed := write_dicom(tmp_path / "timed"), VOLUME // 2, first=7)
    with pytest.raises(MummysegError, match=r"2 time points.*`time`"):
        read(timed)
    assert np.array_equal(read(timed, time=2), VOLUME // 2)
    shutil.copy((folder := write_dicom(tmp_path / "one")) / "IM1.2.3-3", tmp_path / "one/copy")
    with pytest.raises(MummysegError, match="same position"):
        read(folder)
    (folder / "copy").unlink()
    for share in (0.8, 0.5, 0):
        cut(folder / "IM1.2.3-3", share)
        with pytest.raises(MummysegError, match=r"IM1\.2\.3-3 is damaged"):
            read(folder)
    (folder / "IM1.2.3-3").unlink()
    with pytest.raises(MummysegError, match=r"5 mm apart, and other slices 2\.5"):
        read(folder)


def test_png_slices_and_two_series_of_images(tmp_path):
    for z, image in enumerate(GREY):
        Image.fromarray(image).save(tmp_path / f"a{z + 8}.PNG", "PNG")
    assert np.array_equal(read(tmp_path), GREY) and open_stack(tmp_path).numbering.first == 8
    write_slices(tmp_path, GREY[:3] // 2, "b_{}.tif")
    with pytest.raises(MummysegError, match=r"`series`.*1: a\*\.PNG; 2: b_\*\.tif"):
        read(tmp_path)
    assert np.array_equal(read(tmp_path, series="b_*.tif"), GREY[:3] // 2)
    write_slices(tmp_path, GREY // 2, "b_{}.tif")
    assert np.array_equal(read(tmp_path), GREY // 2), "as many PNG files are previews"


def test_colours_channels_and_times_are_picked(tmp_path):
    many = np.stack([[GREY + 3 * time + channel for channel in range(3)] for time in range(2)])
    (tmp_path / "1.png").write_bytes(imagecodecs.png_encode(np.moveaxis(many[0, :, 0], 0, -1).copy()))
    assert np.array_equal(read(tmp_path / "1.png", channel=3), GREY[:1] + 2)
    tifffile.imwrite(tmp_path / "a.tif", many.swapaxes(1, 2), imagej=True)
    tifffile.imwrite(tmp_path / "a.ome.tif", many, metadata={"axes": "TCZYX"}, photometric="minisblack")
    nibabel.save(nibabel.Nifti1Image(many.transpose(4, 3, 2, 0, 1), None), tmp_path / "a.nii.gz")
    nrrd.write(str(tmp_path / "a.nrrd"), many.transpose(1, 4, 3, 2, 0), {"kinds": ["vector", *["domain"] * 3, "time"]})
    zarr.create_array(tmp_path / "a.zarr", data=many, chunks=(1, 1, 4, 5, 5))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = np.moveaxis(many, 1, -1)
    for path in tmp_path.glob("a.*"):
        with pytest.raises(MummysegError, match=r"`channel` \(1 to 3\) and `time` \(1 to 2\)"):
            read(path)
        assert np.array_equal(read(path, channel=2, time=2), GREY + 4), path
        with pytest.raises(MummysegError, match=r"`time` \(1 to 2\)"):
            read(path, channel=1, time=3)


def test_voxel_sizes_of_tiff_hdf5_and_vgi(tmp_path):
    resolution = {"resolution": (1 / 0.4, 1 / 0.7)}
    tifffile.imwrite(
        tmp_path / "a.tif", VOLUME, imagej=True, metadata={"axes": "ZYX", "spacing": 2.5, "unit": "mm"}, **resolution
    )
    sides = {f"PhysicalSize{axis}": side for axis, side in zip("ZYX", SIZE_UM, strict=True)}
    tifffile.imwrite(tmp_path / "a.ome.tif", VOLUME, metadata={"axes": "ZYX", **sides})
    with h5py.File(tmp_path / "a.hdf", "w") as file:
        file.create_dataset("entry/data", data=VOLUME, compression="gzip").attrs["element_size_um"] = SIZE_UM
        file["entry/angles"] = np.arange(5)
    (tmp_path / "VOXELS.vol").write_bytes(b"head" + VOLUME.tobytes())
    text = "{volume1}\n[file1]\nSize = 17 12 7\nName = C:\\scans\\voxels.vol\nDatatype = signed integer\nSkipHeader=4\n"
    text += "BitsPerElement = 16\n{volumeprimitive1}\n[Geometry]\nresolution = 400 700 2500\nunit = µm\n"
    (tmp_path / "a.vgi").write_text(text, encoding="cp1252", newline="\r\n")
    for path in tmp_path.glob("a.*"):
        assert np.array_equal(read(path), VOLUME), path
        assert open_stack(path).header.placement.voxel_size_um == pytest.approx(SIZE_UM), path
    assert not open_stack(write_stack(tmp_path / "dpi.tif", VOLUME, resolution=(72, 72))).header.placement.voxel_size_um
    with h5py.File(tmp_path / "a.hdf", "a") as file:
        file["entry/flat"] = VOLUME[:2]
    with pytest.raises(MummysegError, match=r"`series`.*1: entry/data; 2: entry/flat"):
        read(tmp_path / "a.hdf")
    assert len(read(tmp_path / "a.hdf", series="/entry/flat")) == 2


def test_absurd_sizes_are_refused_from_the_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((9000, 9000, 9000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 9000 9000 9000\nencoding: gzip\n\nxx")
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_UCHAR\nElementDataFile = LOCAL\nxx"
    )
    zarr.create_array(tmp_path / "a.zarr", shape=(10**6,) * 3, dtype="u1", chunks=(64,) * 3)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (9000,) * 3, "u1", chunks=True)
    for path in tmp_path.iterdir():
        with pytest.raises(MummysegError, match=f"{path.name} (is damaged|declares)"):
            open_stack(path)


def test_nan_can_be_replaced_by_a_given_value(tmp_path):
    path = write_stack(tmp_path / "a.tif", np.where(VOLUME > 2000, np.nan, VOLUME).astype("f4"))
    assert np.array_equal(read(path, nan=-1000), np.where(VOLUME > 2000, -1000, VOLUME))


def test_ingest_takes_the_files_voxel_size_unless_one_was_given_and_sees_changed_data(runner, tmp_path):
    deep, project = np.tile(VOLUME, (10, 1, 1)), Project(tmp_path / "p")
    sitk.WriteImage(itk_image(deep), path := tmp_path / "a.nhdr", True)
    assert ingest(project, runner, open_stack(path)).computed == 3 and np.array_equal(stored(project.volume), deep)
    assert project.info().voxel_size_um == pytest.approx(SIZE_UM)
    assert ingest(project, runner, open_stack(path), (9, 9, 9)).computed == 0
    sitk.WriteImage(itk_image(deep + 1), tmp_path / "b.nhdr", True)
    (tmp_path / "b.raw.gz").replace(tmp_path / "a.raw.gz")
    ingest(project, runner, open_stack(path))
    assert project.info().voxel_size_um == (9, 9, 9) and np.array_equal(stored(project.volume), deep + 1)


def test_hdf5_links_to_other_files_are_followed(tmp_path):
    with h5py.File(tmp_path / "frames.h5", "w") as frames, h5py.File(tmp_path / "a.nxs", "w") as file:
        frames["data"], file["entry/dark"], file["entry/data"] = (
            VOLUME,
            VOLUME[:2],
            h5py.ExternalLink("frames.h5", "data"),
        )
    assert np.array_equal(read(tmp_path / "a.nxs", series="entry/data"), VOLUME)
    (tmp_path / "frames.h5").unlink()
    with pytest.raises(MummysegError, match=r"frames\.h5, which is missing"):
        read(tmp_path / "a.nxs")
