"""The model, and how it labels any box of a volume."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from ..arrays import Array, Floats
from ..classes import MOST_CLASSES, LabelClass
from ..classifiers.base import require
from ..classifiers.decisions import decide
from ..cleanup.field import RandomField
from ..cleanup.islands import Islands
from ..components import Record
from ..errors import MummysegError
from ..features.bank import SLICE_TILE, TILE, FeatureBank
from ..features.tile import TileFeatures
from ..geometry import Box, Shape, Spacing, as_shape, describe_shape, relative_spacing
from ..volumes import Excerpt, Levels, Volume, mirror_part, mirrored_extent
from .grey import GreyChoice, GreyMap, GreyScale, Regraded, slice_profile
from .history import History
from .passes import ClassMap, Pass

_VOXEL_SIZE_TOLERANCE = 0.05
_REGION_PROBABILITIES = 2**25
_TILES: tuple[Shape, ...] = TILE, (32, 64, 128), (32, 64, 64)
_TILE_BYTES = 2**29


class Model(Record):
    format: Literal[1] = 1
    classes: tuple[LabelClass, ...] = Field(min_length=2, max_length=MOST_CLASSES)
    voxel_size_um: Spacing | None
    grey: GreyScale
    passes: tuple[Pass, ...] = Field(min_length=1)
    field: RandomField | None = None
    islands: Islands | None = None
    history: History | None = None
    """How it was trained. Labels do not depend on it."""

    def segment(self, scan: Array, voxel_size_um: Spacing | None = None, grey: GreyChoice = "check") -> Array:
        """Label a (z, y, x) array in this process, as `mummyseg segment` would. By default, its voxels are
        taken to be of the model's size."""
        if scan.ndim != 3 or not scan.size or scan.dtype.kind not in "iuf" or not np.isfinite(scan).all():
            raise MummysegError(
                f"The array is {describe_shape(scan.shape)} {scan.dtype}. Give finite grey values as (z, y, x)."
            )
        self.check_voxel_size(voxel_size_um or self.voxel_size_um)
        grey_map = self.grey.map_for(np.array([slice_profile(image) for image in scan]), grey)
        whole = Box.of(scan.shape)
        volume = Regraded(Levels.build(scan, max(self.reads(whole, whole.shape))), grey_map)
        labels = np.empty(scan.shape, self.ids.dtype)
        for region, probabilities in self.regions(volume, whole):
            labels[region.slices] = self.ids.take(decide(probabilities)[0])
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
        require(not self.passes[0].context and min(self.voxel_size_um or (1,)) > 0)
        for each in self.passes:
            each.check(self.classes, self.spacing)

    def check_voxel_size(self, size: Spacing | None) -> None:
        """Where the model knows no size, only the voxels' proportions can be compared."""
        known = self.voxel_size_um
        trained = f"voxels of {describe_shape(f'{side:g}' for side in known)} µm" if known else "cubic voxels"
        if known and not size:
            raise MummysegError(
                f"The model was trained on {trained}. Give this scan's --voxel-size to `ingest` or `run`."
            )
        if size and np.abs(np.divide(size, known or min(size)) - 1).max() > _VOXEL_SIZE_TOLERANCE:
            raise MummysegError(
                f"The model was trained on {trained}, but this scan's are "
                f"{describe_shape(f'{side:g}' for side in size)} µm. Train a model on this scan, or resample it."
            )

    def reads(self, box: Box, shape: Shape) -> dict[int, Box]:
        """What labelling `box` reads from each level of the scan."""
        reads = {}
        if self.field:
            reads[0] = box.grown(self.field.halo)
            box = mirrored_extent(reads[0], shape)
        for each in reversed(self.passes):
            for level, read in FeatureBank(each.features, self.spacing).reads(box).items():
                reads[level] = read.joined(reads.get(level, read))
            box = mirrored_extent(each.context_box(box, self.spacing), shape)
        return reads

    def view(self, levels: Levels, grey: GreyMap, box: Box) -> Volume:
        """All that labelling `box` needs of a stored scan, read at once."""
        return Regraded(Excerpt(levels, self.reads(box, levels.shape)), grey)

    def regions(self, volume: Volume, box: Box) -> Iterator[tuple[Box, Floats]]:
        """The final probabilities (class, z, y, x) of `box`, in parts of bounded size."""
        for region in box.split_evenly(self.region_shape()):
            if self.field:
                grown = region.grown(self.field.halo)
                yield (
                    region,
                    self.field.smooth(self.mirrored(volume, grown), volume.read(0, grown), self.spacing),
                )
            else:
                yield region, self.probabilities(volume, region)

    def tile_shape(self) -> Shape:
        """Smaller for a model with very many columns."""
        banks = [FeatureBank(self.passes[-1].features, self.spacing)]
        if context := self.passes[-1].context:
            banks += [FeatureBank(context, self.spacing)] * len(self.classes)
        fitting = (tile for tile in _TILES if sum(bank.bytes_for(Box.of(tile)) for bank in banks) <= _TILE_BYTES)
        return next(fitting, _TILES[-1])

    def region_shape(self) -> Shape:
        """One tile, unless probabilities have a halo, whose cost a larger region spreads."""
        voxels = _REGION_PROBABILITIES / len(self.classes)
        if len(self.passes) == 1 and not self.field and voxels >= np.prod(TILE):
            return self.tile_shape()
        return as_shape([voxels ** (1 / 3)] * 3)

    def probabilities(self, volume: Volume, box: Box) -> Floats:
        """The last pass's, before the random field."""
        parts = ((tile, self.passes[-1].probabilities(features)) for tile, features in self.features(volume, box))
        result = np.empty((len(self.classes), *box.shape), np.float32)
        for tile, probabilities in parts:
            if tile == box:
                return probabilities
            result[:, *tile.inside(box)] = probabilities
        return result

    def mirrored(self, volume: Volume, box: Box) -> Floats:
        """As `probabilities`, for a box that may reach outside the volume."""
        extent = mirrored_extent(box, volume.shape)
        return mirror_part(self.probabilities(volume, extent), extent, box)

    def features(self, volume: Volume, box: Box) -> Iterator[tuple[Box, TileFeatures]]:
        """What the last pass sees, tile by tile. Training and prediction both come through here."""
        *earlier, last = self.passes
        maps = []
        if earlier:
            around = last.context_box(box, self.spacing)
            probabilities = self.model_copy(update={"passes": tuple(earlier)}).mirrored(volume, around)
            maps = [ClassMap(values, around, volume.shape) for values in probabilities]
        for tile in box.split_evenly(self.tile_shape() if box.shape[0] > 1 else SLICE_TILE):
            yield tile, last.tile_features(volume, maps, tile, self.spacing)
