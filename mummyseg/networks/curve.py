"""A point of a learning curve."""

from ..core.records import Record


class Epoch(Record):
    phase: int
    """0 while slices are held out, and 1 while finishing on all."""
    loss: float
    held_out_loss: float | None
    """Plain cross-entropy."""
    mean_iou: float | None
