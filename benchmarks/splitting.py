"""`split`: on generated shapes that touch, on a skull with one seed for each bone, and its time and memory."""

import shutil
import tempfile
from pathlib import Path

import edt
import harness
import numpy as np
import tifffile
from touching import KINDS, SIMPLE, best_ious, heap

import mummyseg

WHOLE = 0.9
"""The IoU from which an object has come out whole."""
HEAPS = {
    "Rods, plates and balls": {"kinds": SIMPLE},
    "With long bones among them": {},
    "Rough surfaces": {"roughness": 0.3},
    "Voxels of 2×0.8×0.8": {"spacing": (2, 0.8, 0.8)},
    "Sunk 1.5 to 2.5 voxels deep": {"overlap": (1.5, 2.5)},
}
SKULL_BONES = {2: "cranium", 3: "mandible 1", 4: "mandible 2", 6: "first vertebra"}


def project_of(folder: Path, mask: np.ndarray, spacing=(1, 1, 1), scan: Path | None = None) -> Path:
    """With the mask as its only result."""
    folder.mkdir(exist_ok=True)
    np.save(labels := folder / "mask.npy", mask.astype(np.uint8))
    mummyseg.ingest(scan or labels, project := folder / "project", voxel_size=f"{','.join(map(str, spacing))}mm")
    mummyseg.import_labels(project, labels)
    return project


def objects_of(project: Path, **options) -> np.ndarray:
    mummyseg.split(project, **options)
    return np.asarray(mummyseg.open_project(project, "objects").labels)


def generated(scratch: Path, count: int) -> None:
    """The method's constants were chosen on seeds from 1000 on."""
    harness.header("Heaps of 12", "Objects", "Whole", *(f"{kind}s" for kind in KINDS))
    for number, (title, options) in enumerate(HEAPS.items()):
        heaps = [heap(100 * number + index, **options) for index in range(count)]
        truth = np.concatenate([np.where(labels, labels + 12 * at, 0) for at, (labels, _) in enumerate(heaps)])
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            found = objects_of(project_of(Path(folder), truth > 0, options.get("spacing", (1, 1, 1))))
        is_whole, kinds = best_ious(truth, found) >= WHOLE, np.concatenate([kinds for _, kinds in heaps])
        by_kind = (f"{is_whole[kinds == kind].sum()} of {np.sum(kinds == kind)}" for kind in KINDS)
        harness.row(title, len(kinds), f"{is_whole.mean():.1%}", *by_kind)


def skull(data: Path, scratch: Path) -> None:
    """Each seed is its bone's deepest voxel."""
    truth = tifffile.imread(data / "truth.tif")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        project = project_of(Path(folder), np.isin(truth, list(SKULL_BONES)), scan=data / "volume.tif")
        deepest = [np.unravel_index(edt.edt(truth == label).argmax(), truth.shape) for label in SKULL_BONES]
        np.savetxt(seeds := Path(folder, "seeds.csv"), deepest, "%d", ",", header="z,y,x", comments="")
        unseeded, found = objects_of(project), objects_of(project, seeds=seeds)
    harness.header("Bone", "IoU with seeds", "Without")
    for at, (label, name) in enumerate(SKULL_BONES.items(), 1):
        iou = np.sum((truth == label) & (found == at)) / np.sum((truth == label) | (found == at))
        harness.row(name, f"{iou:.3f}", f"{best_ious((truth == label).astype(int), unseeded)[0]:.3f}")


def cost(scratch: Path, copies: tuple[int, ...]) -> None:
    """On one worker, for a pile of slabs of 128×512×512 voxels."""
    slab = np.block([[heap(4 * y + x)[0] > 0 for x in range(4)] for y in range(4)])
    harness.header("Voxels", "Objects", "CPU seconds", "Peak of the worker", "Of all processes", "Meshes, CPU seconds")
    for count in copies:
        project = project_of(folder := scratch / f"pile-{count}", np.tile(slab, (count, 1, 1)))
        run = harness.mummyseg("split", project, "--workers", 1, "--block-size", "128,256,256")
        meshes = harness.mummyseg("export", project, folder / "objects.glb", "--result", "objects", "--workers", 1)
        peaks = (f"{each:.2f} GiB" for each in run.peaks())
        seconds = f"{run.cpu_seconds:.0f}", f"{meshes.cpu_seconds:.0f}"
        harness.row(f"{count * slab.size:,}", len(run.result["objects"]), seconds[0], *peaks, seconds[1])
        shutil.rmtree(folder)


if __name__ == "__main__":
    given = harness.arguments(__doc__, parts=("generated", "skull", "cost"), heaps=20, copies=(1, 10))
    if "generated" in given.parts:
        generated(given.scratch, given.heaps)
    if "skull" in given.parts:
        skull(given.data / "mouse-skull", given.scratch)
    if "cost" in given.parts:
        cost(given.scratch, given.copies)
