"""The steps that networks are built from. They note how far each output sees, also without Keras."""

from dataclasses import dataclass, replace
from typing import Any

_MOMENTUM = 0.9


@dataclass(frozen=True)
class Node:
    tensor: Any
    channels: int
    stride: int = 1
    """The side of its cells, in voxels."""
    reach: int = 0
    """How far beyond its cell a value may depend on the input."""


class Graph:
    def __init__(self, dimensions: int, layers: Any = None) -> None:
        """`layers` is Keras's module of that name. Without it, nothing is built."""
        self._dimensions, self._layers = dimensions, layers
        self.coarsest, self.floats_per_voxel, self._count = 1, 0.0, 0

    def conv(self, x: Node, channels: int, size: int = 3, step: int = 1, rate: int = 1, bias: bool = True) -> Node:
        result = Node(None, channels, x.stride * step, x.reach + size // 2 * rate * x.stride)
        options = {"dilation_rate": rate, "use_bias": bias, "kernel_initializer": self._seeded("HeNormal")}
        return self._apply(result, x, "Conv{}D", channels, size, step, "same", **options)

    def depthwise(self, x: Node, step: int = 1, rate: int = 1) -> Node:
        result = Node(None, x.channels, x.stride * step, x.reach + rate * x.stride)
        options = {"dilation_rate": rate, "use_bias": False, "depthwise_initializer": self._seeded("GlorotUniform")}
        return self._apply(result, x, "DepthwiseConv{}D", 3, step, "same", **options)

    def transposed(self, x: Node, channels: int, size: int = 2, step: int = 2) -> Node:
        stride = x.stride // step
        result = Node(None, channels, stride, x.reach + x.stride - stride + (size > step) * x.stride)
        options = {"kernel_initializer": self._seeded("GlorotUniform")}
        return self._apply(result, x, "Conv{}DTranspose", channels, size, step, "same", **options)

    def enlarged(self, x: Node, factor: int) -> Node:
        result = Node(None, x.channels, x.stride // factor, x.reach + 2 * x.stride - x.stride // factor)
        return self._apply(result, x, "UpSampling{}D", factor, interpolation="bilinear")

    def pooled(self, x: Node) -> Node:
        return self._apply(replace(x, stride=2 * x.stride), x, "MaxPooling{}D", 2)

    def averaged(self, x: Node, radius: int) -> Node:
        result = replace(x, reach=x.reach + radius * x.stride)
        return self._apply(result, x, "AveragePooling{}D", 2 * radius + 1, 1, "same")

    def normalised(self, x: Node) -> Node:
        return self._apply(x, x, "BatchNormalization", momentum=_MOMENTUM)

    def relu(self, x: Node) -> Node:
        return self._apply(x, x, "ReLU")

    def activated(self, x: Node) -> Node:
        return self.relu(self.normalised(x))

    def dropout(self, x: Node, rate: float) -> Node:
        return self._apply(x, x, "Dropout", rate, seed=self._count) if rate else x

    def joined(self, *nodes: Node) -> Node:
        return self._merge("Concatenate", nodes, sum(node.channels for node in nodes))

    def added(self, *nodes: Node) -> Node:
        return self._merge("Add", nodes, nodes[0].channels)

    def _seeded(self, initializer: str) -> dict[str, Any]:
        """Keras would draw the seed from Python's one generator, on which the threads of Dask and Prefect draw too."""
        return {"class_name": initializer, "config": {"seed": self._count}}

    def _merge(self, name: str, nodes: tuple[Node, ...], channels: int) -> Node:
        result = Node([node.tensor for node in nodes], channels, nodes[0].stride, max(node.reach for node in nodes))
        return self._apply(result, result, name) if len(nodes) > 1 else nodes[0]

    def _apply(self, result: Node, x: Node, name: str, *arguments: Any, **options: Any) -> Node:
        self.coarsest = max(self.coarsest, result.stride)
        self.floats_per_voxel = max(self.floats_per_voxel, result.channels / result.stride**self._dimensions)
        if not self._layers:
            return result
        self._count += 1
        layer = getattr(self._layers, name.format(self._dimensions))(
            *arguments, name=f"step{self._count:05}", **options
        )
        return replace(result, tensor=layer(x.tensor))
