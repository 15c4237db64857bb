"""A network with its weights, and how it gives any box the same probabilities wherever blocks are cut."""

import functools
import itertools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field, SerializeAsAny

from ..core.arrays import Array, Floats, downloaded
from ..core.errors import InputError
from ..core.geometry import Box, Shape, as_shape
from ..core.records import Record, Vector
from ..imaging.volumes import Volume
from ..kernels.decisions import softmax
from .backend import computing_on
from .base import Topology

Forward = Callable[[Floats], Floats]
"""Scores from inputs, both (sample, ..., channel)."""

# The scan is mirrored this far. Beyond it, the network pads for itself, as it does around its training patches.
_MIRRORED = 8
_BATCH_BYTES = 2**26
_SIDE, _WIDE_SIDE, _LARGEST_CUBE = 512, 1024, 128
_FIELD_ROOM = 16
_IN_USE = threading.Lock()


class TrainedNetwork(Record):
    topology: SerializeAsAny[Topology]
    classes: int = Field(ge=2, le=255)
    centre: float
    spread: float = Field(gt=0)
    three_axes: bool = False
    weights: Vector
    """Each layer's, flattened and end to end."""
    shifts: tuple[float, ...] = Field(default=(), exclude_if=lambda shifts: not shifts)
    """By class: what is added to its log probability, so that its volume is right."""

    def normalised(self, grey: Array) -> Floats:
        """Metal and dense bone are drawn in, so that they cannot drown the rest."""
        return np.asarray(np.arcsinh((grey.astype(np.float32) - np.float32(self.centre)) / np.float32(self.spread)))

    @property
    def is_planar(self) -> bool:
        return self.topology.rank == 2 and not self.three_axes

    def _axes(self) -> range:
        return range(3 if self.three_axes and self.topology.rank == 2 else 1)

    def reads(self, box: Box, shape: Shape) -> Box:
        return functools.reduce(Box.joined, (self._window(box, shape, axis) for axis in self._axes()))

    def region_shape(self, voxels: float) -> Shape:
        """The wider, the less is spent on the halo."""
        if not self.is_planar:
            return as_shape([min(voxels ** (1 / 3), _LARGEST_CUBE)] * 3)
        side = _WIDE_SIDE if self.has_wide_halo else _SIDE
        return max(int(voxels / side**2), 1), side, side

    @property
    def _largest_part(self) -> Shape:
        """A region, with room for the halo of a random field."""
        return as_shape(side + _FIELD_ROOM for side in self.region_shape(2**30))

    def computed_voxels(self, box: Box, shape: Shape) -> int:
        """For which it runs, so as to give those of `box`."""
        windows = {axis: self._window(box, shape, axis) for axis in self._axes()}
        if self.topology.rank == 3:
            return windows[0].size
        return sum(window.size // window.shape[axis] * box.shape[axis] for axis, window in windows.items())

    @property
    def has_wide_halo(self) -> bool:
        return self.topology.footprint().halo > _SIDE // 4

    def working_bytes(self, box: Box, shape: Shape) -> int:
        window, footprint = self.reads(box, shape), self.topology.footprint(self.classes)
        at_once = window.size if self.topology.rank == 3 else window.size // min(window.shape)
        return int(12 * window.size + max(_BATCH_BYTES, at_once * footprint.bytes_per_voxel) + 8 * self.weights.nbytes)

    def _window(self, box: Box, shape: Shape, axis: int) -> Box:
        """It covers the halo, and lies on a grid of the network's stride that is the same for all boxes."""
        footprint, spans = self.topology.footprint(), []
        for each, ((start, stop), side) in enumerate(zip(box.ranges, shape, strict=True)):
            if each == axis and self.topology.rank == 2:
                spans.append((start - self.topology.neighbours, stop + self.topology.neighbours))
            else:
                low, high = max(start - footprint.halo, -_MIRRORED), min(stop + footprint.halo, side + _MIRRORED)
                spans.append(
                    (low - (low + _MIRRORED) % footprint.stride, high + (-_MIRRORED - high) % footprint.stride)
                )
        return Box(*map(as_shape, zip(*spans, strict=True)))

    def probabilities(self, volume: Volume, box: Box, device: str, forward: Forward | None = None) -> Floats:
        """(class, z, y, x), on the host. `forward` takes the place of the stored weights."""
        with _IN_USE, computing_on(device):
            forward = forward or _loaded(self.topology, self.classes, device).holding(self.weights)
            total = np.zeros((self.classes, *box.shape), np.float32)
            for part, axis in itertools.product(box.split_evenly(self._largest_part), self._axes()):
                window, out = self._window(part, volume.shape, axis), total[:, *part.inside(box)]
                values, inner = self.normalised(downloaded(volume.read(0, window))), part.inside(window)
                if self.topology.rank == 3:
                    out += _as_probabilities(forward(values[None, ..., None])[0][inner])
                else:
                    in_plane = [span for each, span in enumerate(inner) if each != axis]
                    self._add_slices(forward, np.moveaxis(values, axis, 0), in_plane, np.moveaxis(out, axis + 1, 1))
        if not self.shifts:
            return total / np.float32(len(self._axes()))
        total *= np.exp(np.array(self.shifts, np.float32))[:, None, None, None]
        return np.asarray(total / functools.reduce(np.add, total))  # `sum` would change its order with the shape.

    def _add_slices(self, forward: Forward, values: Floats, inner: list[slice], total: Floats) -> None:
        stacks = np.lib.stride_tricks.sliding_window_view(values, 2 * self.topology.neighbours + 1, axis=0)
        step = max(int(_BATCH_BYTES / (values[0].size * self.topology.footprint(self.classes).bytes_per_voxel)), 1)
        for start in range(0, len(stacks), step):
            scores = forward(np.ascontiguousarray(stacks[start : start + step]))
            total[:, start : start + step] += _as_probabilities(scores[:, *inner])


def _as_probabilities(scores: Floats) -> Floats:
    return softmax(np.array(np.moveaxis(scores, -1, 0), order="C"))


def forward_of(model: Any) -> Forward:
    import tensorflow

    signature = [tensorflow.TensorSpec(model.input_shape)]
    compiled = tensorflow.function(lambda inputs: model(inputs, training=False), input_signature=signature)
    return lambda inputs: compiled(inputs).numpy()


def _variables(model: Any) -> list[Any]:
    """In the order in which `Graph` made the layers. Keras's own order is not ours to keep."""
    return [each for layer in sorted(model.layers, key=lambda layer: layer.name) for each in layer.weights]


def flat_weights(model: Any) -> Floats:
    return np.concatenate([each.numpy().ravel() for each in _variables(model)])


def set_flat_weights(model: Any, weights: Floats) -> None:
    variables = _variables(model)
    ends = np.cumsum([math.prod(each.shape) for each in variables])
    if ends[-1] != len(weights):
        raise InputError("The model's weights do not fit its network. Copy the model file again, or train anew.")
    for variable, part in zip(variables, np.split(weights, ends[:-1]), strict=True):
        variable.assign(part.reshape(variable.shape))


class _Loaded:
    def __init__(self, topology: Topology, classes: int) -> None:
        self._model, self._weights = topology.built(classes), np.empty(0, np.float32)
        self._forward = forward_of(self._model)

    def holding(self, weights: Floats) -> Forward:
        if weights is not self._weights:
            set_flat_weights(self._model, weights)
            self._weights = weights
        return self._forward


@functools.lru_cache(maxsize=1)
def _loaded(topology: Topology, classes: int, device: str) -> _Loaded:
    return _Loaded(topology, classes)
