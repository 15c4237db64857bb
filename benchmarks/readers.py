"""Time each reader against the bare read of its library, at two sizes ten times apart, and give its memory.

A reader's time includes finding and checking the scan. Times are the least CPU time of several runs, on cached files.
"""

import gc
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import h5py
import hdf5plugin
import imagecodecs
import mrcfile
import numpy as np
import obstore
import olefile
import psutil
import pydicom
import zarr
from harness import arguments, header, measure, row
from PIL import Image
from scan_files import write_amira, write_ct, write_txm
from zlib_ng import zlib_ng

from mummyseg.core.addresses import Source, source_of
from mummyseg.execution.base import WORKER_ENVIRONMENT
from mummyseg.io.header import BareLayout, Selection
from mummyseg.io.opening import open_stack

SLAB, SECONDS, MIB = 20, 0.5, 2**20


class Format(NamedTuple):
    library: str
    write: Callable[[Path, np.ndarray], Path]
    """Into a folder. It returns what a user would give."""
    bare: Callable[[Path, tuple], Iterable[np.ndarray]]
    """From that path and the shape, the slices or slabs."""
    side: int = 1024
    is_raw: bool = False
    """The user gives its shape and type."""


def phantom(depth: int, side: int) -> np.ndarray:
    """Noisy rings in 12 bits."""
    radius = np.hypot(*np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])
    noise = np.random.default_rng(0).normal(0, 20, (4, side, side))
    images = (1500 + 1000 * np.cos(20 * radius) * (radius < 0.9) + noise).astype(np.uint16)
    return images[np.arange(depth) % len(images)]


def described(suffix: str, text: str, folder: Path, volume: np.ndarray) -> Path:
    volume.tofile(folder / "scan.vol")
    (path := folder / f"scan{suffix}").write_text(text.format(*volume.shape))
    return path


def plain(path: Path, shape: tuple, name: str = "scan.vol") -> Iterable[np.ndarray]:
    with path.with_name(name).open("rb") as file:
        file.seek(-2 * int(np.prod(shape)) - 2 * name.endswith(".am"), 2)
        for _ in range(shape[0]):
            yield np.fromfile(file, np.uint16, shape[1] * shape[2])


def in_slices(suffix: str, write: Callable, folder: Path, volume: np.ndarray) -> Path:
    for z, image in enumerate(volume):
        write(folder / f"{z:04}{suffix}", image, z)
    return folder


def each_file(read: Callable[[Path], np.ndarray]) -> Callable:
    return lambda folder, _: map(read, sorted(folder.iterdir()))


def to_npy(folder: Path, volume: np.ndarray) -> Path:
    np.save(folder / "scan.npy", volume)
    return folder / "scan.npy"


def to_served(folder: Path, volume: np.ndarray) -> str:
    """This process serves it on loopback until it ends, so the reader's time leaves the server out."""
    zarr.create_array(folder / "scan.zarr", data=volume, chunks=(SLAB, 128, 128))
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/scan.zarr"


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def from_served(address: str, shape: tuple) -> Iterable[np.ndarray]:
    store = obstore.store.HTTPStore.from_url(address, client_options={"allow_http": True})
    array = zarr.open_array(zarr.storage.ObjectStore(store, read_only=True), mode="r")
    return (array[start : start + SLAB] for start in range(0, shape[0], SLAB))


def to_mrc(folder: Path, volume: np.ndarray) -> Path:
    with mrcfile.new_mmap(folder / "scan.mrc", volume.shape, 6) as file:
        file.data[:] = volume
    return folder / "scan.mrc"


def from_mrc(path: Path, _: tuple) -> Iterable[np.ndarray]:
    with mrcfile.mmap(path) as file:
        yield from map(np.array, file.data)


