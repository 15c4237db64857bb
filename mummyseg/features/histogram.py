"""Counts of grey values in a cube around the voxel (Tanti et al. 2021)."""

from collections.abc import Sequence, Set
from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from ..core.arrays import Floats
from ..core.geometry import Shape, Spacing
from ..kernels.binning import binned
from ..kernels.counting import LARGEST_RADIUS, count_codes
from ..kernels.decisions import by_class
from .base import COLUMN_WORK, Feature, radii

_EDGE_WORK = 0.15


class Histogram(Feature):
    kind: str = "histogram"
    radius: int = Field(ge=0, le=LARGEST_RADIUS)
    bins: int = Field(default=16, ge=2, le=256)
    edges: Literal["quantile", "linear"] | tuple[float, ...] = "quantile"
    """How to place the bins, or the grey values at which the second and later bins start."""
    span: tuple[float, float] | None = None
    """What linear bins cover; by default, the grey values of the labelled slices."""
    only: tuple[NonNegativeInt, ...] = Field(default=(), exclude_if=lambda only: not only)
    """The bins to count, from 0. By default all."""

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if isinstance(self.edges, tuple) and (
            len(self.edges) != self.bins - 1 or list(self.edges) != sorted(self.edges)
        ):
            raise ValueError(f"{self.bins} bins need {self.bins - 1} rising edges")
        if self.span and (self.edges != "linear" or self.span[0] >= self.span[1]):
            raise ValueError("span goes with linear edges, and runs from low to high")
        if list(self.only) != sorted(set(self.only) & set(range(self.bins))):
            raise ValueError(f"only lists rising bins from 0 to {self.bins - 1}")
        return self

    def columns(self) -> list[str]:
        return [f"histogram r={self.radius} bin {index + 1}/{self.bins}" for index in self._counted]

    @property
    def _counted(self) -> Sequence[int]:
        return self.only or range(self.bins)

    def halo(self, spacing: Spacing) -> Shape:
        return radii(self.radius, spacing)

    def fitted(self, grey_sample: Floats) -> Self:
        if isinstance(self.edges, tuple):
            return self
        shares = np.arange(1, self.bins) / self.bins
        low, high = self.span or (float(grey_sample.min()), float(grey_sample.max()))
        edges = low + shares * (high - low) if self.edges == "linear" else np.quantile(grey_sample, shares)
        return self.model_copy(update={"edges": tuple(edges.tolist()), "span": None})

    def work(self, spacing: Spacing) -> float:
        return _EDGE_WORK * self.bins + 1.3 * COLUMN_WORK * len(self._counted)

    def keeping(self, names: Set[str]) -> list[Feature]:
        kept = tuple(index for index, name in zip(self._counted, self.columns(), strict=True) if name in names)
        return [self.model_copy(update={"only": kept if len(kept) < self.bins else ()})] if kept else []

    def compute(self, padded: Floats, spacing: Spacing, out: Floats) -> None:
        codes = binned(padded, np.array(self.edges, np.float32))
        if self.only:
            places = np.full(self.bins, len(self.only), np.uint8)  # The other bins get a code that has no column.
            places[list(self.only)] = range(len(self.only))
            codes = by_class(codes, np.asarray(places, like=codes))
        count_codes(codes, out)
