"""A seeded, generated micro-CT of a bird mummy in a jar, for the demo and for benchmarks."""

from .classes import CLASSES
from .generate import generate_mummy

__all__ = ["CLASSES", "generate_mummy"]
