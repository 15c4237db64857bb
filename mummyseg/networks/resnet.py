"""An encoder-decoder of residual blocks (He et al. 2016), with skips between its halves."""

from pydantic import Field

from .base import Topology
from .graph import Graph, Node


class ResNet(Topology):
    kind: str = "resnet"
    width: int = Field(default=16, ge=1, le=128)
    depth: int = Field(default=4, ge=1, le=5)
    blocks: int = Field(default=2, ge=1, le=6)
    """On each level above the lowest, on the way down and again on the way up."""

    def scores(self, graph: Graph, x: Node, classes: int) -> Node:
        def stage(x: Node, level: int, blocks: int) -> Node:
            channels = self.width << level
            for _ in range(blocks):
                change = graph.activated(graph.conv(x, channels, bias=False))
                change = graph.normalised(graph.conv(change, channels, bias=False))
                x = graph.relu(graph.added(x if x.channels == channels else graph.conv(x, channels, 1), change))
            return x

        skips = []
        for level in range(self.depth):
            skips.append(stage(x, level, self.blocks))
            x = graph.pooled(skips[-1])
        x = stage(x, self.depth, 1)
        for level in reversed(range(self.depth)):
            x = stage(graph.joined(graph.transposed(x, self.width << level), skips[level]), level, self.blocks)
        return graph.conv(x, classes, 1)
