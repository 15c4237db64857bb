"""Time `mummyseg tune` on the mummy, with up to 16,000 samples per class."""

import shutil

from harness import arguments, header, mummyseg, row


def main() -> None:
    options = arguments(__doc__, spaces=("paper", "wide"), trials=1000)
    mummy, project = options.data / "mummy", options.scratch / "tuning"
    header("Space", "Trials", "Minutes", "Held-out mean IoU of the chosen trial", "Its ns per voxel")
    for space in options.spaces:
        shutil.rmtree(project, ignore_errors=True)
        mummyseg("ingest", mummy / "volume.tif", project)
        run = mummyseg("tune", project, "--labels", mummy / "train.tif", "--space", space, "--trials", options.trials)
        chosen = run.result["chosen"]
        row(space, run.result["computed"], f"{run.seconds / 60:.1f}", chosen["mean_iou"], chosen["nanoseconds"])


if __name__ == "__main__":
    main()
