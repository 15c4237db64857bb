"""Painting: the time from a new stroke to a redrawn slice, and how near the live prediction is to the final one.

The baseline refits its forest on cached features, on all cores. The scans that are timed repeat a mirrored `mummy`.
"""

import multiprocessing
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from harness import LABELLED_SETS, arguments, header, row
from planning import linked_project
from score import score
from scribble import line, paint
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import mummyseg
from mummyseg.core.geometry import Box
from mummyseg.imaging.volumes import mirror

_SHAPES = (40, 512, 512), (2500, 2000, 2000)
_SIDE, _STROKES = 512, 9


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def baseline_features(scan: np.ndarray) -> np.ndarray:
    return multiscale_basic_features((scan - scan.mean()) / np.float32(scan.std()), sigma_min=1, sigma_max=8)


def forest_labels(features: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    forest = RandomForestClassifier(64, max_depth=16, random_state=0, n_jobs=-1)
    forest.fit(features[strokes > 0], strokes[strokes > 0])
    return forest.predict(features.reshape(-1, features.shape[-1])).reshape(strokes.shape)


def timed_painting(project: Path, z: int, labels: np.ndarray) -> tuple[list[float], list[np.ndarray]]:
    """Seconds and peak GiB, and the strokes after each new one. It needs a process of its own."""
    live, strokes, rng = mummyseg.LiveModel(project), np.zeros_like(labels), np.random.default_rng(0)
    for seed in range(4):
        strokes = paint(labels, strokes, np.zeros_like(labels), seed)
    shown = np.s_[z : z + 1, :_SIDE, :_SIDE]

    def redraw() -> None:
        live.paint(shown, strokes)
        live.segment(shown)

    first, times, states = seconds(redraw), [], []
    for label in np.resize(np.unique(labels[labels > 0]), _STROKES):
        strokes[0, line(labels[0] == label, rng)] = label
        times.append(seconds(redraw))
        states.append(strokes.copy())
    settling = seconds(live.settle)
    unseen = [seconds(partial(live.segment, np.s_[at, :_SIDE, :_SIDE])) for at in range(2, 38, 3)]
    live.prefetch(Box((35, 0, 0), (36, _SIDE, _SIDE)))
    beside = seconds(partial(live.segment, np.s_[36, :_SIDE, :_SIDE]))
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20
    return [np.median(times), first, settling, np.median(unseen), beside, peak], states


def speed(mummy: Path, scratch: Path) -> None:
    given = tifffile.imread(mummy / "train.tif")
    z = int(np.flatnonzero(given.any(axis=(1, 2)))[0])
    labels = given[np.ix_([z], *(mirror(np.arange(_SIDE), side) for side in given.shape[1:]))]
    titles = "First picture", "Settling", "An unseen slice", "A prefetched slice", "Peak GiB"
    header("Voxels", "The baseline", "Stroke to picture", *titles, "Times as quick")
    for shape in _SHAPES:
        project = linked_project(mummy, shape, scratch)
        with multiprocessing.get_context("spawn").Pool(1) as process:
            figures, states = process.apply(timed_painting, (project, z, labels))
        features = baseline_features(np.asarray(mummyseg.open_project(project).scan[z - 4 : z + 5, :_SIDE, :_SIDE]))[
            4:5
        ]
        forest = np.median([seconds(partial(forest_labels, features, each)) for each in states])
        row(f"{np.prod(shape):.0e}", *(f"{each:.3f}" for each in (forest, *figures)), f"{forest / figures[0]:.1f}")


def accuracy(data_set: Path, scratch: Path) -> None:
    """Three rounds of strokes on the live prediction's errors. The last is painted slice by slice, as by hand."""
    scan, given = (tifffile.imread(data_set / f"{stem}.tif") for stem in ("volume", "train"))
    mummyseg.ingest(data_set / "volume.tif", project := scratch / data_set.name)
    live, strokes, shown = mummyseg.LiveModel(project), np.zeros_like(given), np.zeros_like(given)
    live.restore(0)
    for number in range(3):
        strokes = paint(given, strokes, shown)
        if number < 2:
            live.paint(..., strokes)
        for z in np.flatnonzero(given.any(axis=(1, 2))):
            live.paint(z, strokes[z])
            shown[z] = live.segment(z)
    found = [live.segment()]
    live.settle()
    found += [
        live.segment(),
        mummyseg.fit(scan, strokes).segment(scan),
        forest_labels(baseline_features(scan), strokes),
    ]
    row(data_set.name, *(score(data_set, each)["mean_iou"] for each in found))


def main() -> None:
    options = arguments(__doc__, parts=("speed", "accuracy"), sets=LABELLED_SETS)
    if "speed" in options.parts:
        speed(options.data / "mummy", options.scratch)
    if "accuracy" in options.parts:
        header("Set", "Straight after the strokes", "Settled", "The default preset", "The baseline")
        for name in options.sets:
            accuracy(options.data / name, options.scratch)


if __name__ == "__main__":
    main()
