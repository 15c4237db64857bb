"""U-Net, in 2D (Ronneberger et al. 2015) and 3D (Çiçek et al. 2016), with padded convolutions."""

from typing import Literal, Self

from pydantic import Field, model_validator

from .base import Topology
from .graph import Graph, Node


class UNet(Topology):
    kind: str = "unet"
    width: int = Field(default=64, ge=1, le=128)
    """Channels of the first level. Each further one doubles them."""
    depth: int = Field(default=4, ge=1, le=5)
    """How often it halves the image."""
    dimensions: Literal[2, 3] = 2
    batch_norm: bool = True

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        if self.dimensions == 3 and self.neighbours:
            raise ValueError("a 3D network takes no neighbours")
        return self

    @property
    def rank(self) -> int:
        return self.dimensions

    def scores(self, graph: Graph, x: Node, classes: int) -> Node:
        def block(x: Node, level: int) -> Node:
            for _ in range(2):
                x = graph.conv(x, self.width << level, bias=not self.batch_norm)
                x = graph.activated(x) if self.batch_norm else graph.relu(x)
            return x

        skips = []
        for level in range(self.depth):
            skips.append(block(x, level))
            x = graph.pooled(skips[-1])
        x = block(x, self.depth)
        for level in reversed(range(self.depth)):
            x = block(graph.joined(graph.transposed(x, self.width << level), skips[level]), level)
        return graph.conv(x, classes, 1)
