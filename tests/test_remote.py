"""OME-Zarr on real servers, which may refuse, fail or hang up."""

import json
from collections import Counter

import numpy as np
import obstore
import pytest
import zarr
from servers import S3_KEYS, lossy_relay, s3_server, web_server, write_certificate
from support import ingested, stored, write_stack

import mummyseg
from mummyseg import MummysegError
from mummyseg.io import header, ome, remote
from mummyseg.project.folder import Project
from mummyseg.stages.ingest import ScanOptions, ingest

SCAN = np.random.default_rng(0).integers(1, 60_000, (100, 70, 90)).astype(np.uint16)
SIZE = (30.0, 20.0, 10.0)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """With OME-Zarr 0.4 in deep chunks, of which a blank one is not stored."""
    folder, levels = tmp_path_factory.mktemp("site"), [(0, (0, 0, 0)), (1, (0, 0, 0))]
    image = zarr.create_group(folder / "a.zarr", zarr_format=2)
    image.attrs["multiscales"] = [{"version": "0.4", **ome.multiscale("a", levels, SIZE)}]
    SCAN[64:, 64:, 64:] = 0
    for name, values in (("0", SCAN), ("1", SCAN[::2, ::2, ::2])):
        image.create_array(name, data=values, chunks=(64, 32, 32), chunk_key_encoding={"name": "v2", "separator": "/"})
    assert not (folder / "a.zarr/0/1/2/2").exists()
    return folder


def read(address, **options):
    stack = ScanOptions(**options).opened(address)
    return np.array([each for run in stack.runs for each in run.read()]), stack.header.placement.voxel_size_um


def chunks_of(server):
    return Counter(path for path in server.asked if path.count("/") == 5)


def test_https_by_the_command_fetches_each_chunk_of_a_region_once(site, tmp_path, monkeypatch):
    with web_server(site, certificate := write_certificate(tmp_path / "loopback.pem")) as server:
        with pytest.raises(MummysegError, match="certificate"):
            read(f"{server.address}/a.zarr")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        mummyseg.ingest(f"{server.address}/a.zarr/", tmp_path / "project", region=":,32:64,5:40", workers=1)
        project = Project(tmp_path / "project")
        assert np.array_equal(stored(project.volume), SCAN[:, 32:64, 5:40])
        assert chunks_of(server) == {f"/a.zarr/0/{z}/1/{x}": 1 for z in (0, 1) for x in (0, 1)}
        assert json.loads(project.info_file.read_text())["source"] == f"{server.address}/a.zarr"
        moved = project.root.rename(tmp_path / "moved")
        assert mummyseg.ingest(f"{server.address}/a.zarr", moved).ingest.computed == 0


def test_a_layer_of_chunks_beyond_memory_is_still_fetched_once(site, monkeypatch):
    monkeypatch.setattr(header, "READ_AT_ONCE", 2**16)
    with web_server(site) as server:
        values, size = read(f"{server.address}/a.zarr")
        assert np.array_equal(values, SCAN) and size == SIZE and set(chunks_of(server).values()) == {1}
        values, size = read(f"{server.address}/a.zarr/1")
        assert np.array_equal(values, SCAN[::2, ::2, ::2]) and size == (60, 40, 20)


@pytest.mark.parametrize("status", [403, 500])
def test_a_chunk_that_the_server_withholds_is_an_error_and_the_rest_is_kept(
    site, runner, tmp_path, monkeypatch, status
):
    monkeypatch.setattr(remote, "_PAUSES", ())
    with web_server(site) as server:
        stack, project = ScanOptions().opened(f"{server.address}/a.zarr"), Project(tmp_path)
        server.status_of = lambda path: status * path.endswith("0/1/0/0")
        with pytest.raises(MummysegError, match=r"a\.zarr/0/1/0/0") as refusal:
            ingest(project, runner, stack) if status == 403 else list(stack.slices())
        assert "damaged" not in str(refusal.value)
        server.status_of = lambda path: 403 * path.endswith("zarr.json")
        assert ingest(project, runner, stack).computed == (1 if status == 403 else 2)
        assert np.array_equal(stored(project.volume), SCAN)


def test_a_scan_without_chunks_or_a_level_without_its_pyramid_is_an_error(site, runner, tmp_path):
    with web_server(site) as server:
        stack = ScanOptions().opened(f"{server.address}/a.zarr/.zattrs")
        server.status_of = lambda path: 404 * (path.count("/") == 5)
        with pytest.raises(MummysegError, match="are blank"):
            ingest(Project(tmp_path), runner, stack)
        server.status_of = lambda path: 400 * path.endswith("a.zarr/.zattrs")
        assert ingest(Project(tmp_path), runner, stack).computed == 2
        with pytest.raises(MummysegError, match="answers 400"):
            read(f"{server.address}/a.zarr/1")


def test_addresses_that_lead_nowhere_or_hold_secrets(site, tmp_path):
    with web_server(site) as server, pytest.raises(MummysegError, match=r"b\.zarr is no OME-Zarr image"):
        read(f"{server.address}/b.zarr")
    with pytest.raises(MummysegError, match=r"Cannot fetch .*refused"):
        read(f"{server.address}/a.zarr")
    for address in ("https://me:hush@127.0.0.1/a.zarr", "https://127.0.0.1/a.zarr?token=hush"):
        with pytest.raises(MummysegError, match="password or a query") as refusal:
            mummyseg.ingest(address, tmp_path / "project")
        assert "hush" not in str(refusal.value)
    with pytest.raises(MummysegError, match="Cannot use the address"):
        read("ftp://127.0.0.1/a.zarr")
    assert not (tmp_path / "project").exists()


def test_shards_on_s3_with_lost_connections(runner, tmp_path, monkeypatch):
    image = ingested(runner, write_stack(tmp_path / "a.tif", SCAN), tmp_path / "first", SIZE).volume
    with s3_server(tmp_path / "s3") as port, lossy_relay(port) as relay:
        for name, value in (S3_KEYS | {"AWS_ENDPOINT_URL": relay.address}).items():
            monkeypatch.setenv(name, value)
        bucket = obstore.store.S3Store("scans", client_options={"allow_http": True})
        for file in filter(lambda each: each.is_file(), image.rglob("*")):
            bucket.put(f"a b.zarr/{file.relative_to(image)}", file)
        relay.losses = 4
        mummyseg.ingest("s3://scans/a b.zarr", tmp_path / "second", workers=1)
        assert relay.losses == 0 and np.array_equal(stored(Project(tmp_path / "second").volume), SCAN)
        assert Project(tmp_path / "second").info().voxel_size_um == SIZE
        relay.losses = 10**6
        monkeypatch.setattr(remote, "_PAUSES", ())
        with pytest.raises(MummysegError, match="Cannot fetch s3://scans"):
            read("s3://scans/a b.zarr")
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        with pytest.raises(MummysegError, match=r"may not be read.*AWS_ACCESS_KEY_ID"):
            read("s3://scans/a b.zarr")
