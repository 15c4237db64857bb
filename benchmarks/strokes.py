"""Paint rounds of generated strokes, each where the last result is wrong, and score each round."""

import numpy as np
import tifffile
from harness import LABELLED_SETS, arguments, header, row
from score import score
from scribble import paint
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import mummyseg


def plain_forest(features: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """As in baseline.py."""
    forest = RandomForestClassifier(64, max_depth=16, random_state=0).fit(features[strokes > 0], strokes[strokes > 0])
    return np.array([forest.predict(each.reshape(-1, each.shape[-1])) for each in features]).reshape(strokes.shape)


def main() -> None:
    options = arguments(__doc__, sets=LABELLED_SETS, preset="default", rounds=3, seeds=3, baselines=3)
    header("Set", "Round", "Voxels painted", "Mean IoU", "By seed", "Volume error", "A plain forest's mean IoU")
    for name in options.sets:
        scan, slices = (tifffile.imread(options.data / name / f"{stem}.tif") for stem in ("volume", "train"))
        (painted := options.scratch / name).mkdir(exist_ok=True)
        (painted / "truth.tif").write_bytes((options.data / name / "truth.tif").read_bytes())
        results, forests = np.zeros((options.rounds, options.seeds, 3)), []
        standard = (scan - scan.mean(dtype=np.float32)) / scan.std(dtype=np.float32)
        features = (
            multiscale_basic_features(standard, sigma_min=1, sigma_max=8, workers=1) if options.baselines else None
        )
        for seed in range(options.seeds):
            strokes = shown = np.zeros_like(slices)
            for result in results[:, seed]:
                is_first, strokes = not strokes.any(), paint(slices, strokes, shown, seed)
                tifffile.imwrite(painted / "train.tif", strokes, photometric="minisblack")
                # A project's result holds the strokes too.
                shown = np.where(strokes, strokes, mummyseg.fit(scan, strokes, preset=options.preset).segment(scan))
                scores = score(painted, shown)
                _, *errors = scores["volume_error"].values()
                result[:] = np.count_nonzero(strokes), scores["mean_iou"], np.abs(errors).mean()
                if is_first and seed < options.baselines:
                    forests.append(score(painted, plain_forest(features, strokes))["mean_iou"])
        for number, by_seed in enumerate(results, 1):
            voxels, overlap, error = by_seed.mean(axis=0)
            forest = ", ".join(f"{each:.1f}" for each in forests) if number == 1 else ""
            seeds = ", ".join(f"{each:.1f}" for each in by_seed[:, 1])
            row(name, number, f"{voxels:,.0f}", f"{overlap:.2f}", seeds, f"{error:.1f}", forest)


if __name__ == "__main__":
    main()
