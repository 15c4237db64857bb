"""What every topology declares."""

import functools
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field

from ..core.records import Component
from .backend import load_keras
from .graph import Graph, Node

# Of its largest layer, that are alive at once.
_COPIES = 5


@dataclass(frozen=True)
class Footprint:
    halo: int
    """How far a voxel's result can depend on others, within the slice or, in 3D, all round."""
    stride: int
    """A window's corner and sides must be multiples of this."""
    bytes_per_voxel: float


class Topology(Component):
    """A fully convolutional network. Its defaults are the published size."""

    neighbours: int = Field(default=0, ge=0, le=16)
    """Slices on each side, which a 2D network gets as channels."""

    @property
    def rank(self) -> int:
        return 2

    @abstractmethod
    def scores(self, graph: Graph, x: Node, classes: int) -> Node:
        """Each voxel's score for each class, before the softmax."""

    def for_training(self) -> Self:
        """With all settled that a new network does otherwise than one stored by an earlier release."""
        return self

    def built(self, classes: int) -> Any:
        keras = load_keras()
        inputs = keras.Input((*[None] * self.rank, channels := 2 * self.neighbours + 1))
        return keras.Model(inputs, self.scores(Graph(self.rank, keras.layers), Node(inputs, channels), classes).tensor)

    def footprint(self, classes: int = 2) -> Footprint:
        return _footprint(self, classes)


@functools.cache
def _footprint(topology: Topology, classes: int) -> Footprint:
    graph = Graph(topology.rank)
    scores = topology.scores(graph, Node(None, 2 * topology.neighbours + 1), classes)
    return Footprint(scores.reach, graph.coarsest, 4 * _COPIES * graph.floats_per_voxel)
