"""Does labelling the slices that `suggest` names help more than labelling random ones?

It runs on generated mummies, whose every slice has a label to hand out. Each starts from two random slices.
"""

import numpy as np
import tifffile
from harness import arguments, header, row

from mummyseg.core.scores import confusion_matrix, mean_iou
from mummyseg.datasets.generate import generate_mummy
from mummyseg.execution.local import Local
from mummyseg.execution.runner import Runner
from mummyseg.io import store
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.io.opening import open_stack
from mummyseg.project.folder import Project
from mummyseg.settings.presets import load_settings
from mummyseg.stages.ingest import build_pyramid, ingest
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.suggest import suggest
from mummyseg.stages.train import train


def score(project: Project, runner: Runner, truth: np.ndarray, slices: list[int]) -> float:
    """Mean IoU on the other slices, after training on these."""
    labels, path = np.zeros_like(truth), project.root / "labels.tif"
    labels[slices] = truth[slices]
    tifffile.imwrite(path, labels, photometric="minisblack")
    settings = load_settings("fast").model_copy(update={"folds": 0, "shortcut": None})
    train(project, runner, LabelFiles.open(path, project.info()).read(None), settings)
    segment(project, runner, SegmentOptions())
    true, predicted = (
        np.delete(each, slices, 0).ravel() for each in (truth, store.open_level(project.segmentation, 0)[:])
    )
    return mean_iou(confusion_matrix(true - 1, predicted - 1, int(truth.max())))


def main() -> None:
    options = arguments(__doc__, mummies=5, added=2, draws=3, shape=(96, 112, 112))
    header("Mummy", "At the start", "With suggested slices", "With random slices")
    with Runner(Local()) as runner:
        for seed in range(1, options.mummies + 1):
            scan, truth = generate_mummy(tuple(options.shape), seed)
            project, rng = Project.at(options.scratch / f"suggestions-{seed}"), np.random.default_rng(seed)
            tifffile.imwrite(stack := options.scratch / f"suggestions-{seed}.tif", scan, photometric="minisblack")
            ingest(project, runner, open_stack(stack))
            build_pyramid(project, runner)
            first, free = np.split(rng.permutation(len(scan)), [2])
            start = score(project, runner, truth, list(first))
            picks = [[each.z for each in suggest(project, runner, options.added).slices]]
            picks += [list(rng.choice(free, options.added, replace=False)) for _ in range(options.draws)]
            suggested, *random = (score(project, runner, truth, [*first, *pick]) for pick in picks)
            row(seed, f"{start:.1f}", f"{suggested:.1f}", ", ".join(f"{each:.1f}" for each in random))


if __name__ == "__main__":
    main()
