"""How a network is trained."""

from typing import Literal

from pydantic import Field

from ..core.records import Record


class Augmentation(Record):
    chance: float = Field(default=0.5, ge=0, le=1)
    """Of each of the others, for each patch."""
    flips: tuple[Literal["z", "y", "x"], ...] = ("z", "y", "x")
    """Across the slice, and of its rows and columns."""
    rotation: float = Field(default=20, ge=0, le=180)
    """In degrees, either way."""
    shift: float = Field(default=0, ge=0, le=0.5)
    """As a share of the patch, beyond its being placed at random."""
    scale: float = Field(default=0.1, ge=0, le=0.5)
    elastic: float = Field(default=2, ge=0, le=20)
    """The typical displacement, in voxels."""
    contrast: float = Field(default=0.1, ge=0, le=0.9)


class Protocol(Record):
    patch: int = Field(default=64, ge=8, le=1024)
    """Its side. It is rounded up to the network's stride."""
    batch_size: int = Field(default=12, ge=1, le=1024)
    epochs: int = Field(default=30, ge=1, le=10_000)
    steps: int | None = Field(default=100, ge=1)
    """Of each epoch. None means enough to cover the labels once."""
    optimizer: Literal["adam", "adadelta"] = "adam"
    learning_rate: float = Field(default=0.004, gt=0, le=10)
    decay: bool = True
    """Whether the rate falls to 0 along a cosine."""
    loss: Literal["cross-entropy", "dice", "both"] = "both"
    weights: Literal["none", "median-frequency"] = "none"
    rare_share: float = Field(default=0.5, ge=0, le=1)
    """Of the patches, which are placed on a class drawn with equal chances."""
    augment: Augmentation = Augmentation()
    held_out: float = Field(default=0.2, ge=0, le=0.5)
    """The share of the slices on which the best epoch is chosen."""
    patience: int = Field(default=15, ge=1)
    """Epochs without a better held-out score, after which it stops."""
    finish: float = Field(default=0.3, ge=0, le=1)
    """Further epochs, as a share of the others, which also learn from the held-out slices."""
    model_labelled: float = Field(default=0, ge=0, lt=1)
    """The share of the patches that come from other slices, as the voxel model labels them."""
    three_axes: bool = False
    """Whether a 2D network's result is the mean of those along z, y and x."""
