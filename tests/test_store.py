import errno
import math
import shutil
from functools import partial

import numpy as np
import pytest
import zarr
from ome_zarr_models.v05.image import Image
from ome_zarr_models.v05.image_label import ImageLabel
from scipy import ndimage
from support import IDS, ingested, stored, write_stack

from mummyseg import MummysegError
from mummyseg.core.geometry import Box
from mummyseg.execution.ledger import Failed, Ledger
from mummyseg.imaging.pyramid import TAPS, halve_labels
from mummyseg.io.store import Layout, create_levels, open_level, unused_id, write_shards


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "int32", "float32", "float64"])
def test_values_are_kept_and_the_pyramid_equals_scipy(runner, tmp_path, dtype):
    rng = np.random.default_rng(0)
    limits = (-1e3, 1e3) if "float" in dtype else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    volume = rng.uniform(*limits, (135, 7, 19)).astype(dtype)
    project = ingested(runner, write_stack(tmp_path / "scan.tif", volume), tmp_path / "project")
    assert stored(project.volume).dtype == dtype and np.array_equal(stored(project.volume), volume)
    for level in range(1, 5):
        blurred = np.pad(stored(project.volume, level - 1).astype(float), 6, "symmetric")
        for axis in range(3):
            blurred = ndimage.correlate1d(blurred, TAPS, axis, origin=-1)
        expected = blurred[6:-6:2, 6:-6:2, 6:-6:2]
        tolerance = 1e-6 * limits[1] + (0 if "float" in dtype else 0.5)
        np.testing.assert_allclose(stored(project.volume, level), expected, atol=tolerance)


def test_the_store_validates(finished):
    image = Image.from_zarr(zarr.open_group(finished.volume, mode="r"))
    assert image.labels.attributes.ome.labels == ["segmentation"]
    labels = ImageLabel.from_zarr(zarr.open_group(finished.segmentation, mode="r")).attributes.ome
    assert [colour.label_value for colour in labels.image_label.colors] == list(IDS)
    assert labels.multiscales[0].datasets == image.attributes.ome.multiscales[0].datasets
    Image.from_zarr(zarr.open_group(finished.uncertainty, mode="r"))
    assert zarr.open_array(finished.volume / "0", mode="r").shards


def test_the_fill_value_is_no_label_and_never_shows(finished, tmp_path):
    assert zarr.open_array(finished.segmentation / "0", mode="r").fill_value not in (0, *IDS)
    assert (unused_id({0, 254, 255}, "uint8"), unused_id({254}, "uint16")) == (253, 65534)
    labels = np.zeros((70, 70, 130), np.uint8)
    labels[:32, :64, :64] = 254
    for written, declared in ((0, 254), (254, 253)):  # A run takes over the shards of an earlier one.
        create_levels(tmp_path, labels.shape, "uint8", Layout.of((64, 128, 128)), written)
        write_shards(tmp_path, 0, Box.of(labels.shape), labels)
        create_levels(tmp_path, labels.shape, "uint8", Layout.of((64, 128, 128)), declared)
        assert np.array_equal(stored(tmp_path), labels)


def test_zarrs_reads_but_never_gets_an_array_that_is_opened_meanwhile(finished, monkeypatch):
    def open_noting(*arguments, **options):
        settings.append(zarr.config.get("codec_pipeline.path"))
        return open_array(*arguments, **options)

    open_array, settings = zarr.open_array, []
    monkeypatch.setattr(zarr, "open_array", open_noting)
    pipeline = open_level(finished.volume, 0)._array.async_array.codec_pipeline
    assert type(pipeline).__module__.startswith("zarrs") and settings == [zarr.config.get("codec_pipeline.path")]


