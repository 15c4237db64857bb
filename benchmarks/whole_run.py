"""Run the whole pipeline on a large lossy JPEG 2000 scan with 20 labelled slices."""

import math
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
from harness import GIB, arguments, header, mummyseg, row
from scans import Mirrored
from speed import segment_anew

from mummyseg.core.system import allocated_cores
from mummyseg.project.folder import Project

# Tanti et al. (2021): voxels, and ASEMI's hours for segmentation.
_SPECIMENS = {"dog": (27.2e9, 67.7), "raptor": (71.2e9, 218.7), "ibis": (41.5e9, 113.6), "jar": (17.1e9, 53.0)}


def bare_decoder_seconds(folder: Path) -> float:
    """For the whole folder on all cores, from every fourth slice."""
    files = sorted(folder.iterdir())
    started = time.monotonic()
    with ThreadPoolExecutor(allocated_cores()) as threads:
        timed = list(
            threads.map(lambda file: imagecodecs.jpeg2k_decode(file.read_bytes(), numthreads=1).size, files[::4])
        )
    return (time.monotonic() - started) * len(files) / len(timed)


def main() -> None:
    options = arguments(__doc__, shape=(512, 2000, 2000), labelled=20)
    scan, project, voxels = (
        Mirrored(options.data / "mummy", tuple(options.shape)),
        options.scratch / "run",
        math.prod(options.shape),
    )
    slices, labels = scan.lossy_jpeg2000(options.scratch), scan.labels(options.scratch, options.labelled)
    shutil.rmtree(project, ignore_errors=True)
    decoder = bare_decoder_seconds(slices)
    run = mummyseg("run", slices, project, "--labels", labels)
    seconds = {name: stage["seconds"] for name, stage in mummyseg("status", project).result["stages"].items()}

    header("Stage", "Seconds", "GiB per worker", "GiB in all")
    for stage, spent in seconds.items():
        ended = (project / "records" / f"{stage}.jsonl").stat().st_mtime
        row(stage, f"{spent:.0f}", *(f"{peak:.2f}" for peak in run.peaks(ended - spent, ended)))
    row("whole command", f"{run.seconds:.0f}", *(f"{peak:.2f}" for peak in run.peaks()))
    sizes = [file.stat().st_size for file in project.rglob("*") if file.is_file()]
    ingest = seconds["ingest"] + seconds["pyramid"]
    print(f"\n{voxels:,} voxels. The project has {len(sizes):,} files of {sum(sizes) / GIB:.1f} GiB in all.")
    print(f"The bare decoder takes {decoder:.0f} s, so ingest with pyramid has {decoder / ingest:.0%} of its speed.")

    header("Segmenting alone", "Seconds", "GiB per worker", "GiB in all")
    tenth = Mirrored(scan.data_set, (scan.shape[0] // 2, scan.shape[1] // 5, scan.shape[2]))
    for size, folder in ((voxels // 10, tenth.project(options.scratch)), (voxels, project)):
        alone = segment_anew(folder, Project(project).model, allocated_cores())
        row(f"{size:,} voxels", f"{alone.seconds:.0f}", *(f"{peak:.2f}" for peak in alone.peaks()))

    header("Projection", "Voxels", "Whole run, h", "Segmenting, h", "ASEMI's segmenting, h")
    for name, (size, published) in _SPECIMENS.items():
        whole = seconds["train"] + (run.seconds - seconds["train"]) * size / voxels
        row(name, f"{size:.3g}", f"{whole / 3600:.1f}", f"{seconds['segment'] * size / voxels / 3600:.1f}", published)


if __name__ == "__main__":
    main()
