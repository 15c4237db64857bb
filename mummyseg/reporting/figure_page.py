"""A figure's page: panels with their titles and scale bars, and a legend. matplotlib draws it, with no display."""

import logging
import string
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from ..core.arrays import Array
from ..core.classes import LabelClass
from ..core.provenance import Provenance
from .figure_layout import Place, bottom_of
from .fonts import families_for
from .scale_bars import ScaleBar

# In points.
_FONT, _LINE, _SWATCH, _SPACE = 8, 11.5, 7, 4
_STYLE: Any = {
    "font.size": _FONT,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mummyseg",
    "pdf.fonttype": 42,
    "image.composite_image": False,
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Panel:
    title: str
    place: Place
    bar: ScaleBar


@contextmanager
def open_page(
    panels: Sequence[Panel], classes: Sequence[LabelClass], note: str, width: int, dpi: int, out: Path
) -> Iterator["Page"]:
    """For the file `out`, so many pixels wide. The `note` ends the legend. The user's matplotlibrc has no say."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        families, missing = families_for("".join(each.name for each in classes))
        matplotlib.rcParams.update(_STYLE | {"font.family": [*families, "sans-serif"]})
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        if missing and out.suffix.lower() != ".svg":
            logger.warning(
                "No font on this machine has the letters %s, so %s shows boxes. Install one, such as Noto Sans, or "
                "write an .svg.",
                *(missing, out.name),
            )
        yield Page(panels, classes, note, width, dpi)


class Page:
    def __init__(self, panels: Sequence[Panel], classes: Sequence[LabelClass], note: str, width: int, dpi: int) -> None:
        self._figure, self._panels, self._point = Figure(dpi=dpi), panels, dpi / 72
        self._canvas, self._width = FigureCanvasAgg(self._figure), width
        entries = [(each.name, each.colour) for each in classes]
        lines = self._legend_lines([*entries, (note, None)] if note else entries)
        top = bottom_of([each.place for each in panels], self._point)
        self._height = height = 2 * round((top + (len(lines) * _LINE + 2) * self._point) / 2)  # Films need even sides.
        self._figure.set_size_inches((width + 1e-6) / dpi, (height + 1e-6) / dpi)
        self._titles = [
            self._furnish(each, letter) for each, letter in zip(panels, string.ascii_lowercase, strict=False)
        ]
        for number, line in enumerate(lines):
            self._draw_legend(line, top + (number * _LINE + _LINE - 2) * self._point)

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height in pixels."""
        return self._width, self._height

    def save(self, path: Path, pictures: Iterable[Array], made: Provenance) -> None:
        """As PNG, SVG or PDF, with a picture (row, column, RGB) for each panel."""
        for panel, picture in zip(self._panels, pictures, strict=True):
            at = panel.place
            axes = self._figure.add_axes(self._share(at.left, at.top + at.height, at.width, at.height))
            axes.imshow(picture, interpolation="nearest", aspect="auto")
            axes.set_axis_off()
        program, record = f"mummyseg {made.version}", made.as_text()
        metadata: dict[str, Any] = {
            "png": {"Software": program, "Description": record},
            "svg": {"Creator": program, "Description": record, "Date": None},
            "pdf": {"Creator": program, "Subject": record, "CreationDate": None},
        }
        self._figure.savefig(path, format=(kind := path.suffix.lower()[1:]), metadata=metadata[kind])

    def frames(self, pictures: Iterable[tuple[str, Array]]) -> Iterator[Array]:
        """The whole page (row, column, RGB) for each title and picture of its one panel."""
        (title,), (panel,), canvas = self._titles, self._panels, self._canvas
        title.set_text("")
        canvas.draw()  # type: ignore[no-untyped-call]
        blank = canvas.copy_from_bbox(self._figure.bbox)  # type: ignore[no-untyped-call]
        for text, picture in pictures:
            canvas.restore_region(blank)  # type: ignore[no-untyped-call]
            title.set_text(text)
            self._figure.draw_artist(title)
            frame = np.array(np.asarray(canvas.buffer_rgba())[..., :3])  # type: ignore[no-untyped-call]
            frame[panel.place.slices] = picture
            yield frame

    def _furnish(self, panel: Panel, letter: str) -> Text:
        at, point = panel.place, self._point
        left, above = float(at.left), at.top - 3.5 * point
        if len(self._panels) > 1:
            self._text(left, above, letter, weight="bold", size=_FONT + 1)
            left += 10 * point
        length, below = panel.bar.share * at.width, at.top + at.height + 9.5 * point
        # Beside a sliver of a panel, the bar moves right, so that its label stays on the page.
        start = max(at.left + at.width - length, self._length(panel.bar.label) + _SPACE * point)
        self._box(start, below - 1.8 * point, length, 2 * point, (0, 0, 0), gid=f"scale-bar-{letter}")
        self._text(start - _SPACE * point, below, panel.bar.label, ha="right")
        return self._text(left, above, panel.title)

    def _legend_lines(self, entries: Sequence[tuple[str, Any]]) -> list[list[tuple[str, Any, float]]]:
        """Each line's texts, with their colours and widths. A name that is too long for one runs on."""
        lines, room, point = list[list[tuple[str, Any, float]]](), 0.0, self._point
        for name, colour in entries:
            for number, part in enumerate(self._wrapped(name, self._width - (_SWATCH + 3 * _SPACE) * point)):
                width = self._length(part) + (_SWATCH + 3 * _SPACE) * point
                if width > room or number:
                    lines.append([])
                    room = self._width
                lines[-1].append((part, None if number else colour, width))
                room -= width
        return lines

    def _wrapped(self, name: str, width: float) -> Iterator[str]:
        # An SVG cannot hold control characters.
        rest = "".join(letter if letter >= " " else " " for letter in name)
        while rest:
            end = len(rest)
            while end > 1 and self._length(rest[:end]) > width:
                end = rest.rfind(" ", end // 2, end - 1) + 1 or end * 9 // 10
            yield rest[:end]
            rest = rest[end:]

    def _draw_legend(self, line: Sequence[tuple[str, Any, float]], baseline: float) -> None:
        left, point = (self._width - sum(width for *_, width in line)) / 2 + _SPACE * self._point, self._point
        for text, colour, width in line:
            if colour:
                self._box(left, baseline + 0.6 * point, _SWATCH * point, _SWATCH * point, colour, ec="0.3", lw=0.3)
            self._text(left + (_SWATCH + _SPACE) * point, baseline, text)
            left += width

    def _length(self, text: str) -> float:
        renderer = self._canvas.get_renderer()  # type: ignore[no-untyped-call]
        return float(renderer.get_text_width_height_descent(text, FontProperties(), False)[0])

    def _text(self, left: float, baseline: float, text: str, **style: Any) -> Text:
        return self._figure.text(*self._share(left, baseline, 0, 0)[:2], text, **style)

    def _box(self, left: float, bottom: float, width: float, height: float, colour: Any, **style: Any) -> None:
        x, y, across, up = self._share(left, bottom, width, height)
        style = {"lw": 0, "fc": np.divide(colour, 255), "transform": self._figure.transFigure} | style
        self._figure.add_artist(Rectangle((x, y), across, up, **style))

    def _share(self, left: float, bottom: float, width: float, height: float) -> tuple[float, float, float, float]:
        """From pixels to matplotlib's shares of the page, which count from its bottom."""
        return left / self._width, 1 - bottom / self._height, width / self._width, height / self._height
