"""The fully convolutional network FCN-8s on VGG16 (Shelhamer et al. 2017)."""

from pydantic import Field

from .base import Topology
from .graph import Graph, Node

_VGG16 = ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3))
"""By level: the multiple of the width, and the convolutions."""
_FUSED_LEVELS = 3


class FullyConvolutional(Topology):
    kind: str = "fcn"
    width: int = Field(default=64, ge=1, le=64)
    depth: int = Field(default=5, ge=_FUSED_LEVELS, le=len(_VGG16))
    dropout: float = Field(default=0.5, ge=0, lt=1)

    def scores(self, graph: Graph, x: Node, classes: int) -> Node:
        pools = []
        for multiple, count in _VGG16[: self.depth]:
            for _ in range(count):
                x = graph.relu(graph.conv(x, multiple * self.width))
            pools.append(x := graph.pooled(x))
        wide = 2 * self.width << self.depth
        for size in (7, 1):
            x = graph.dropout(graph.relu(graph.conv(x, wide, size)), self.dropout)
        x = graph.conv(x, classes, 1)
        for pool in reversed(pools[-_FUSED_LEVELS:-1]):
            x = graph.added(graph.transposed(x, classes, 4), graph.conv(pool, classes, 1))
        return graph.transposed(x, classes, 2 * x.stride, x.stride)
