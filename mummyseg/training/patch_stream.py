"""Batches of augmented patches, streamed from the store. Memory holds one epoch's windows, however many labels."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Floats, packed
from ..core.geometry import Box, as_shape
from ..core.planes import axis_and_index
from ..model.grey import GreyMapped
from ..networks.augmenting import augmented
from ..networks.protocol import Protocol
from ..networks.trained import TrainedNetwork
from .labels import Patch, corners_of, touching
from .patches import ScanReader, class_counts

_POOL_BYTES = 2**28
_FEWEST_STEPS = 10
_CENTRES = 2000
_JITTER = 0.35


@dataclass(frozen=True, eq=False)
class LabelledPatches:
    """Labelled patches of one scan."""

    source: ScanReader
    patches: Sequence[Patch]
    ids: Sequence[int]
    """Those that count, since 0 may not."""
    whole: Sequence[int] = ()
    """The planes that have more than strokes."""

    @functools.cached_property
    def _corners(self) -> Array:
        return corners_of(patch.box for patch in self.patches)

    def within(self, box: Box) -> list[Patch]:
        return [self.patches[index] for index in touching(self._corners, box)]


@dataclass(frozen=True)
class _Window:
    """A patch with its surroundings, as (row, column, slice)."""

    grey: Floats
    classes: Array
    centres: dict[int, Array]
    """By class: rows and columns of some of its voxels."""
    axis: int


class PatchStream:
    def __init__(self, network: TrainedNetwork, ids: Sequence[int], protocol: Protocol) -> None:
        self._network, self._ids, self._protocol = network, list(ids), protocol
        stride = network.topology.footprint().stride
        self.side = -(-protocol.patch // stride) * stride
        self._is_3d = network.topology.rank == 3
        self._pool: dict[tuple[LabelledPatches, int], _Window] = {}

    def counts(self, labelled_sets: Sequence[LabelledPatches]) -> Array:
        """Voxels by (patch, class)."""
        return np.vstack(
            [class_counts(each.patches, self._ids) * np.isin(self._ids, each.ids) for each in labelled_sets]
        )

    def batches(
        self, given: Sequence[LabelledPatches], pseudo_labelled: Sequence[LabelledPatches], steps: int, epoch: int
    ) -> Iterator[tuple[Floats, Array]]:
        """`pseudo_labelled` are model-labelled."""
        rng, due = np.random.default_rng(epoch), 0
        for step in range(steps):
            if step == due:
                earlier, self._pool = self._pool, {}
                pools = [
                    self._drawn(labelled_sets, earlier, rng)
                    for labelled_sets in (given, pseudo_labelled)
                    if labelled_sets
                ]
                earlier.clear()
                # Where not all labels fit, others take their turn once these have been covered.
                covering = int(pools[0][1].sum()) // (self.side**2 * self._protocol.batch_size)
                is_all = len(pools[0][0]) == sum(len(each.patches) for each in given)
                due = steps if is_all else step + max(covering, _FEWEST_STEPS)
            is_pseudo = (rng.random(self._protocol.batch_size) < self._protocol.model_labelled) & bool(pseudo_labelled)
            inputs, classes = zip(*(self._sample(*pools[int(each)], rng) for each in is_pseudo), strict=True)
            yield np.array(inputs), np.array(classes)

    def _drawn(
        self,
        labelled_sets: Sequence[LabelledPatches],
        earlier: dict[tuple[LabelledPatches, int], _Window],
        rng: np.random.Generator,
    ) -> tuple[list[_Window], Array]:
        """As many windows as fit, the richer in rare classes the likelier, with their voxels by class."""
        keys = [(each, index) for each in labelled_sets for index in range(len(each.patches))]
        counts = self.counts(labelled_sets)
        interest = (counts / np.maximum(counts.sum(axis=0), 1)).sum(axis=1)
        interest = interest if self._protocol.rare_share else np.sign(interest)
        windows, chosen, held = [], [], 0
        for place in np.argsort(rng.exponential(size=len(keys)) / np.maximum(interest, 1e-30))[
            : np.count_nonzero(interest)
        ]:
            self._pool[keys[place]] = window = earlier.pop(keys[place], None) or self._read(*keys[place])
            windows.append(window)
            chosen.append(place)
            if (held := held + window.grey.nbytes + window.classes.nbytes) >= _POOL_BYTES:
                break
        return windows, counts[chosen]

    def _read(self, labelled: LabelledPatches, index: int) -> _Window:
        patch, margin = labelled.patches[index], self.side // 2
        axis, across = (
            axis_and_index(patch.plane)[0],
            3 * self.side // 4 if self._is_3d else self._network.topology.neighbours,
        )
        box = patch.box.grown(as_shape(across if each == axis else margin for each in range(3)))
        marked = box if self._is_3d else patch.box.grown(as_shape(0 if each == axis else margin for each in range(3)))
        classes, places = np.full(marked.shape, -1, np.int16), np.append(np.searchsorted(self._ids, labelled.ids), -1)
        for other in labelled.within(marked):
            shared = other.box.shared_with(marked)
            classes[shared.inside(marked)] = places[other.classes(labelled.ids)[shared.inside(other.box)]]
        grey = GreyMapped(labelled.source.open_levels(), labelled.source.grey).read(0, box)
        own, rng = places[patch.classes(labelled.ids).squeeze(axis)], np.random.default_rng(index)
        centres = {
            int(each): rng.choice(np.argwhere(own == each), _CENTRES) + margin for each in np.unique(own[own >= 0])
        }
        return _Window(
            self._network.normalised(packed(np.moveaxis(grey, axis, -1))),
            packed(np.moveaxis(classes, axis, -1)),
            centres,
            axis,
        )

    def _sample(self, windows: list[_Window], counts: Array, rng: np.random.Generator) -> tuple[Floats, Array]:
        sizes = counts.sum(axis=0)
        chances = sizes > 0 if rng.random() < self._protocol.rare_share else sizes
        wanted = int(rng.choice(len(sizes), p=chances / chances.sum()))
        window = windows[rng.choice(len(windows), p=counts[:, wanted] / sizes[wanted])]
        centre = rng.choice(window.centres[wanted]) + np.rint(self.side * rng.uniform(-_JITTER, _JITTER, 2))
        grey, classes = augmented(window.grey, window.classes, centre, self.side, self._protocol.augment, rng)
        if not self._is_3d:
            return grey, classes[..., 0]
        first = rng.integers(grey.shape[2] - self.side + 1)
        grey, classes = (np.moveaxis(each[..., first : first + self.side], -1, window.axis) for each in (grey, classes))
        return grey[..., None], classes