def test_an_image_stays_readable_when_it_cannot_be_declared_anew(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    declare = partial(create_levels, tmp_path, (4, 4, 4), "uint8", Layout.of((4, 4, 4)))
    declare()
    write_shards(tmp_path, 0, Box.of((4, 4, 4)), np.ones((4, 4, 4), np.uint8))
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        declare()
    assert stored(tmp_path).all() and not list(tmp_path.rglob("*.partial"))


@pytest.fixture(params=[0, math.inf], ids=["by zarrs", "by our reader"])
def either_reader(request, monkeypatch):
    monkeypatch.setattr("mummyseg.io.store._MOST_VOXELS_ON_ONE_THREAD", request.param)


@pytest.mark.usefixtures("either_reader")
@pytest.mark.parametrize("dtype", ["uint8", "int16", ">u2", "float32"])
def test_zarr_and_zarrs_read_our_shards_with_ragged_edges(tmp_path, dtype):
    values = np.random.default_rng(0).integers(0, 99, (70, 130, 67)).astype(dtype)
    create_levels(tmp_path, values.shape, values.dtype.name, Layout.of((64, 128, 128)), 7)
    assert len(write_shards(tmp_path, 0, Box.of(values.shape), values)) == 4
    assert np.array_equal(zarr.open_array(tmp_path / "0", mode="r")[:], values)
    assert np.array_equal(open_level(tmp_path, 0)[30:, 60:, 60:], values[30:, 60:, 60:])
    zarr.open_array(tmp_path / "0", mode="r+")[69, 129, 66] = values[69, 129, 66] = 100  # As a viewer paints.
    assert np.array_equal(open_level(tmp_path, 0)[:], values)


def test_a_blob_has_one_physical_centre_at_every_level(runner, tmp_path):
    centre, size = np.array([75.3, 80.9, 70.1]), np.array([30.0, 10.0, 20.0])
    blob = np.exp(-((np.moveaxis(np.indices((157, 163, 149)), 0, -1) - centre) ** 2).sum(axis=-1) / 50)
    project = ingested(runner, write_stack(tmp_path / "blob.tif", blob.astype("f4")), tmp_path / "p", tuple(size))
    (multiscale,) = zarr.open_group(project.volume, mode="r").attrs["ome"]["multiscales"]
    for dataset in multiscale["datasets"]:
        scale, shift = dataset["coordinateTransformations"]
        found = ndimage.center_of_mass(stored(project.volume, dataset["path"]))
        assert np.multiply(found, scale["scale"]) + shift["translation"] == pytest.approx(centre * size, abs=0.5)


def test_label_levels_hold_the_commonest_label_of_each_cell(finished):
    labels = np.random.default_rng(0).choice(IDS, (6, 8, 10))
    cells = labels.reshape(3, 2, 4, 2, 5, 2).transpose(0, 2, 4, 1, 3, 5).reshape(-1, 8).tolist()
    assert halve_labels(labels).ravel().tolist() == [max(cell, key=cell.count) for cell in cells]
    for level in range(1, 5):
        finer = stored(finished.segmentation, level - 1)
        even = np.pad(finer, [(0, side % 2) for side in finer.shape], "edge")
        assert np.array_equal(stored(finished.segmentation, level), halve_labels(even))


@pytest.mark.parametrize("shape", [(44_000, 5000, 5000), (11_000, 10_000, 10_000), (275_000, 2000, 2000)])
def test_huge_scans_need_bounded_slabs(shape):
    shard = Layout.for_slices(shape, "uint16").shard
    assert 2 * shard[0] * shape[1] * shape[2] <= 2**29
    assert 2**25 <= 2 * math.prod(shard) <= 2**28


def test_other_work_is_never_overwritten(runner, specimen, files, project, tmp_path):
    with pytest.raises(MummysegError, match="holds another scan"):
        ingested(runner, write_stack(tmp_path / "other.tif", specimen.scan[:, ::-1]), project.root)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/report.html").write_text("mine")
    with pytest.raises(MummysegError, match=r"report\.html would be overwritten"):
        ingested(runner, files.scan, tmp_path / "mine")
    ingested(runner, shutil.copytree(files.scan, tmp_path / "moved"), project.root)
    assert project.info().voxel_size_um == (20, 20, 20)
    assert np.array_equal(stored(project.volume), specimen.scan)


def test_a_failed_ingest_does_not_open_the_project_to_another_scan(runner, specimen, project, tmp_path):
    Ledger(project.records, "ingest").add(Failed(block="0:32,0:45,0:53", error="a bad slice"))
    with pytest.raises(MummysegError, match="holds another scan"):
        ingested(runner, write_stack(tmp_path / "other.tif", specimen.scan[:, ::-1]), project.root)


@pytest.mark.usefixtures("either_reader")
@pytest.mark.parametrize("spoil", ["flip a bit", "cut", "delete"])
def test_a_damaged_shard_is_never_read_as_values(project, spoil):
    shard = project.volume / "0/c/1/0/0"
    content = bytearray(shard.read_bytes())
    content[5000] ^= 1
    shard.write_bytes(content[:-9] if spoil == "cut" else content)
    if spoil == "delete":
        shard.unlink()
    assert open_level(project.volume, 0)[31].any()
    with pytest.raises(MummysegError, match=r"within 60:61.* is damaged"):
        open_level(project.volume, 0)[60, :9, :9]
