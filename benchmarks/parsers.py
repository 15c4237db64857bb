"""Each parser of mummyseg, with sound generated input and the calls by which a command reads it."""

import csv
import gzip
import json
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import h5py
import imagecodecs
import mrcfile
import nibabel
import numpy as np
import pydicom
import tifffile
import yaml
import zarr
from damage import zipped
from PIL import Image
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi
from scan_files import DICOM_ENCODERS, write_amira, write_ct, write_txm
from site_parsers import records, slurm_answers

import mummyseg
from mummyseg.core import units
from mummyseg.core.addresses import source_of
from mummyseg.core.classes import LabelClass, chosen_classes
from mummyseg.core.errors import MismatchError
from mummyseg.core.geometry import Box
from mummyseg.core.text_files import shipped
from mummyseg.execution.profile import load_profile
from mummyseg.io import ome, store
from mummyseg.io.answers import read_answers
from mummyseg.io.cut import Cut
from mummyseg.io.labels.reading import LabelFiles, anywhere
from mummyseg.io.labels.table import read_table
from mummyseg.io.markers import read_markers
from mummyseg.io.numbering import Numbering
from mummyseg.io.readers.bare import parse_layout
from mummyseg.io.scan_info import ScanInfo
from mummyseg.io.slab import Slab
from mummyseg.model.grey import slice_profile
from mummyseg.project.folder import Project
from mummyseg.project.named_request import NamedRequest
from mummyseg.project.object_marks import ObjectMarks
from mummyseg.project.published import open_view
from mummyseg.project.remembered import Remembered
from mummyseg.project.scan import StoredScan
from mummyseg.project.specimen_names import new_names
from mummyseg.project.strokes import Strokes
from mummyseg.project.user_labels import UserLabels
from mummyseg.settings.presets import load_settings
from mummyseg.stages.ingest import Ingest, worker_memory
from mummyseg.stages.tune import Tune

MEMORY = 2 * 2**30
"""What a worker has."""
RELEASED = Path(__file__).parents[1] / "tests/released"
GREY = np.random.default_rng(0).integers(1, 4000, (4, 16, 24)).astype(np.uint16)
BYTES, FLOATS = (GREY >> 4).astype(np.uint8), GREY.astype(np.float32) / 7
LABELS = np.zeros(GREY.shape, np.uint8)
LABELS[1:3, 2:9, 3:9], LABELS[1:3, 5:14, 12:20] = 1, 2
SCAN = ScanInfo(
    source="scan",
    shape=GREY.shape,
    dtype="uint16",
    voxel_size_um=(2000, 700, 400),
    size_is_given=False,
    orientation={"origin_mm": (1, 2, 3)},
    numbering=Numbering(),
)
CLASSES = [LabelClass(id=at, name=name, colour=(at, 0, 0)) for at, name in enumerate(("air", "linen", "bone"))]
_LARGE = 2**22
"""Of a scan with more voxels than this, only the first slice is read. A blank Zarr array may be any size."""


@dataclass(frozen=True)
class Parser:
    name: str
    read: Callable[[], object]
    """Any bytes that it gives are voxels, which a file that is cut short must not change."""
    files: list[Path]
    """One of them is damaged."""
    folder: Path
    """A refusal must name it, or a file in it."""
    is_typed: bool = False
    """The file holds what is typed on the command line, or what SLURM says."""


