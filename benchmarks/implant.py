"""Train on six slices of one generated implant scan, and measure the bone of others, beside thresholding."""

import numpy as np
import tifffile
from harness import arguments, header, mummyseg, row
from skimage.filters import threshold_multiotsu

from mummyseg.datasets.implant import BONE, IMPLANT, generate_implant

_VOXEL_MM = 0.05


def main() -> None:
    options = arguments(__doc__, False, presets=("small-unet", "unet", "default"), seeds=(2, 3, 4, 5), workers=1)
    scratch, size, cores = options.scratch, ["--voxel-size", f"{_VOXEL_MM}mm"], ["--workers", options.workers]
    scans = {seed: generate_implant(seed=seed) for seed in (1, *options.seeds)}
    for seed, (scan, _) in scans.items():
        tifffile.imwrite(scratch / f"{seed}.tif", scan)
        mummyseg("ingest", scratch / f"{seed}.tif", scratch / f"implant-{seed}", *size, *cores)
    scan, truth = scans.pop(1)
    labels = np.zeros_like(truth)
    labels[5::11] = truth[5::11]
    tifffile.imwrite(scratch / "labels.tif", labels)

    def report(method: str, volumes: list[float]) -> None:
        true = [np.sum(truth == BONE) * _VOXEL_MM**3 for _, truth in scans.values()]
        row(method, *(f"{found:.2f} ({found / each - 1:+.1%})" for found, each in zip(volumes, true, strict=True)))

    def between(low: float, high: float) -> list[float]:
        return [np.sum((grey > low) & (grey <= high)) * _VOXEL_MM**3 for grey, _ in scans.values()]

    header("Bone volume, mm³", *(f"Scan {seed}" for seed in scans))
    report("Generated", [np.sum(truth == BONE) * _VOXEL_MM**3 for _, truth in scans.values()])
    report("Otsu's three classes", between(*threshold_multiotsu(scan.astype(float), 3)))  # Or each grey is a bin.
    grey, given = scan[labels > 0], labels[labels > 0]
    steps = np.quantile(grey, np.linspace(0, 1, 400))
    low, high = (min(steps, key=lambda step: np.sum((grey > step) != (given >= label))) for label in (BONE, IMPLANT))
    report("Best thresholds on the labelled slices", between(low, high))
    for preset in options.presets:
        mummyseg("train", scratch / "implant-1", "--labels", scratch / "labels.tif", "--preset", preset, *cores)
        volumes = []
        for project in (scratch / f"implant-{seed}" for seed in scans):
            mummyseg("segment", project, "--model", scratch / "implant-1/model.mummyseg", *cores)
            around = ["--implant", IMPLANT, "--bone", BONE, "--distance", "0.5mm"]
            volumes.append(mummyseg("measure", project, *around, *cores).result["implant"]["bone_volume"])
        report(f"`{preset}`", volumes)


if __name__ == "__main__":
    main()
