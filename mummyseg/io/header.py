"""What an image file declares about itself."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import MummysegError


@dataclass(frozen=True)
class Header:
    pages: int
    size: tuple[int, int]
    dtype: str


def damaged(path: Path, cause: object) -> MummysegError:
    return MummysegError(f"{path} is damaged ({cause}). Copy or export it again.")


def not_grey(path: Path, what: str) -> MummysegError:
    return MummysegError(f"{path} holds {what}. Export it with one value per voxel.")
