"""Time each export, `measure`, and ingest and import of what was exported, on a mirrored mummy of two sizes."""

import math
import shutil

from harness import arguments, header, mummyseg, row, trained
from scans import Mirrored

COMMANDS = {
    "Label slices": ["export", "slices"],
    "Label slices, PNG": ["export", "png", "--slices", "png"],
    "Masks of three classes": ["export", "masks", "--masks"],
    "TIFF": ["export", "a.tif"],
    "NIfTI, gzip": ["export", "a.nii.gz"],
    "`.seg.nrrd`": ["export", "a.seg.nrrd"],
    "`.vgi`": ["export", "a.vgi"],
    "OME-Zarr, with the scan": ["export", "a.ome.zarr"],
    "Scan without a class, NIfTI, gzip": ["export", "scan.nii.gz", "--remove", "3"],
    "Mesh of one class, default level": ["export", "a.ply", "--only", "2"],
    "`measure`": ["measure"],
    "Ingest that NIfTI": ["ingest", "scan.nii.gz"],
    "Ingest that OME-Zarr": ["ingest", "a.ome.zarr"],
    "The same, `--bin 2`": ["ingest", "a.ome.zarr", "--bin", "2"],
    "The same, a `--region` of 96×256×256": ["ingest", "a.ome.zarr", "--region", ":96,:256,:256"],
    "`import-labels` of that `.seg.nrrd`": ["import-labels", "a.seg.nrrd"],
}


def main() -> None:
    options = arguments(__doc__, depths=(96, 960), side=1024)
    small, _ = trained(options.data / "mummy", "fast", options.scratch)
    columns = []
    for depth in options.depths:
        shape, out = (depth, options.side, options.side), options.scratch / "exported"
        project = Mirrored(options.data / "mummy", shape).project(options.scratch)
        mummyseg("segment", project, "--model", small / "model.mummyseg", "--grey", "same")
        shutil.rmtree(out, ignore_errors=True)
        column = []
        for index, (command, *rest) in enumerate(COMMANDS.values()):
            paths = {"export": [project, out / "".join(rest[:1])], "measure": [project]}
            paths["import-labels"] = paths["export"]
            run = mummyseg(command, *paths.get(command, [out / "".join(rest[:1]), out / f"project-{index}"]), *rest[1:])
            column.append(f"{run.seconds:.1f} s, {math.prod(shape) / run.seconds / 1e6:.0f}, {run.peaks()[1]:.2f} GiB")
        columns.append(column)
    header(
        "Time, million voxels a second, memory", *(f"{depth * options.side**2:.0e} voxels" for depth in options.depths)
    )
    for cells in zip(COMMANDS, *columns, strict=True):
        row(*cells)


if __name__ == "__main__":
    main()
