"""Do the first slices that `suggest` names teach more than evenly spaced ones?

It needs a label on every slice to hand out. So it runs on generated mummies and on the further specimens of
`hippocampus`, as they are and with as much noisy air again beyond one end.
"""

from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
import tifffile
from harness import arguments, header, row

import mummyseg
from mummyseg.core.scores import confusion_matrix, mean_iou
from mummyseg.datasets.generate import generate_mummy

_QUICK = {"folds": 0, "shortcut": None}


def specimens(data: Path, count: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for seed in range(1, count + 1):
        yield "generated mummies", *generate_mummy((64, 80, 80), seed)
    for file in sorted((data / "hippocampus/specimens/scans").iterdir())[:count]:
        scan, truth = (
            np.asarray(nibabel.load(each).dataobj) for each in (file, file.parents[1] / "labels" / file.name)
        )
        yield "hippocampi", np.moveaxis(scan, 1, 0), np.moveaxis(truth, 1, 0).astype(np.uint8) + 1


def with_air(scan: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    noise = np.median(np.abs(np.diff(scan.astype(np.float32))))
    air = np.random.default_rng(0).normal(np.quantile(scan, 0.02), noise, scan.shape)
    return np.concatenate([scan, air]), np.concatenate([truth, np.full_like(truth, truth.min())])


def score(scan: np.ndarray, truth: np.ndarray, slices: list[int]) -> float:
    """Mean IoU on the other slices, after training on these."""
    labels = truth * np.isin(np.arange(len(truth)), slices)[:, None, None]
    found = mummyseg.fit(scan, labels, preset="fast", config=_QUICK).segment(scan)
    return mean_iou(confusion_matrix(np.delete(truth, slices, 0), np.delete(found, slices, 0), int(truth.max()) + 1))


def main() -> None:
    options, results = arguments(__doc__, specimens=4, counts=(4, 6, 8)), {}
    for number, (kind, *plain) in enumerate(specimens(options.data, options.specimens)):
        for name, (scan, truth) in ((kind, plain), (f"{kind} with air", with_air(*plain))):
            scan, project = scan.astype(np.float32), options.scratch / f"{number} {name}"
            tifffile.imwrite(stack := project.with_suffix(".tif"), scan, photometric="minisblack")
            mummyseg.ingest(stack, project, workers=1)
            for count in options.counts:
                suggested = [each.z for each in mummyseg.suggest(project, count=count).slices]
                even = ((np.arange(count) + 0.5) * len(scan) / count).astype(int).tolist()
                results.setdefault(name, []).append([score(scan, truth, each) for each in (suggested, even)])
    header("Scans", "Suggested slices", "Evenly spaced slices", "Trials won")
    for name, pairs in results.items():
        suggested, even = np.transpose(pairs)
        row(name, f"{suggested.mean():.1f}", f"{even.mean():.1f}", f"{np.sum(suggested > even)} of {len(even)}")


if __name__ == "__main__":
    main()
