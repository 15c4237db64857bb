"""NRRD, with the classes as segments for 3D Slicer. pynrrd would need the whole volume in memory."""

from collections.abc import Iterable
from pathlib import Path

from ..export import ExportJob

SUFFIXES = (".nrrd",)


def write(out: Path, export: ExportJob) -> None:
    view = export.view
    lines = [
        "NRRD0004",
        "type: " + {"float32": "float", "float64": "double"}.get(view.dtype.name, view.dtype.name),
        "dimension: 3",
        "space: left-posterior-superior",
        "sizes: {2} {1} {0}".format(*view.shape),
        "space directions: " + " ".join(map(_vector, view.affine[:3, :3].T)),
        "kinds: domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: {_vector(view.affine[:3, 3])}",
        *(['space units: "mm" "mm" "mm"'] if view.voxel_size_um else ['space units: "pixel" "pixel" "pixel"']),
    ]
    if export.provenance:
        lines.append("mummyseg_provenance:=" + export.provenance.as_text().replace("\\", "\\\\"))
    if view.shows_labels:
        lines += [
            "Segmentation_MasterRepresentation:=Binary labelmap",
            "Segmentation_ReferenceImageExtentOffset:=0 0 0",
        ]
        for index, each in enumerate(each for each in view.classes if each.id):
            fields = {
                "ID": f"Segment_{each.id}",
                "Name": " ".join(each.name.split()).replace("\\", "\\\\"),
                "Color": " ".join(f"{part / 255:.6f}" for part in each.colour),
                "LabelValue": each.id,
                "Layer": 0,
                "Extent": " ".join(f"0 {side - 1}" for side in view.shape[::-1]),
            }
            lines += [f"Segment{index}_{key}:={value}" for key, value in fields.items()]
    out.write_bytes("\n".join([*lines, "", ""]).encode())
    export.append_voxels(out, gzipped=True)


def _vector(numbers: Iterable[float]) -> str:
    return "(" + ",".join(f"{number + 0:.12g}" for number in numbers) + ")"
