"""A Markov random field that draws neighbours to one class, except across edges in the scan."""

import numpy as np
from pydantic import Field

from ..arrays import Array, Floats
from ..classifiers.decisions import softmax
from ..compiled import kernel
from ..components import Record
from ..filters import trimmed
from ..geometry import Shape, Spacing

_LEAST_PROBABILITY = np.float32(1e-6)


class RandomField(Record):
    """A contrast-sensitive Potts model over face neighbours, solved by mean-field steps.

    All voxels step at once, so influence travels one voxel a step, and that halo makes blocks exact.
    """

    strength: float = Field(gt=0)
    contrast: float = Field(gt=0)
    """The grey step at which a bond falls to half."""
    steps: int = Field(default=5, ge=1, le=32)

    @property
    def halo(self) -> Shape:
        return self.steps, self.steps, self.steps

    def smooth(self, probabilities: Floats, grey: Array, spacing: Spacing) -> Floats:
        """Both arrays include the halo; the result (class, z, y, x) does not."""
        evidence = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
        grey = np.ascontiguousarray(grey, np.float32) / np.float32(self.contrast)
        beliefs = np.ascontiguousarray(probabilities)
        bonds = np.float32(self.strength) / np.array(spacing, np.float32) ** 2
        for step in range(1, self.steps + 1):
            scores = trimmed(evidence, (0, step, step, step)).copy()
            _add_neighbours(beliefs, grey, step - 1, bonds, scores)
            beliefs = softmax(scores)
        return beliefs


@kernel
def _add_neighbours(beliefs: Floats, grey: Floats, margin: int, bonds: Floats, scores: Floats) -> None:
    """`beliefs` is one voxel larger than `scores` all round, and `grey` another `margin`."""
    classes, depth, height, width = scores.shape
    weights = np.empty(width, np.float32)
    for z in range(depth):
        for y in range(height):
            here = grey[z + margin + 1, y + margin + 1, margin + 1 :]
            for axis, dz, dy, dx in (
                (0, 0, 1, 1),
                (0, 2, 1, 1),
                (1, 1, 0, 1),
                (1, 1, 2, 1),
                (2, 1, 1, 0),
                (2, 1, 1, 2),
            ):
                there, bond = grey[z + margin + dz, y + margin + dy, margin + dx :], bonds[axis]
                for x in range(width):
                    step = there[x] - here[x]
                    weights[x] = bond / (np.float32(1) + step * step)
                for index in range(classes):
                    neighbour, row = beliefs[index, z + dz, y + dy, dx:], scores[index, z, y]
                    for x in range(width):
                        row[x] += weights[x] * neighbour[x]
