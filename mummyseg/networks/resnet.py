"""An encoder-decoder of residual blocks (He et al. 2016), with skips between its halves."""

from typing import Self

from pydantic import Field

from .base import Topology
from .graph import Graph, Node


class ResNet(Topology):
    kind: str = "resnet"
    width: int = Field(default=16, ge=1, le=128)
    depth: int = Field(default=4, ge=1, le=5)
    blocks: int = Field(default=2, ge=1, le=6)
    """On each level above the lowest, on the way down and again on the way up."""
    last_relu: bool | None = Field(default=None, exclude_if=lambda last_relu: last_relu is None)
    """A stored network that does not say has one."""

    def for_training(self) -> Self:
        """Behind a last ReLU, two classes can switch all channels off, and then no gradient ever parts them."""
        return self.replaced(last_relu=bool(self.last_relu))

    def scores(self, graph: Graph, x: Node, classes: int) -> Node:
        def stage(x: Node, level: int, blocks: int) -> Node:
            """It ends before its last ReLU."""
            channels = self.width << level
            for block in range(blocks):
                x = graph.relu(x) if block else x
                change = graph.activated(graph.conv(x, channels, bias=False))
                change = graph.normalised(graph.conv(change, channels, bias=False))
                x = graph.added(x if x.channels == channels else graph.conv(x, channels, 1), change)
            return x

        skips = []
        for level in range(self.depth):
            skips.append(graph.relu(stage(x, level, self.blocks)))
            x = graph.pooled(skips[-1])
        x = stage(x, self.depth, 1)
        for level in reversed(range(self.depth)):
            x = graph.transposed(graph.relu(x), self.width << level)
            x = stage(graph.joined(x, skips[level]), level, self.blocks)
        return graph.conv(x if self.last_relu is False else graph.relu(x), classes, 1)
