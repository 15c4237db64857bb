"""A Markov random field that draws neighbours to one class, except across edges in the scan."""

import numpy as np
from pydantic import Field

from ..core.arrays import Array, Floats, packed
from ..core.geometry import Shape, Spacing
from ..core.records import Record
from ..imaging.filters import trimmed
from ..kernels.decisions import softmax
from ..kernels.mean_field import add_neighbours

_LEAST_PROBABILITY = np.float32(1e-6)


class RandomField(Record):
    """A contrast-sensitive Potts model over face neighbours, solved by mean-field steps.

    All voxels step at once, so influence travels one voxel a step, and that halo makes blocks exact.
    """

    strength: float = Field(gt=0)
    contrast: float = Field(gt=0)
    """The grey step at which a pair's weight falls to half."""
    steps: int = Field(default=5, ge=1, le=32)
    shifts: tuple[float, ...] = Field(default=(), exclude_if=lambda shifts: not shifts)
    """By class: what the last step adds to its score. Without these, the field shrinks small and thin things."""

    @property
    def halo(self) -> Shape:
        return self.steps, self.steps, self.steps

    def smooth(self, probabilities: Floats, grey: Array, spacing: Spacing) -> Floats:
        """Both arrays include the halo; the result (class, z, y, x) does not."""
        evidence = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
        grey = packed(packed(grey, np.float32) / np.float32(self.contrast))
        beliefs = packed(probabilities)
        pair_weights = np.float32(self.strength) / np.array(spacing, np.float32) ** 2
        for step in range(1, self.steps + 1):
            scores = trimmed(evidence, (0, step, step, step)).copy()
            add_neighbours(beliefs, grey, step - 1, pair_weights, scores)
            if self.shifts and step == self.steps:
                scores += np.asarray(self.shifts, np.float32, like=scores)[:, None, None, None]
            beliefs = softmax(scores)
        return beliefs