def to_amira(folder: Path, volume: np.ndarray, **options: str) -> Path:
    if options.get("packing") == "HxByteRLE":
        volume = (np.broadcast_to(volume[:4].mean(axis=0), volume.shape) // 900).astype(np.uint8)
    return write_amira(folder / "scan.am", {"Data": volume}, **options)


def amira_data(path: Path) -> bytes:
    return path.read_bytes().partition(b"\n@1\n")[2]


def from_zip(path: Path, _: tuple) -> Iterable[np.ndarray]:
    stream = zlib_ng.decompressobj()
    with path.open("rb") as file:
        file.seek(file.read(1024).index(b"\n@1\n") + 4)
        while packed := file.read(MIB):
            yield np.frombuffer(stream.decompress(packed), np.uint8)


def from_runs(path: Path, shape: tuple) -> Iterable[np.ndarray]:
    from mummyseg.kernels.run_lengths import LONGEST_RUN, unpack_runs

    out = np.empty(np.prod(shape) + LONGEST_RUN, np.uint8)
    unpack_runs(np.frombuffer(amira_data(path), np.uint8), out, 0, len(out) - LONGEST_RUN)
    yield out


def to_edf(path: Path, image: np.ndarray, _: int) -> None:
    from fabio.edfimage import EdfImage

    EdfImage(image).write(str(path))


def from_edf(path: Path) -> np.ndarray:
    from fabio.edfimage import EdfImage

    return EdfImage().read(str(path)).data


def from_txm(path: Path, shape: tuple) -> Iterable[np.ndarray]:
    with olefile.OleFileIO(str(path)) as ole:
        for z in range(shape[0]):
            yield np.frombuffer(ole.openstream(f"ImageData{z // 100 + 1}/Image{z + 1}").read(), np.uint16)


def to_hdf5(name: str, dtype: str, options: dict, folder: Path, volume: np.ndarray) -> Path:
    with h5py.File(folder / "scan.h5", "w") as file:
        file.create_dataset(name, data=volume.view(dtype), **options)
    return folder / "scan.h5"


def from_hdf5(name: str, path: Path, shape: tuple) -> Iterable[np.ndarray]:
    with h5py.File(path) as file:
        for start in range(0, shape[0], SLAB):
            yield file[name][start : start + SLAB]


def hdf5(name: str, dtype: str, **options: object) -> Format:
    return Format("h5py", partial(to_hdf5, name, dtype, options), partial(from_hdf5, name), 512)


def dicom(form: str, decode: Callable | None = None, side: int = 512) -> Format:
    def read(path: Path) -> np.ndarray:
        data = pydicom.dcmread(path)
        return decode(pydicom.encaps.get_frame(data.PixelData, 0)) if decode else data.pixel_array

    write = partial(in_slices, ".dcm", lambda path, image, z: write_ct(path, image[None], form, z))
    return Format("pydicom, imagecodecs" if decode else "pydicom", write, each_file(read), side)


VGI = "[file1]\nSize = {2} {1} {0}\nName = scan.vol\nDatatype = unsigned integer\nBitsPerElement = 16"
PCR = "[VolumeData]\nVolume_SizeZ={}\nVolume_SizeY={}\nVolume_SizeX={}\nFormat=5"
FORMATS = {
    "MRC": Format("mrcfile", to_mrc, from_mrc),
    "Amira": Format("NumPy", to_amira, partial(plain, name="scan.am")),
    "Amira, HxZip": Format("zlib-ng", partial(to_amira, packing="HxZip"), from_zip, 512),
    "Amira, HxByteRLE": Format("its own kernel", partial(to_amira, packing="HxByteRLE"), from_runs, 512),
    "Amira, ASCII": Format(
        "NumPy", partial(to_amira, form="ASCII"), lambda path, _: [np.fromstring(amira_data(path), "u2", sep=" ")], 128
    ),
    "EDF slices": Format("FabIO", partial(in_slices, ".edf", to_edf), each_file(from_edf)),
    "Zeiss TXM": Format("olefile", lambda folder, volume: write_txm(folder / "scan.txm", volume, 1), from_txm),
    ".vgi": Format("NumPy", partial(described, ".vgi", VGI), plain),
    ".pcr": Format("NumPy", partial(described, ".pcr", PCR), plain),
    ".xtekct": Format("NumPy", partial(described, ".xtekct", "[XTekCT]\nVoxelsZ={}\nVoxelsY={}\nVoxelsX={}"), plain),
    ".vol.info": Format(
        "NumPy", partial(described, ".vol.info", "NUM_Z={}\nNUM_Y={}\nNUM_X={}\nDATA_TYPE=uint16"), plain
    ),
    "Raw data": Format("NumPy", lambda *given: described(".txt", "", *given).with_suffix(".vol"), plain, is_raw=True),
    "NumPy": Format("NumPy", to_npy, lambda path, _: map(np.array, np.load(path, "r"))),
    "OME-Zarr over HTTP": Format("Zarr, obstore", to_served, from_served, 512),
    "BMP slices": Format(
        "Pillow",
        partial(in_slices, ".bmp", lambda path, image, _: Image.fromarray((image >> 4).astype(np.uint8)).save(path)),
        each_file(lambda path: np.asarray(Image.open(path))),
    ),
    "NeXus, Bitshuffle": hdf5("entry/data/data", "u2", chunks=(1, 512, 512), **hdf5plugin.Bitshuffle()),
    "BigDataViewer": hdf5("t00000/s00/0/cells", "i2", chunks=(10, 64, 64), compression=1),
    "DICOM": dicom("uncompressed"),
    "DICOM, RLE": dicom("RLE", side=256),
    "DICOM, deflated": dicom("deflated"),
    "DICOM, JPEG 12-bit": dicom("JPEG 12-bit", imagecodecs.jpeg8_decode),
    "DICOM, JPEG lossless": dicom("JPEG lossless", imagecodecs.jpeg8_decode),
    "DICOM, JPEG-LS": dicom("JPEG-LS", imagecodecs.jpegls_decode),
    "DICOM, JPEG 2000": dicom("JPEG 2000", partial(imagecodecs.jpeg2k_decode, numthreads=1), 128),
    "DICOM, HTJ2K": dicom("HTJ2K", partial(imagecodecs.jpeg2k_decode, numthreads=1)),
}


def in_slabs(path: Source, pick: Selection) -> Iterable[np.ndarray]:
    """As a worker of `ingest` reads them."""
    stack = open_stack(path, pick)
    for start in range(0, stack.shape[0], SLAB):
        for pages in stack.part(start, start + SLAB):
            yield from pages.read_grey()


def cpu_seconds(read: Callable[[], Iterable[np.ndarray]]) -> float:
    started = time.process_time()
    for _ in read():
        pass
    return time.process_time() - started


def compare(name: str, path: Source, depth: int) -> dict:
    """Each format has a process of its own. The first read loads the libraries, and is not timed."""
    process, shape = psutil.Process(), (depth, *[FORMATS[name].side] * 2)
    pick = Selection(bare=BareLayout(shape, "uint16", None, None) if FORMATS[name].is_raw else None)
    peak = max(process.memory_info().rss for _ in in_slabs(path, pick))
    gc.freeze()
    runs: list[tuple[float, float]] = []
    while len(runs) < 2 or np.sum(runs) < SECONDS:
        runs.append((cpu_seconds(partial(in_slabs, path, pick)), cpu_seconds(partial(FORMATS[name].bare, path, shape))))
    own, bare = np.min(runs, axis=0)
    return {"own": own, "bare": bare, "peak": peak / MIB}


def main() -> None:
    given = arguments(__doc__, needs_data=False, formats=tuple(FORMATS), depth=20)
    os.environ.update({name: str(value) for name, value in WORKER_ENVIRONMENT.items()})
    header("Format", "Bare read by", "Slices", "Bare (ms)", "mummyseg (ms)", "Ratio", "Peak memory (MiB)")
    for name in given.formats:
        kind, depths = FORMATS[name], (given.depth, 10 * given.depth)
        with tempfile.TemporaryDirectory(dir=given.scratch) as folder:
            scans = {
                depth: kind.write(Path(tempfile.mkdtemp(dir=folder)), phantom(depth, kind.side)) for depth in depths
            }
            results = measure(__file__, "compare", name, json.dumps(scans, default=str)).result
        columns = [
            (f"{1e3 * at['bare']:.1f}", f"{1e3 * at['own']:.1f}", f"{at['own'] / at['bare']:.2f}", f"{at['peak']:.0f}")
            for at in results
        ]
        row(
            name, kind.library, f"{depths[0]}, {depths[1]} of {kind.side}²", *map(", ".join, zip(*columns, strict=True))
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["compare"]:
        name, scans = sys.argv[2], json.loads(sys.argv[3])
        print(json.dumps([compare(name, source_of(path), int(depth)) for depth, path in scans.items()]))
    else:
        main()