def every_parser(root: Path, data: Path | None = None) -> Iterator[Parser]:
    """`data` holds formats/, which has files by other programs."""

    def folder(name: str) -> Path:
        (made := root / name.replace(" ", "_")).mkdir()
        return made

    def parser(name: str, read: Callable, files: dict, given: str | None = None) -> Parser:
        """`files` has each one's text, its bytes or what writes it. The first is `given`, unless another is."""
        own = folder(name)
        for file, content in files.items():
            (path := own / file).parent.mkdir(parents=True, exist_ok=True)
            content(path) if callable(content) else path.write_bytes(_as_bytes(content))
        path = own / (next(iter(files)) if given is None else given)
        return Parser(name, partial(read, path), _files_in(own), own)

    for read, kind, listed in ((read_scan, "scan", _scans()), (read_labels, "labels", _labels())):
        yield from (parser(f"{kind}, {name}", read, *rest) for name, *rest in listed)
    bare = partial(read_scan, shape="4,16,24", dtype="uint16", byte_order="little")
    yield parser("scan, bare raw", bare, {"a.raw": GREY})
    yield from (parser(*each) for each in _typed_files())
    for name, read, text in _VALUES:
        (file := folder(f"value, {name}") / "typed").write_text(text, "utf-8")
        yield Parser(f"value, {name}", partial(_read_typed, read, file), [file], file.parent, is_typed=True)
    for name in ("1-forest", "1-second-pass", "2-unet", "4-understudy", "4-air", "5-oriented"):
        content = (RELEASED / f"models/format-{name}.mummyseg").read_bytes()
        yield parser(f"model, format {name}", _read_model, {"a.mummyseg": content})
    for name, archive, pattern, read in _RECORDS:
        shutil.unpack_archive(RELEASED / f"{archive}.zip", own := folder(f"project, {name}"))
        yield Parser(f"project, {name}", partial(read, Project(own)), sorted(own.glob(pattern)), own)
    marks = {"format": 1, "marks": [{"kind": "merge", "points": [[1, 2, 3], [2, 3, 4]], "name": "femur"}]}
    name = str(Project(root).showing("objects").object_marks.relative_to(root))
    yield parser("project, marks", lambda at: ObjectMarks(Project(at).showing("objects")).read(), {name: marks}, "")
    batch = {"format": 1, "specimens": {"a": {"scan": "/a.tif", "state": "done"}}, "tables": ["classes.csv"]}
    yield parser("project, batch", lambda at: str(mummyseg.status(at)), {"records/batch.json": batch}, "")
    yield from (parser(f"running job, {name}", *rest, "") for name, *rest in records(root))
    yield from (replace(parser(f"SLURM, {name}", *rest, ""), is_typed=True) for name, *rest in slurm_answers())
    for name, source in _samples(data) if data else ():
        copy = partial(shutil.copytree if source.is_dir() else shutil.copyfile, source)
        yield parser(f"sample, {name}", partial(read_scan, channel=1, time=1), {source.name: copy})


def read_scan(path: Path, **options: object) -> bytes | None:
    """As `ingest` does, up to the writing of shards."""
    command = Ingest.of(scan=path, project=path.parent / ".no-project", workers=1, **options)
    stack, info = command._stack, command.scan_info
    if worker_memory(stack) > MEMORY:  # The command refuses it on such workers.
        return None
    ScanInfo.model_validate_json(info.model_dump_json())
    stack.probe()
    if np.prod(stack.shape, dtype=float) > _LARGE:
        next(Slab.of(stack, 0, 1).slices())
        return None
    images = list(Slab.of(stack, 0, stack.shape[0]).slices())
    assert np.shape(images) == stack.shape
    slice_profile(images[0])
    return np.array(images).tobytes()


def read_labels(path: Path) -> None:
    """As `train` does, and as `import-labels` does."""
    files = LabelFiles.open(path, SCAN)
    [patch.ids() for patch in files.read("unlabelled").patches]
    list(files.finished(anywhere, None)[0])


def _read_model(path: Path) -> None:
    model = mummyseg.load_model(path)
    if not model.network:  # TensorFlow cannot be forked.
        with suppress(MismatchError):
            model.segment(GREY, grey="same")


def _read_typed(read: Callable[[str], object], file: Path) -> None:
    """A shell passes on any bytes but NUL."""
    read(file.read_bytes().replace(b"\0", b"").decode(errors="surrogateescape"))


