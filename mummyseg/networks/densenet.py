"""The fully convolutional DenseNet (Jégou et al. 2017). At its defaults it is FC-DenseNet103."""

from pydantic import Field

from .base import Topology
from .graph import Graph, Node

_LAYERS_BY_LEVEL = (4, 5, 7, 10, 12, 15)


class DenseNet(Topology):
    kind: str = "densenet"
    width: int = Field(default=16, ge=1, le=64)
    """The growth rate: the channels that each layer adds."""
    depth: int = Field(default=5, ge=1, le=5)
    layers: int | None = Field(default=None, ge=1, le=20)
    """Of each dense block, in place of the published numbers."""
    dropout: float = Field(default=0.2, ge=0, lt=1)

    def scores(self, graph: Graph, x: Node, classes: int) -> Node:
        def layer(x: Node, channels: int, size: int) -> Node:
            return graph.dropout(graph.conv(graph.activated(x), channels, size), self.dropout)

        def block(x: Node, level: int) -> tuple[Node, Node]:
            """All channels, and the new ones alone."""
            new = []
            for _ in range(self.layers or _LAYERS_BY_LEVEL[level]):
                new.append(layer(x, self.width, 3))
                x = graph.joined(x, new[-1])
            return x, graph.joined(*new)

        x, skips = graph.conv(x, 3 * self.width), []
        for level in range(self.depth):
            skips.append(block(x, level)[0])
            x = graph.pooled(layer(skips[-1], skips[-1].channels, 1))
        x, new = block(x, self.depth)
        for level in reversed(range(self.depth)):
            x, new = block(graph.joined(graph.transposed(new, new.channels, 3), skips[level]), level)
        return graph.conv(x, classes, 1)
