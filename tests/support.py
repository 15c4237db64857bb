"""A small generated specimen, and short ways through the stages."""

from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from scipy import ndimage

from mummyseg.core.geometry import CUBIC, Box
from mummyseg.features.bank import FeatureBank
from mummyseg.features.base import Feature
from mummyseg.features.tile import TileFeatures
from mummyseg.imaging.volumes import Levels
from mummyseg.io import store
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.io.opening import open_stack
from mummyseg.project.folder import Project
from mummyseg.project.training_labels import TrainingLabels
from mummyseg.settings.presets import Settings
from mummyseg.stages.ingest import build_pyramid, ingest
from mummyseg.stages.segment import SegmentOptions, segment
from mummyseg.stages.train import train

IDS = np.array([2, 7, 200], np.uint8)
LABELLED = [5, 22, 41, 60]
QUICK_VALUES = {
    "features": [
        {"kind": "voxel"},
        {"kind": "gaussian", "sigmas": [1]},
        {"kind": "histogram", "radius": 2, "bins": 4, "scale": 1},
        {"kind": "morphology", "radius": 1, "scale": 1},
    ],
    "classifier": {"kind": "xgboost", "rounds": 12, "depth": 4, "learning_rate": 0.5, "column_share": 1},
    "folds": 2,
    "shortcut": {"columns": 6, "student": {"kind": "perceptron", "layers": [8], "batches": 300}},
}
COMMITTEE = {
    "kind": "committee",
    "members": [
        {"learner": {"kind": "perceptron", "layers": [16], "batches": 300}},
        {"learner": QUICK_VALUES["classifier"], "coarsest": 0},
    ],
}
QUICK = Settings.model_validate(QUICK_VALUES)


def quick(**changes):
    return Settings.model_validate(QUICK_VALUES | changes)


@dataclass
class Specimen:
    scan: np.ndarray
    truth: np.ndarray

    @property
    def sparse(self):
        labels = np.zeros_like(self.truth)
        labels[LABELLED] = self.truth[LABELLED]
        return labels


@dataclass
class Files:
    scan: Path
    train: Path
    truth: Path


def make_specimen(shape=(70, 45, 53), seed=0, noise=1500):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.standard_normal(shape), 4)
    classes = np.digitize(field, np.quantile(field, [0.45, 0.85]))
    scan = np.array([10_000, 14_000, 40_000])[classes] + rng.normal(0, noise, shape)
    return Specimen(scan.clip(0, 65535).astype(np.uint16), IDS[classes])


def write_stack(path, volume, **options):
    tifffile.imwrite(path, volume, photometric="minisblack", **options)
    return path


def write_slice(path, image):
    if path.suffix.lower() in (".jp2", ".j2k"):
        path.write_bytes(imagecodecs.jpeg2k_encode(image, codecformat=path.suffix[1:].lower(), reversible=True))
    else:
        tifffile.imwrite(path, image)


def write_slices(folder, volume, name="slice_{}.jp2", first=1):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(volume, first):
        write_slice(folder / name.format(number), image)
    return folder


def write_specimen(specimen, folder):
    return Files(
        write_slices(folder / "scan", specimen.scan),
        write_stack(folder / "train.tif", specimen.sparse),
        write_stack(folder / "truth.tif", specimen.truth),
    )


def ingested(runner, scan, root, voxel_size=None):
    project = Project.at(root)
    ingest(project, runner, open_stack(scan), voxel_size)
    build_pyramid(project, runner)
    return project


def labels_of(path, project, zero=None):
    return TrainingLabels(project, LabelFiles.open(path, project.info()), None, zero, ()).read()[0]


def stored(image, level=0):
    return store.open_level(image, level)[:]


def result_by_arrays(model, scan, given):
    """What a project's result must be: the model's labels, with those `given` on top before clean-up and after."""
    labels = np.where(given, given, model.model_copy(update={"islands": None}).segment(scan))
    return np.where(given, given, model.islands.clean(labels, Box.of(scan.shape))) if model.islands else labels


def tile_features(descriptions, volume, box=None, spacing=CUBIC):
    features = [Feature.model_validate(each).fitted(volume.astype(np.float32).ravel()) for each in descriptions]
    levels = Levels.build(volume, max(each.scale for each in features))
    return TileFeatures(FeatureBank(features, spacing).compute(levels, box or Box.of(volume.shape)))


def feature_volume(descriptions, volume, box=None, spacing=CUBIC):
    """(column, z, y, x)"""
    features = tile_features(descriptions, volume, box, spacing)
    return np.concatenate([slab.copy() for slab in features.slabs()], axis=1).reshape(-1, *features.shape)


def project_showing(runner, folder, labels, names=(), write=write_stack, suffix=".tif", voxel_size=None, **options):
    """A project whose result is exactly these labels. The scan is 100 times the label, plus up to 9."""
    folder.mkdir(exist_ok=True)
    scan = (100 * labels.astype(np.int16) + np.random.default_rng(0).integers(0, 10, labels.shape)).astype(np.int16)
    write(path := folder / f"scan{suffix}", scan)
    project = ingested(runner, path, folder / "project", voxel_size)
    settings = Settings(
        features=[{"kind": "voxel"}],
        classifier={"kind": "tree", "leaf_samples": 1},
        folds=0,
        drift=False,
        classes=names,
        samples_per_class=2000,
    )
    train(project, runner, labels_of(write_stack(folder / "labels.tif", labels), project, "background"), settings)
    segment(project, runner, SegmentOptions(**options))
    assert np.array_equal(stored(project.segmentation), labels)
    return project
