"""Label each set with its own model after zooming it to other voxels, and score it on its true voxels."""

import numpy as np
import tifffile
from harness import arguments, header, row
from scipy import ndimage

import mummyseg
from mummyseg.core.scores import confusion_matrix, mean_iou


def zoomed(volume: np.ndarray, shape: np.ndarray, order: int) -> np.ndarray:
    return ndimage.zoom(volume, shape / np.array(volume.shape), order=order, mode="reflect", grid_mode=True)


def main() -> None:
    options = arguments(__doc__, sets=("mummy", "mouse-skull"), sides=(0.7, 1.0, 1.4, 2.0, 4.0))
    header("Set", "Voxel side, times the model's", "Mean IoU, resampled", "As if the same", "The truth at that size")
    for name in options.sets:
        scan, sparse, truth = (tifffile.imread(options.data / name / f"{x}.tif") for x in ("volume", "train", "truth"))
        model, unseen = mummyseg.fit(scan, sparse, voxel_size_um=1), ~sparse.any(axis=(1, 2))
        model = model.with_last_pass(nearness=None)
        for side in options.sides:
            shape = np.rint(np.divide(scan.shape, side))
            # Wider voxels average over more of the specimen.
            other = zoomed(ndimage.gaussian_filter(scan.astype("f4"), (max(side**2 - 1, 0) / 12) ** 0.5), shape, 3)
            found = *(model.segment(other, size, grey="same") for size in (side, 1)), zoomed(truth, shape, 0)
            places = (np.searchsorted(model.ids, zoomed(each, truth.shape, 0)[unseen]).ravel() for each in found)
            true = np.searchsorted(model.ids, truth[unseen]).ravel()
            row(name, side, *(f"{mean_iou(confusion_matrix(true, each, len(model.ids))):.1f}" for each in places))


if __name__ == "__main__":
    main()