def _files_in(folder: Path) -> list[Path]:
    """A description counts for as much as all the slices or chunks beside it."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    numbered = [file for file in files if file.stem[-1].isdigit()]
    return numbered + [file for file in files if file not in numbered] * max(len(numbered), 1)


def _as_bytes(content: object) -> bytes:
    text = json.dumps(content) if isinstance(content, dict) else content
    return text.encode() if isinstance(text, str) else bytes(text)


def _samples(data: Path) -> Iterator[tuple[str, Path]]:
    with (data / "formats/INDEX.tsv").open() as index:
        names = [row[0] for row in csv.reader(index, delimiter="\t")][1:]
    for name in names:
        path = data / "formats" / name
        is_small = sum(file.stat().st_size for file in (path, *path.rglob("*"))) < 2**18
        if is_small and path.suffix not in (".mhd", ".nhdr", ".vgi"):  # These need a file beside them.
            yield name.replace("/", " "), path


def _tiff(volume: np.ndarray, **options: object) -> Callable[[Path], object]:
    return partial(tifffile.imwrite, data=volume, **{"photometric": "minisblack"} | options)


def _slices(name: str, volume: np.ndarray, write: Callable[[np.ndarray], object]) -> dict:
    return {name.format(z + 1): write(image) for z, image in enumerate(volume)}


def _picture(image: np.ndarray, mode: str = "L") -> Callable[[Path], object]:
    picture = Image.fromarray(image)
    if mode != "L":
        picture.putpalette([0, 0, 0, 255, 0, 0, 0, 99, 255])
    return picture.convert(mode).save


def _hdf5(items: dict, **storage: object) -> Callable[[Path], None]:
    """A name with @ is that of an attribute."""

    def write(path: Path) -> None:
        with h5py.File(path, "w") as file:
            for name, value in items.items():
                if "@" in name:
                    file[name.partition("@")[0]].attrs[name.partition("@")[2]] = value
                else:
                    file.create_dataset(name, data=value, **storage if np.ndim(value) > 2 else {})

    return write


def _zarr(volume: np.ndarray, version: int, **others: object) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        described = {"multiscales": [ome.multiscale("a", [(0, (0, 0, 0))], SCAN.voxel_size_um)], **others}
        group = zarr.create_group(
            path, zarr_format=version, attributes={"ome": described} if version > 2 else described
        )
        group.create_array("0", data=volume, chunks=(2, *volume.shape[1:]))

    return write


def _nifti(volume: np.ndarray, kind: type = nibabel.Nifti1Image) -> bytes:
    image = kind(volume.T, affine := np.diag([-1, -1, 1, 1]) @ SCAN.placement.affine)
    image.set_qform(affine, 1)
    return image.to_bytes()


def _nrrd(volume: np.ndarray, encoding: str, more: str = "") -> bytes:
    layers = "none " * (volume.ndim - 3)
    text = (
        f"NRRD0004\ntype: {volume.dtype}\ndimension: {volume.ndim}\nspace: left-posterior-superior\n"
        f"sizes: {' '.join(map(str, volume.shape[::-1]))}\nspace directions: {layers}(0.4,0,0) (0,0.7,0) (0,0,2)\n"
        f"endian: little\nencoding: {encoding}\nspace origin: (1,2,3)\n{more}\n"
    )
    return text.encode() + (gzip.compress(volume.tobytes(), mtime=0) if encoding == "gzip" else volume.tobytes())


def _mrc(path: Path) -> None:
    with mrcfile.new(path, GREY) as file:
        file.voxel_size, file.header.label = (4, 7, 20), b""


def _edf(image: np.ndarray) -> bytes:
    text = "ByteOrder = LowByteFirst ;\nDataType = UnsignedShort ;\nDim_1 = 24 ;\nDim_2 = 16 ;\n"
    return f"{{\n{text}Size = {image.nbytes} ;\n}}\n".encode() + image.tobytes()


def _item(**fields: object) -> list[pydicom.Dataset]:
    (data := pydicom.Dataset()).update(fields)
    return [data]


def _dicom_seg(path: Path) -> None:
    frames = [(z, label) for label in (1, 2) for z in (1, 2)]
    (data,) = _item(SOPClassUID=pydicom.uid.SegmentationStorage, SOPInstanceUID="1.2", SegmentationType="BINARY")
    data.update({"Rows": 16, "Columns": 24, "NumberOfFrames": 4, "BitsAllocated": 1, "BitsStored": 1})
    data.PixelRepresentation, colour = 0, {"RecommendedDisplayCIELabValue": [40_000, 30_000, 50_000]}
    data.SegmentSequence = [_item(SegmentNumber=label, SegmentLabel=f"part {label}", **colour)[0] for label in (1, 2)]
    data.SharedFunctionalGroupsSequence = _item(
        PlaneOrientationSequence=_item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        PixelMeasuresSequence=_item(PixelSpacing=[0.7, 0.4], SpacingBetweenSlices=2),
    )
    data.PerFrameFunctionalGroupsSequence = [
        _item(
            PlanePositionSequence=_item(ImagePositionPatient=[1, 2, 3 + 2 * z]),
            SegmentIdentificationSequence=_item(ReferencedSegmentNumber=label),
        )[0]
        for z, label in frames
    ]
    data.PixelData = pydicom.pixels.pack_bits(np.array([LABELS[z] == label for z, label in frames], np.uint8))
    data.save_as(path, implicit_vr=True, enforce_file_format=True)


def _scans() -> Iterator[tuple]:
    """Names, files, and what is given if not the first file."""
    sizes = {"axes": "ZYX", "spacing": 2, "unit": "um", "cf": 0, "c0": -32768.5, "c1": 1}
    yield "TIFF", {"a.tif": _tiff(FLOATS, compression="zlib", tile=(16, 16))}
    yield "ImageJ TIFF", {"a.tif": _tiff(GREY, imagej=True, resolution=(2, 2), metadata=sizes)}
    yield "unpaged TIFF", {"a.tif": _tiff(GREY, imagej=True, truncate=True, metadata={"axes": "ZYX"})}
    sizes = {"axes": "ZYX", "UUID": "urn:uuid:0", "PhysicalSizeX": 2, "PhysicalSizeY": 2, "PhysicalSizeZ": 3}
    yield "OME-TIFF", {"a.ome.tif": _tiff(GREY, metadata=sizes)}
    yield "TIFF slices", _slices("a{}.tif", GREY, _tiff), ""
    yield "JPEG 2000", _slices("a{}.jp2", GREY[:2], partial(imagecodecs.jpeg2k_encode, codecformat="jp2")), ""
    yield "JPEG 2000 stream", {"a.j2k": imagecodecs.jpeg2k_encode(GREY[0], codecformat="j2k")}
    yield "PNG", {"a.png": imagecodecs.png_encode(GREY[0])}
    yield "RGB PNG", {"a.png": imagecodecs.png_encode(np.stack([BYTES[0]] * 3, -1))}
    yield "BMP", {"a.bmp": _picture(BYTES[0])}
    yield "NIfTI", {"a.nii": _nifti(FLOATS)}
    yield "NIfTI 2", {"a.nii.gz": gzip.compress(_nifti(GREY, nibabel.Nifti2Image), mtime=0)}
    yield "NRRD", {"a.nrrd": _nrrd(GREY, "gzip", "kinds: domain domain domain\nbyte skip: 0\n")}
    detached = _nrrd(GREY, "raw", "line skip: 0\nbyte skip: 0\ndata file: a.raw\n")
    yield "detached NRRD", {"a.nhdr": detached[: -GREY.nbytes], "a.raw": GREY}
    meta = "NDims = 3\nDimSize = 24 16 4\nElementType = MET_USHORT\nElementSpacing = 0.4 0.7 2\nOffset = 1 2 3\n"
    meta += "TransformMatrix = 1 0 0 0 1 0 0 0 1\nElementNumberOfChannels = 1\nHeaderSize = 0\n"
    yield (
        "MetaImage",
        {"a.mha": f"{meta}CompressedData = True\nElementDataFile = LOCAL\n".encode() + zlib.compress(GREY)},
    )
    yield "detached MetaImage", {"a.mhd": meta + "ElementDataFile = a.raw\n", "a.raw": GREY}
    yield "MRC", {"a.mrc": _mrc}
    yield "NumPy", {"a.npy": partial(np.save, arr=GREY)}
    box = 'Units {\n Coordinates "mm"\n }\nBoundingBox 1 7.4 0 7.7 -5 10,\nCoordType "uniform"'
    for form, packing in (("BINARY", None), ("BINARY", "HxZip"), ("ASCII", None)):
        write = partial(write_amira, fields={"Data": GREY[:2, :4]}, form=form, packing=packing, parameters=box)
        yield f"Amira {packing or form}", {"a.am": write}
    yield "EDF", {"a.edf": b"".join(map(_edf, GREY))}
    yield "Zeiss", {"a.txm": partial(write_txm, volume=np.tile(GREY[:2], (1, 3, 3)), pixel_um=3)}
    yield "HDF5", {"a.h5": _hdf5({"a": GREY, "a@element_size_um": [2, 1, 1]}, chunks=(2, 8, 24), compression="gzip")}
    nexus = {"e/d/data": FLOATS, "e/d@signal": "data", "e/d@axes": "z:y:x", "e/d/voxel_size": 2.0}
    for name, side in zip("zyx", GREY.shape, strict=True):
        nexus |= {f"e/d/{name}": np.arange(side) / 2, f"e/d/{name}@units": "mm"}
    yield "NeXus", {"a.nxs": _hdf5(nexus)}
    setup = "<ViewSetup><id>0</id><voxelSize><unit>mm</unit><size>0.4 0.7 2.5</size></voxelSize></ViewSetup>"
    text = f"<SpimData>\n<ImageLoader><hdf5>a.h5</hdf5></ImageLoader>\n{setup}\n</SpimData>"
    cells = {"t00000/s00/0/cells": GREY.view("i2"), "s00/resolutions": [[1, 1, 1]]}
    yield "BigDataViewer", {"a.xml": f'<?xml version="1.0" encoding="UTF-8"?>\n{text}', "a.h5": _hdf5(cells)}, ""
    yield "OME-Zarr 0.4", {"a.zarr": _zarr(GREY, 2)}
    yield "OME-Zarr 0.5", {"a.zarr": _zarr(GREY, 3)}
    for form in DICOM_ENCODERS:
        yield f"DICOM {form}", {"a.dcm": partial(write_ct, frames=(BYTES if "base" in form else GREY)[:2], form=form)}
    series = {f"{z}.dcm": partial(write_ct, frames=GREY[z : z + 1], form="uncompressed", number=z) for z in range(3)}
    yield "DICOM series", series, ""
    yield from _scanners_folders()


def _scanners_folders() -> Iterator[tuple]:
    vgi = "[file1]\nSize = 24 16 4\nName = a.vol\nDatatype = unsigned integer\nBitsPerElement = 16\nSkipHeader = 0\n"
    vgi += "Mirror = 0 0 1\n[geometry]\nresolution = 0.4 0.7 2.5\nunit = mm\n"
    pcr = "[VolumeData]\nVolume_SizeX=24\nVolume_SizeY=16\nVolume_SizeZ=4\nVoxelSizeRec=0,0125\n"
    pcr += "Format=5\nVOL_File=a.vol\n"
    nikon = "[XTekCT]\nName=a\nOutputFolderName=.\nVoxelsX=24\nVoxelsY=16\nVoxelsZ=4\nProjections=900\n"
    nikon += "".join(f"VoxelSize{axis}=0.0125\n" for axis in "XYZ")
    for name, file, text in (("VGStudio", "a.vgi", vgi), ("phoenix", "a.pcr", pcr), ("Nikon", "a.xtekct", nikon)):
        yield name, {file: text, "a.vol": GREY}, ""
        yield f"{name} slices", {file: text} | _slices("a_{}.tif", GREY, _tiff), ""
    listed = "".join(f"[file{z}]\nFileFormat = tiff\nName = a{z}.tif\n" for z in (1, 2))
    yield "VGStudio list", {"a.vgi": listed + vgi[vgi.index("[geo") :]} | _slices("a{}.tif", GREY[:2], _tiff)
    info = "NUM_X = 24\nNUM_Y = 16\nNUM_Z = 4\nvoxelSize = 1.5\nBYTEORDER = LOWBYTEFIRST\nDATA_TYPE = float32\n"
    yield "PyHST", {"a.vol.info": info, "a.vol": FLOATS}, ""
    fields = {"SIZEX": 24, "SIZEY": 16, "SIZEZ": 4, "voxelsize": 6.5}
    text = "".join(f"<{key}>{value}</{key}>\n" for key, value in fields.items())
    yield "PyHST XML", {"a.vol.xml": f"<tomodb2><subVolume>\n{text}</subVolume></tomodb2>", "a.vol": FLOATS}, "a.vol"
    radiographs = {"a.info": "TOMO_N= 3\nPrefix= a\nPixelSize= 9\n"} | _slices("a{:04}.edf", GREY[:3], _edf)
    yield "ESRF folder", radiographs | {"a.vol.info": info, "a.vol": FLOATS}, ""
    log = "[Acquisition]\nFilename Prefix=a_\n[Reconstruction]\nDataset Prefix=a_\nPixel Size (um)=26,5\n"
    log += "Section to Section Step=1\nUndersampling factor=1\nResult Image Width (pixels)=24\n"
    yield "SkyScan", {"a_rec.log": log} | _slices("a_rec{:04}.bmp", BYTES, _picture), ""
    nabu = "[nabu_config.dataset]\nbinning = 1\n[processing_options.reconstruction]\nvoxel_size_cm = 0.25, 0.07, 0.04\n"
    yield "nabu", {"a_infos.txt": nabu} | _slices("a_{:04}.tiff", FLOATS, _tiff), ""


def _labels() -> Iterator[tuple]:
    yield "TIFF", {"a.tif": _tiff(LABELS)}
    yield "palette TIFF", {"a.tif": _tiff(LABELS, photometric="palette", colormap=np.eye(3, 256, 1, "u2") * 65535)}
    yield "float NumPy", {"a.npy": partial(np.save, arr=LABELS.astype("f4"))}
    yield "cropped NIfTI", {"a.nii": _nifti(LABELS[:3, :15, :21])}
    for mode in ("P", "RGBA"):
        yield f"{mode} PNG", _slices("seg_{}.png", LABELS[1:3], partial(_picture, mode=mode)), ""
    yield "masks", {f"{name}/2.png": _picture(255 * np.uint8(LABELS[1] == at)) for at, name in enumerate("ab", 1)}, ""
    fields = {"Name": "part", "Color": "0.5 1 0", "LabelValue": 1}
    named = "".join(f"Segment{at}_{key}:={value}\n" for at in (0, 1) for key, value in (fields | {"Layer": at}).items())
    layers = np.stack([LABELS == 1, LABELS == 2], -1).astype(np.uint8)
    yield "Slicer", {"a.seg.nrrd": _nrrd(layers[:3], "gzip", "kinds: list domain domain domain\n" + named)}
    materials = "Materials {\nExterior {\n Id 1\n }\n Bone { Id 7, Color 1 0.5 0 }\n Linen { Color 0 0 1 }\n}"
    yield "Amira", {"a.am": partial(write_amira, fields={"Labels": LABELS}, packing="HxByteRLE", parameters=materials)}
    yield "OME-Zarr", {"a.zarr": _zarr(LABELS, 3, **ome.label_legend(CLASSES, "0.5"))}
    yield "DICOM SEG", {"a.dcm": _dicom_seg}
    corners = np.array([[2, 2], [9, 3], [8, 12], [3, 9]])
    rois = [ImagejRoi.frompoints(each, z=1, name="a") for each in (corners, corners + 0.5, corners + 9, corners + 3)]
    rois[1].options |= ROI_OPTIONS.SPLINE_FIT
    rois[2].roitype, rois[3].roitype = ROI_TYPE.POLYLINE, ROI_TYPE.POINT
    rois.append(ImagejRoi(roitype=ROI_TYPE.OVAL, top=2, bottom=9, left=12, right=20, position=3))
    members = {f"bone {at}.roi": roi.tobytes() for at, roi in enumerate(rois)}
    yield "ImageJ selections", {"RoiSet.zip": zipped(members)}
    rows = [(at, kind, *each) for at, kind in enumerate(("polygon", "ellipse", "path")) for each in enumerate(corners)]
    text = "".join(f"{at},{kind},{vertex},{at},{y},{x}\n" for at, kind, vertex, (y, x) in rows)
    yield "napari shapes", {"bone.csv": "index,shape-type,vertex-index,axis-0,axis-1,axis-2\n" + text}
    listed = {"labels": {"air": [[1, 2, 3], [2, 2, 3]], "bone": [[9, 9, 1]]}, "colors": {"bone": "#004AFF"}}
    yield "Labkit list", {"a.labeling": {"interval": {"min": [0, 0, 0], "max": [23, 15, 3], "n": 3}} | listed}
    yield "Labkit image", {"a.tif": _tiff(LABELS), "a.tif.labels": {"labelSets": [[], ["air"], ["bone"]]}}
    tags, work = json.dumps({"axes": [{"key": name} for name in "zyxc"]}), "PixelClassification"
    image, block = "Input Data/infos/lane0000/Raw Data", f"{work}/LabelSets/labels000/block0000"
    project = {f"{image}/axistags": tags, f"{image}/shape": (*LABELS.shape, 1), block: LABELS[1:3, ..., None]}
    project |= {f"{block}@axistags": tags, f"{block}@blockSlice": "[1:3,0:16,0:24,0:1]"}
    project |= {f"{work}/LabelNames": [b"air", b"bone"], f"{work}/LabelColors": np.eye(2, 3, dtype=int)}
    yield "ilastik project", {"a.ilp": _hdf5(project)}
    yield "ilastik export", {"a.h5": _hdf5({"a": LABELS[..., None], "a@axistags": tags})}


def _typed_files() -> Iterator[tuple]:
    """Names, readers and files."""
    tables = {
        "a.csv": "id,name,colour\n1,air,#000000\n2,bone,0.5 1 0\n3,linen,gold\n",
        "b.csv": "LabelValue;Name;Color_R;Color_G;Color_B;Notes\n7;bone;255;9;0;dense\n8;linen;1;2;3;\n",
        "a.yaml": "1: air\n2: {name: bone, colour: [255, 9, 0]}\n3:\n  name: linen\n  color: gold\n",
        "a.json": {"classes": [{"id": 1, "name": "air"}, {"id": 2, "colour": [1, 0.5, 0]}]},
        "a.label": '# ITK-SNAP\n0 0 0 0 0 0 0 "Clear Label"\n7 255 9 0 0.50 1 1 "left femur"\n',
        "a.ctbl": "# Color table file\n0 Clear 0 0 0 0\n7 left_femur 255 9 0 255\n",
    }
    for name, text in tables.items():
        yield f"class table, {name}", read_table, {name: text}
    markers = partial(read_markers, scan=SCAN)
    yield "markers, table", markers, {"a.csv": "z,y,x,name\n1,2,3,femur\n2,9.5,20,tibia\n"}
    yield "markers, scribbles", markers, {"a.tif": _tiff(LABELS)}
    answers = partial(read_answers, classes=CLASSES, drawn={(1, 2, 3), (2, 9, 20), (3, 3, 3)})
    yield "answers", answers, {"a.csv": "z,y,x,class\n1,2,3,bone\n2,9,20,1\n3,3,3,?\n"}
    for name in ("best", "fast", "unet"):
        text = yaml.safe_dump(shipped("presets")[name], default_flow_style=None)
        yield f"settings, {name}", partial(load_settings, None), {"a.yaml": text}
    yield "settings, ASEMI train", partial(load_settings, None), {"a.json": _asemi(2)}
    tuning = {"variables": {"r": {"min": 1, "max": 8, "distribution": "log2"}}}
    tuning |= {"tuning": {"num_global_iterations": 2, "num_local_iterations": 2}, "evaluation_set": _SAMPLING}
    tuning |= _asemi("r", {"min": 0.1, "max": 1, "divisions": 3, "distribution": "log"})
    search = {"a.json": tuning | {"output": {"training_set": _SAMPLING}}}
    yield "settings, ASEMI tune", lambda at: Tune.of(project=at.parent, config=at)._settings, search
    profile = "partition: cpu\ncores: 16\nmemory: 32GiB\nwalltime: 1-12:00:00\njobs: 8\ngpus: 1\ncontainer: a.sif\n"
    profile += "setup: [module load python]\ndriver: {walltime: 4h, memory: 1.5G}\ngpu_jobs: {cores: 4}\n"
    yield "cluster profile", lambda at: load_profile(str(at)).worker_memory, {"a.yaml": profile}


_SAMPLING = {"sample_size_per_label": 300, "samples_to_skip_per_label": 0}


def _asemi(radius: object, alpha: object = 0.1) -> dict:
    features = [
        {"type": "histogram", "params": {"radius": radius, "scale": 1, "num_bins": 8}},
        {"type": "lbp", "params": {"orientation": "flat", "radius": radius, "scale": 0}},
    ]
    network = {"hidden_layer_sizes": [8, 4], "batch_size": 16, "max_iter": 3, "alpha": alpha}
    return {
        "featuriser": {"type": "composite", "params": {"featuriser_list": features}},
        "classifier": {"type": "neural_network", "params": network},
        "training_set": _SAMPLING,
    }


def _finite(numbers: object) -> None:
    assert np.isfinite(numbers).all() and np.all(numbers)


_VALUES = [
    ("voxel size", lambda text: _finite(units.parse_voxel_size(text)), "2.78,2.08,2.08mm"),
    ("block size", units.parse_block, "128,256,256"),
    ("region", lambda text: Cut.of(GREY.shape, text, None), "1:3,0:12,:"),
    ("bin", lambda text: Cut.of(GREY.shape, None, text), "1,2,2"),
    ("distance", lambda text: _finite(units.parse_distance(text, SCAN.voxel_size_um)), "0.5mm"),
    ("shape", lambda text: parse_layout(text, "uint16", None, None), "900,2048,2048"),
    ("classes", lambda text: chosen_classes(CLASSES, [text]), "bone,1"),
    ("address", source_of, "https://example.org:443/scan.ome.zarr"),  # It is only parsed.
    ("specimens", lambda text: new_names([text, "/b/head 1.nii.gz"], []), "/data/a/head 1.nii.gz"),
]


def _read_status(project: Project) -> None:
    str(mummyseg.status(project.root))


def _read_stored_scan(project: Project) -> None:
    _read_status(project)
    scan = StoredScan.whole(project)
    _ = scan.profiles, scan.slice_digests, scan.info.placement.affine, scan.digest_under(0, Box.of(scan.info.shape))


def _read_result(project: Project) -> bytes:
    view = open_view(project, None)
    _ = ome.grey_window(project.volume), ome.training_slices(view.image), ome.provenance_notes(view.image)
    store.open_levels(project.volume)
    return view.read(view.box).tobytes() + view.grey(view.box).tobytes()


def _read_strokes(project: Project) -> None:
    _ = [patch.ids() for patch in Strokes(project).read().patches], Strokes(project).history()


def _read_given(project: Project) -> None:
    UserLabels.of(project.training_labels).within(Box.of(project.info().shape))


_CHECKED, _EVERYTHING = "checked-0.5.0", "format-1-everything"
_RECORDS = [
    ("project.json", _CHECKED, "project.json", _read_stored_scan),
    ("done records", _CHECKED, "records/*.jsonl", _read_stored_scan),
    ("options", _CHECKED, ".mummyseg-request.json", lambda project: Remembered.of(project).of_stage("train")),
    ("options of format 1", _EVERYTHING, ".mummyseg-request.json", Remembered.of),
    (
        "named result",
        _EVERYTHING,
        "records/results/two-greys.json",
        lambda at: NamedRequest.of(at.showing("two-greys")),
    ),
    ("published", _CHECKED, "records/published/**/*.json", _read_status),
    ("OME scan", _CHECKED, "volume.ome.zarr/zarr.json", _read_result),
    ("OME labels", _CHECKED, "volume.ome.zarr/labels/segmentation/zarr.json", _read_result),
    ("levels", _CHECKED, "volume.ome.zarr/**/0/zarr.json", _read_result),
    ("shards", _CHECKED, "volume.ome.zarr/0/c/*/*/*", _read_result),
    ("strokes", _CHECKED, "given-labels/strokes.sqlite", _read_strokes),
    ("given labels", _CHECKED, "given-labels/training.zip", _read_given),
    ("points", _CHECKED, "checks/*/*.json", lambda project: str(mummyseg.check(project.root, workers=1))),
]
"""A name, a released project, its files and their reader."""
