"""How many specks of 3×3×3 voxels are kept, far from all else in noisy air, and what the rules for air change."""

import itertools

import numpy as np
import tifffile
from harness import LABELLED_SETS, arguments, header, row, trained
from scipy import ndimage

import mummyseg

_SHAPE, _PITCH = (192, 240, 240), 48


def kept(model: mummyseg.Model, air: np.ndarray, grey: float, blur: float) -> str:
    """`air` are grey values of air."""
    random, speck = np.random.default_rng(0), np.zeros(_SHAPE, np.float32)
    corners = [
        random.integers(16, 28, 3) + at for at in itertools.product(*(range(0, side, _PITCH) for side in _SHAPE))
    ]
    boxes = [tuple(slice(at, at + 3) for at in corner) for corner in corners]
    for box in boxes:
        speck[box] = 1
    low, middle, high = np.quantile(air, (0.16, 0.5, 0.84))
    scan = random.normal(middle, (high - low) / 2, _SHAPE) + (grey - middle) * ndimage.gaussian_filter(speck, blur)
    labels = model.segment(scan.astype(np.float32), grey="same")
    return f"{np.mean([(labels[box] != 1).any() for box in boxes]):.0%}"


def main() -> None:
    options = arguments(__doc__, sets=LABELLED_SETS)
    header("Set", "Voxels that the rules change", "Sharp specks kept", "Blurred", "Sharp, without the rules")
    for name in options.sets:
        model = mummyseg.load_model(trained(options.data / name, "default", options.scratch)[0] / "model.mummyseg")
        scan, labels = (tifffile.imread(options.data / name / f"{each}.tif") for each in ("volume", "train"))
        plain = model.with_last_pass(air=None)
        cells = [f"{np.count_nonzero(model.segment(scan) != plain.segment(scan)):,} of {scan.size:,}"]
        if name in ("mummy", "abdomen", "mouse-skull"):  # These have air, as the darker part of class 1, and bone.
            air = (first := scan[labels == 1])[first <= np.quantile(first, 1 if name == "mummy" else 0.2)]
            bone = float(np.quantile(scan[labels == 2], 0.75))
            cells += [kept(model, air, bone, 0), kept(model, air, bone, 0.8), kept(plain, air, bone, 0)]
        row(name, *cells)


if __name__ == "__main__":
    main()
