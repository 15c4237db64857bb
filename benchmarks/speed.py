"""Time `mummyseg segment` as a whole process on a large scan, beside the baseline."""

import math
import shutil
from pathlib import Path

from breakdown import print_breakdown
from harness import GIB, HERE, Measured, arguments, header, measure, mummyseg, row, trained
from scans import Mirrored, data_set

from mummyseg.project.folder import Project
from mummyseg.stages.segment import SegmentOptions


def segment_anew(project: Path, model: Path, workers: int) -> Measured:
    shutil.rmtree(Project(project).segmentation, ignore_errors=True)
    (Project(project).records / "segment.jsonl").unlink(missing_ok=True)
    measured = mummyseg("segment", project, "--model", model, "--grey", "same", "--workers", workers)
    assert measured.result["computed"] == measured.result["blocks"]
    return measured


def main() -> None:
    options = arguments(
        __doc__, sets=("mummy",), presets=("default", "fast"), workers=(2,), shape=(512, 1000, 1000), air=0.0
    )
    voxels = math.prod(options.shape)
    for name in options.sets:
        source = data_set(name, options.data, options.scratch)
        large = Mirrored(source, tuple(options.shape), options.air).project(options.scratch)
        models = {}
        for preset in options.presets:
            small, _ = trained(source, preset, options.scratch)
            mummyseg("segment", small)  # Compiles the kernels, which a user does once.
            models[preset] = Project(small).model
        baseline = measure(HERE / "baseline.py", source).result["voxels_per_cpu_s"]
        print(f"\n{name}: {voxels:,} voxels. The baseline does {baseline:,} per CPU second.")
        header("Preset", "Workers", "Seconds", "Voxels per CPU s", "Times the baseline", "GiB per worker", "Planned")
        for preset, model in models.items():
            planned = SegmentOptions(model=model, grey="same").setup(Project(large)).worker_memory / GIB
            for workers in options.workers:
                run = segment_anew(large, model, workers)
                speed = voxels / run.cpu_seconds
                figures = f"{run.seconds:.1f}", f"{speed:,.0f}", f"{speed / baseline:.1f}"
                row(preset, workers, *figures, f"{run.peaks()[0]:.2f}", f"{planned:.2f}")
        for preset, model in models.items():
            print_breakdown(f"{name}, {preset}", large, model, options.scratch)


if __name__ == "__main__":
    main()
