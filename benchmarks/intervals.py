"""How often the intervals of `check` hold the truth, and how well the probabilities are calibrated.

The points are answered from truth.tif. With the `--scratch` of accuracy.py, its models are reused.
"""

import numpy as np
import tifffile
from harness import LABELLED_SETS, arguments, header, mummyseg, row, trained

from mummyseg.core.geometry import Box
from mummyseg.io import store
from mummyseg.measurement.estimates import estimates
from mummyseg.measurement.strata import GRADES, HALO, Draw, allocation, strata_of
from mummyseg.project.folder import Project

_BINS = 15


def calibration_error(shares: np.ndarray, truth: np.ndarray) -> float:
    """The expected calibration error, in percent, of probabilities (class, voxel)."""
    sureness, is_right = shares.max(axis=0), shares.argmax(axis=0) == truth
    bins = np.minimum(sureness * _BINS, _BINS - 1).astype(int)
    return 100 * np.abs(np.bincount(bins, sureness - is_right)).sum() / len(truth)


def main() -> None:
    options = arguments(__doc__, sets=LABELLED_SETS, preset="default", points=(300, 1000), seeds=100)
    titles = "Volumes held", "Their half width, median (range by class)", "Accuracy held", "Its half width"
    header("Set", "Calibration error", "Points", *titles)
    for name in options.sets:
        project = Project(trained(options.data / name, options.preset, options.scratch)[0])
        mummyseg("segment", project.root, "--probabilities")
        truth, given = (tifffile.imread(options.data / name / f"{stem}.tif") for stem in ("truth", "train"))
        labels, doubt = (store.open_level(each, 0)[:] for each in (project.segmentation, project.uncertainty))
        ids, is_scored = np.unique(given[given > 0]), (truth > 0) & (given == 0)
        shares = np.array([store.open_level(project.probability(each), 0)[:][is_scored] for each in ids]) / np.float32(
            255
        )
        truth, labels = (
            np.searchsorted(ids, np.where(truth, truth, labels)),
            np.searchsorted(ids, labels).astype(np.uint8),
        )
        error, strata = calibration_error(shares, truth[is_scored]), strata_of(np.pad(labels, HALO, "symmetric"), doubt)
        true = np.array([100 * np.mean(truth == labels), *np.bincount(truth.ravel())[1:]])
        whole, count = Box.of(truth.shape), GRADES * len(ids)
        draws = [
            Draw.of(strata, doubt, whole, truth.shape, count, max(options.points), seed)
            for seed in range(options.seeds)
        ]
        errors = draws[0].expected_errors()
        for points in options.points:
            intervals, quotas = [], allocation(draws[0].sizes, errors, points)
            for draw in (each.first(quotas) for each in draws):
                np.add.at(answers := np.zeros((count, len(ids)), int), (draw.strata, truth.flat[draw.voxels]), 1)
                found = estimates(draw.sizes, errors, answers)
                intervals.append([each.interval for each in (found.accuracy, *found.voxels[1:])])
            low, high = np.moveaxis(intervals, -1, 0)
            held, widths = 100 * np.mean((low <= true) & (true <= high), axis=0), np.median(high - low, axis=0) / 2
            relative = 100 * widths[1:] / true[1:]
            spread = f"{np.median(relative):.0f} ({relative.min():.0f} to {relative.max():.0f})"
            row(name, f"{error:.1f}", points, f"{held[1:].mean():.0f}", spread, f"{held[0]:.0f}", f"{widths[0]:.1f}")


if __name__ == "__main__":
    main()
