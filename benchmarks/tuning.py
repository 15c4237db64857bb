"""Time `mummyseg tune` on the mummy, with up to 16,000 samples per class."""

import json
import shutil

from harness import arguments, header, mummyseg, row


def main() -> None:
    options = arguments(__doc__, spaces=("paper", "wide"), trials=1000)
    mummy, project = options.data / "mummy", options.scratch / "tuning"
    header("Space", "Trials", "Trials a minute", "Held-out mean IoU, first and chosen", "Gain a minute")
    for space in options.spaces:
        shutil.rmtree(project, ignore_errors=True)
        mummyseg("ingest", mummy / "volume.tif", project)
        run = mummyseg("tune", project, "--labels", mummy / "train.tif", "--space", space, "--trials", options.trials)
        first = json.loads((project / "tuning/history.json").read_text())["trials"][0]["mean_iou"]
        chosen, trials, minutes = run.result["chosen"]["mean_iou"], run.result["computed"], run.seconds / 60
        row(space, trials, f"{trials / minutes:.0f}", f"{first:.2f}, {chosen:.2f}", f"{(chosen - first) / minutes:.2f}")


if __name__ == "__main__":
    main()
