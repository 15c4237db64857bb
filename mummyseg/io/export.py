"""What a writer is given."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from zlib_ng import gzip_ng_threaded

from ..core.arrays import Array
from ..core.provenance import Provenance
from .result_view import ResultView

SliceFormat = Literal["tif", "tiff", "png"]

_GZIP_BLOCK = 2**22


@dataclass(frozen=True)
class SliceStyle:
    format: SliceFormat = "tif"
    masks: bool = False
    soft: bool = False
    bits: int | None = None
    every: int = 1


@dataclass(frozen=True)
class ExportJob:
    view: ResultView
    style: SliceStyle
    threads: int
    spread: Callable[[Sequence[Callable[[], Any]], float], Iterator[tuple[int, Any]]]
    """Runs jobs, given about how many CPU seconds they take in all, and gives each index and result."""
    progress: Callable[[int], AbstractContextManager[Callable[[], None]]]
    is_chosen: bool = False
    """Whether the user named the view's classes."""
    provenance: Provenance | None = None
    """For a format that has room for it."""

    @property
    def record(self) -> dict[str, Any]:
        """To add to a file's JSON."""
        return {"provenance": self.provenance.model_dump(mode="json")} if self.provenance else {}

    @contextmanager
    def slices(self) -> Iterator[Iterator[Array]]:
        with self.progress(self.view.shape[0]) as advance:
            yield self.view.slices(advance)

    def append_voxels(self, path: Path, gzipped: bool, prefix: bytes = b"") -> None:
        """Little-endian. Threads compress them into a single gzip stream, since some readers stop after one."""
        with path.open("ab") as file, self.slices() as slices:
            options: Any = {"compresslevel": 2, "threads": self.threads, "block_size": _GZIP_BLOCK}
            with gzip_ng_threaded.open(file, "wb", **options) if gzipped else file as stream:
                stream.write(prefix)
                for image in slices:
                    stream.write(image.astype(image.dtype.newbyteorder("<"), copy=False).tobytes())
