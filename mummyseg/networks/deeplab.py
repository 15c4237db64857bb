"""DeepLab V3+ on the aligned Xception (Chen et al. 2018)."""

from typing import Annotated, Literal

from pydantic import Field

from .base import Topology
from .graph import Graph, Node

_PUBLISHED_WIDTH = 32


class DeepLab(Topology):
    kind: str = "deeplab"
    width: int = Field(default=_PUBLISHED_WIDTH, ge=1, le=64)
    """Channels of the first layer. All others scale with it."""
    depth: int = Field(default=16, ge=0, le=32)
    """Blocks of the middle flow."""
    stride: Literal[4, 8, 16] = 16
    """Of the encoder's output. The decoder's is a quarter of it."""
    rates: tuple[Annotated[int, Field(ge=1, le=36)], ...] = Field(default=(6, 12, 18), min_length=1, max_length=6)

    def scores(self, graph: Graph, x: Node, classes: int) -> Node:
        def conv(x: Node, published: int, size: int = 1, step: int = 1) -> Node:
            channels = max(published * self.width // _PUBLISHED_WIDTH, 1)
            return graph.normalised(graph.conv(x, channels, size, step, bias=False))

        def separable(x: Node, published: int, step: int = 1, rate: int = 1) -> Node:
            return conv(graph.normalised(graph.depthwise(graph.relu(x), step, rate)), published)

        def block(x: Node, sizes: tuple[int, int, int], step: int = 1) -> tuple[Node, Node]:
            """Its result, and its last layer before any halving."""
            fine = separable(separable(x, sizes[0]), sizes[1])
            change = separable(fine, sizes[2], step)
            is_alike = (x.channels, x.stride) == (change.channels, change.stride)
            return graph.added(x if is_alike else conv(x, sizes[2], step=step), change), fine

        # A finer stride leaves out the first halvings.
        x = graph.relu(conv(graph.relu(conv(x, 32, 3, 1 + (self.stride > 8))), 64, 3))
        x, _ = block(x, (128,) * 3, 1 + (self.stride > 4))
        x, fine = block(x, (256,) * 3, 2)
        x, _ = block(x, (728,) * 3, 2)
        for _ in range(self.depth):
            x, _ = block(x, (728,) * 3)
        x, _ = block(x, (728, 1024, 1024))
        for published in (1536, 1536, 2048):
            x = separable(x, published, rate=2)
        x = graph.relu(x)
        # The mean of a window stands in for that of the whole image, which would differ from block to block.
        branches = [conv(graph.averaged(x, max(self.rates)), 256), conv(x, 256)]
        branches += [separable(x, 256, rate=rate) for rate in self.rates]
        x = graph.enlarged(graph.relu(conv(graph.relu(graph.joined(*branches)), 256)), 4)
        x = separable(separable(graph.joined(x, conv(fine, 48)), 256), 256)
        x = graph.conv(graph.relu(x), classes, 1)
        return graph.enlarged(x, x.stride) if x.stride > 1 else x
