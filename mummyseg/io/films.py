"""Films: H.264 in MP4, as ordinary players and PowerPoint take it, and GIF. PyAV brings the encoder."""

import importlib.util
import itertools
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from ..core.arrays import Array
from ..core.errors import ResourceError

FRAMES_PER_SECOND = {".mp4": 25, ".gif": 10}
_BT_709 = 1


def require_encoder(path: Path) -> None:
    if path.suffix.lower() == ".mp4" and not importlib.util.find_spec("av"):
        raise ResourceError(f"{path.name} needs an encoder. Run `pip install 'mummyseg[film]'`, or write a .gif.")


def write_film(path: Path, frames: Iterator[Array], repeats: int, comment: str, threads: int) -> None:
    """Each frame (row, column, RGB) has even sides, and is shown so many times."""
    rate = FRAMES_PER_SECOND[path.suffix.lower()]
    if path.suffix.lower() == ".gif":
        first, *others = (Image.fromarray(frame).quantize(256, Image.Quantize.MAXCOVERAGE) for frame in frames)
        first.save(path, save_all=True, append_images=others, duration=1000 * repeats // rate, loop=0, comment=comment)
        return
    import av

    start = next(frames)
    with av.open(str(path), "w", "mp4", options={"movflags": "+faststart"}) as film:
        film.metadata["comment"] = comment
        stream = film.add_stream("libx264", rate, {"crf": "18", "preset": "veryfast"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *start.shape[:2], "yuv420p"
        # Untagged, players would guess, and shift the classes' colours.
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT_709
        codec.thread_count = threads
        count = itertools.count()
        for frame in itertools.chain([start], frames):
            picture = av.VideoFrame.from_ndarray(frame, "rgb24").reformat(format="yuv420p", dst_colorspace="ITU709")
            for _ in range(repeats):
                picture.pts = next(count)
                film.mux(stream.encode(picture))
        film.mux(stream.encode())
