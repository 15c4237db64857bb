"""The model, and how it labels any box of a volume."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
from pydantic import Field

from ..classifiers.base import require
from ..core.arrays import Array, Floats, downloaded
from ..core.classes import MOST_CLASSES, LabelClass
from ..core.devices import CPU, Device, DeviceName, usable_device
from ..core.errors import MummysegError
from ..core.geometry import Box, Shape, Spacing, as_shape, describe_shape, relative_spacing
from ..core.records import Record
from ..features.bank import SLICE_TILE, FeatureBank
from ..features.tile import TileFeatures
from ..features.voxel import Voxel
from ..imaging.no_data import fill_scan
from ..imaging.volumes import Excerpt, Levels, Volume, mirror_part, mirrored_extent
from ..kernels.decisions import decide
from ..networks.trained import TrainedNetwork
from ..postprocessing.field import RandomField
from ..postprocessing.islands import Islands
from .grey import OWN_MODEL, GreyChoice, GreyMap, GreyScale, GreyMapped, ScanGreys
from .history import History
from .passes import ClassMap, Pass

_VOXEL_SIZE_TOLERANCE = 0.05
_COMPARED_BINS, _LEAST_OVERLAP = 24, 0.98
_ARRAY_BLOCK: Shape = (256, 512, 512)


class Model(Record):
    format: Literal[1, 2] = 2
    classes: tuple[LabelClass, ...] = Field(min_length=2, max_length=MOST_CLASSES)
    voxel_size_um: Spacing | None
    grey: GreyScale
    passes: tuple[Pass, ...]
    network: TrainedNetwork | None = Field(default=None, exclude_if=lambda network: network is None)
    """In place of any passes."""
    field: RandomField | None = None
    islands: Islands | None = None
    history: History | None = None
    """How it was trained. Labels do not depend on it."""

    def segment(
        self, scan: Array, voxel_size_um: Spacing | None = None, grey: GreyChoice = "check", device: DeviceName = "cpu"
    ) -> Array:
        """Label a (z, y, x) array in this process, as `mummyseg segment` would. By default, its voxels are
        taken to be of the model's size."""
        if scan.ndim != 3 or not scan.size or scan.dtype.kind not in "iuf":
            raise InputError(
                f"The array is {describe_shape(scan.shape)} {scan.dtype}. Give grey values as (z, y, x)."
            )
        self.check_voxel_size(voxel_size_um or self.voxel_size_um)
        scan = fill_scan(scan)
        grey_map = self.grey_map(ScanGreys.of(scan), grey)
        whole, place = Box.of(scan.shape), usable_device(device)
        levels = Levels.build(scan, max(self.reads(whole, whole.shape)), place)
        labels = np.empty(scan.shape, self.ids.dtype)
        for block in whole.split_evenly(_ARRAY_BLOCK):
            with self.view(levels, grey_map, block, place) as volume:
                for region, probabilities in self.regions(volume, block, place):
                    labels[region.slices] = self.ids.take(downloaded(decide(probabilities)[0]))
        return self.islands.clean(labels, whole) if self.islands else labels

    @property
    def ids(self) -> Array:
        ids = [each.id for each in self.classes]
        return np.array(ids, np.min_scalar_type(max(ids)))

    @property
    def spacing(self) -> Spacing:
        return relative_spacing(self.voxel_size_um)

    def columns(self) -> list[str]:
        """The names of what the last pass sees."""
        return self.passes[-1].columns(self.classes, self.spacing)

    def check(self) -> None:
        require(min(self.voxel_size_um or (1,)) > 0 and bool(self.passes) != bool(self.network))
        require(self.network.classes == len(self.classes) if self.network else not self.passes[0].context)
        require(all(len(each.shifts) in (0, len(self.classes)) for each in (self.network, self.field) if each))
        for each in self.passes:
            each.check(self.classes, self.spacing)

    def check_voxel_size(self, size: Spacing | None) -> None:
        check_voxel_size(self.voxel_size_um, size)

    def grey_map(self, greys: ScanGreys, choice: GreyChoice) -> GreyMap:
        """For a scan that is new to the model."""
        found = self.grey.map_for(greys, choice)
        if choice == "match" and not self.grey.signature and not self._has_histogram_of(greys, found):
            raise MismatchError(
                "The model holds too little of its own scan's greys to match this scan's safely. Train it again with "
                f"this release. {OWN_MODEL}"
            )
        return found

    def _has_histogram_of(self, greys: ScanGreys, grey: GreyMap) -> bool:
        """Two scans' ends are the same materials if all between agrees too. The kept samples tell."""
        if not self.history or not self.history.kept or not isinstance(self.passes[0].features[0], Voxel):
            return False
        kept, values = self.history.kept[0], np.concatenate([each.ravel() for each in greys.windows(grey.offsets)])
        edges = np.linspace(self.grey.dark, self.grey.bright, _COMPARED_BINS + 1)[1:-1]
        own, other = (
            np.bincount(np.digitize(each, edges), weights, _COMPARED_BINS)
            for each, weights in ((kept.features[:, 0], kept.voxels), (values * grey.gain, None))
        )
        return bool(np.sqrt(own / own.sum() * other / other.sum()).sum() >= _LEAST_OVERLAP)

    def reads(self, box: Box, shape: Shape) -> dict[int, Box]:
        """What labelling `box` reads from each level of the scan."""
        reads = {}
        if self.field:
            reads[0] = box.grown(self.field.halo)
            box = mirrored_extent(reads[0], shape)
        if self.network:
            read = self.network.reads(box, shape)
            reads[0] = read.joined(reads.get(0, read))
        for each in reversed(self.passes):
            for level, read in FeatureBank(each.features, self.spacing).reads(box).items():
                reads[level] = read.joined(reads.get(level, read))
            box = mirrored_extent(each.context_box(box, self.spacing), shape)
        return reads

    @contextmanager
    def view(self, levels: Levels, grey: GreyMap, box: Box, device: Device) -> Iterator[Volume]:
        """All that labelling `box` needs of a scan, read at once, and then a turn on the device."""
        excerpt = Excerpt(levels, self.reads(box, levels.shape))
        with excerpt.on(device):
            yield GreyMapped(excerpt, grey)

    def regions(self, volume: Volume, box: Box, device: Device = CPU) -> Iterator[tuple[Box, Floats]]:
        """The final probabilities (class, z, y, x) of `box`, in parts of bounded size."""
        for region in box.split_evenly(self.region_shape(device)):
            if self.field:
                grown = region.grown(self.field.halo)
                yield (
                    region,
                    self.field.smooth(self.mirrored(volume, grown, device), volume.read(0, grown), self.spacing),
                )
            else:
                yield region, self.probabilities(volume, region, device)

    def worked_on(self, box: Box, shape: Shape) -> Box:
        """Where voxels are classified so that those of `box` can be."""
        if self.network:
            return self.network.reads(box, shape)
        return self.passes[-1].context_box(box, self.spacing).clipped(shape)

    def tile_shape(self, device: Device = CPU) -> Shape:
        """Smaller for a model with very many columns."""
        banks = [FeatureBank(self.passes[-1].features, self.spacing)]
        if context := self.passes[-1].context:
            banks += [FeatureBank(context, self.spacing)] * len(self.classes)
        room = device.tile_bytes()
        for tile in map(Box.of, device.tiles):
            if sum(bank.bytes_for(tile) for bank in banks) + device.classifier_bytes * tile.size <= room:
                break
        return tile.shape

    def region_shape(self, device: Device = CPU) -> Shape:
        """One tile, unless probabilities have a halo, whose cost a larger region spreads."""
        if self.network:
            return self.network.region_shape(device.region_probabilities() / len(self.classes))
        voxels, tile = device.region_probabilities() / len(self.classes), self.tile_shape(device)
        if len(self.passes) == 1 and not self.field and voxels >= np.prod(tile):
            return tile
        return as_shape([voxels ** (1 / 3)] * 3)

    def probabilities(self, volume: Volume, box: Box, device: Device = CPU) -> Floats:
        """The last pass's, before the random field."""
        if self.network:
            return device.uploaded(self.network.probabilities(volume, box, device.name))
        for tile, features in self.features(volume, box, device):
            probabilities = self.passes[-1].probabilities(features)
            del features  # Or two tiles' would be alive at once.
            if tile == box:
                return probabilities
            if tile.start == box.start:
                result = np.empty((len(self.classes), *box.shape), np.float32, like=probabilities)
            result[:, *tile.inside(box)] = probabilities
        return result

    def mirrored(self, volume: Volume, box: Box, device: Device = CPU) -> Floats:
        """As `probabilities`, for a box that may reach outside the volume."""
        extent = mirrored_extent(box, volume.shape)
        return mirror_part(self.probabilities(volume, extent, device), extent, box)

    def features(self, volume: Volume, box: Box, device: Device = CPU) -> Iterator[tuple[Box, TileFeatures]]:
        """What the last pass sees, tile by tile. Training and prediction both come through here."""
        *earlier, last = self.passes
        maps = []
        if earlier:
            around = last.context_box(box, self.spacing)
            probabilities = self.model_copy(update={"passes": tuple(earlier)}).mirrored(volume, around, device)
            maps = [ClassMap(values, around, volume.shape) for values in probabilities]
        for tile in box.split_evenly(self.tile_shape(device) if min(box.shape) > 1 else SLICE_TILE):
            yield tile, last.tile_features(volume, maps, tile, self.spacing)


def check_voxel_size(known: Spacing | None, size: Spacing | None) -> None:
    """Where the model knows no size, only the voxels' proportions can be compared."""
    trained = f"voxels of {describe_shape(f'{side:g}' for side in known)} µm" if known else "cubic voxels"
    if known and not size:
        raise MismatchError(f"The model was trained on {trained}. Give this scan's --voxel-size to `ingest` or `run`.")
    if size and np.abs(np.divide(size, known or min(size)) - 1).max() > _VOXEL_SIZE_TOLERANCE:
        raise MismatchError(
            f"The model was trained on {trained}, but this scan's are "
            f"{describe_shape(f'{side:g}' for side in size)} µm. Train a model on this scan, or resample it."
        )
