"""For each pair of an OME-Zarr image and a STEM, open it in napari and write STEM.json, STEM.npz and STEM.png."""

import json
import sys
from pathlib import Path

import napari
import numpy as np


def describe(layer) -> dict:
    origin, *ends = (np.array(layer.data_to_world(voxel)) for voxel in np.vstack([np.zeros(3), np.eye(3)]))
    affine = np.vstack([np.column_stack([*(end - origin for end in ends), origin]), [0, 0, 0, 1]])
    found = {
        "name": layer.name,
        "affine": affine.tolist(),
        "unit": str(layer.units[0]),
        "shapes": layer.level_shapes.tolist(),
    }
    if isinstance(layer, napari.layers.Labels):
        found["names"] = dict(zip(layer.features["index"].tolist(), layer.features["name"], strict=True))
        found["colours"] = {label: (255 * layer.colormap.map(label)[:3]).tolist() for label in found["names"]}
        found["hides_0"] = not layer.colormap.map(0)[3]
    return found


viewer = napari.Viewer()
for image, stem in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    viewer.layers.clear()
    scan, labels = viewer.open(image, plugin="napari-ome-zarr")
    Path(f"{stem}.json").write_text(json.dumps([describe(scan), describe(labels)]))
    np.savez(f"{stem}.npz", *(np.asarray(each.data[0] if each.multiscale else each.data) for each in (scan, labels)))
    labels.visible, pictures = True, []
    for share in (0.3, 0.72):  # Each of these slices cuts some of the parts.
        viewer.dims.set_point(0, share * viewer.dims.range[0].stop)
        viewer.reset_view()
        pictures.append(viewer.screenshot(flash=False))
    napari.utils.io.imsave(f"{stem}.png", np.hstack(pictures))
