"""Draw a figure for print, of slices and a 3D view, or a film."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import Image

from ..core.arrays import Array
from ..core.classes import chosen_classes
from ..core.errors import ArgumentError
from ..core.lazy import Lazy
from ..core.provenance import Provenance
from ..core.readable import Lines, Readable
from ..core.workers import on_threads
from ..driver.options import ANY_CASE, Names, Options, Sides, Where, option
from ..driver.staged import ReadsResult
from ..execution.runner import Runner
from ..io import ome
from ..io.films import FRAMES_PER_SECOND, require_encoder, write_film
from ..project.figure_parts import FigureParts, Sampler, usual_classes
from ..project.folder import Project
from ..project.provenance import provenance
from ..project.published import open_view
from ..project.user_files import writing_outputs
from ..reporting.figure_layout import Place, arranged
from ..reporting.methods import listed
from ..reporting.pictures import colour_table
from ..reporting.scale_bars import matching_bars
from ..reporting.slice_pictures import SliceFrame, overlaid
from ..reporting.solid_pictures import Scene, view_axes

# By suffix: the usual width in millimetres and dots per inch, and the most pixels across.
_SIZES = {
    **dict.fromkeys((".png", ".svg", ".pdf"), (180, 300, 5000)),
    ".mp4": (120, 271, 2560),
    ".gif": (120, 150, 1280),
}
_LEAST_PIXELS, _MOST_PANELS, _MOST_GIF_SECONDS = 100, 12, 30
# The panels' height over the page's width, so that a figure fits a printed page and a film a slide.
_TALLEST, _TALLEST_FILM = 1.1, 0.72
_OPACITY, _OUTLINE_POINTS = 0.22, 0.65
_MOST_SUPERSAMPLED = 2**21
_SOLID = "3d"

Drawing = Callable[[], Array]
"""A job that gives a picture (row, column, RGB)."""


class FigureOptions(Options):
    show: Names = option((), "The panels, such as z=120,y,3d. By default z,y,x,3d, and for a film, z.")
    only: Names = option((), "These classes alone, by name or id. By default all but what surrounds the specimen.")
    region: str | None = option(None, "Only this part: z,y,x such as 100:164,0:512,0:512.")
    overlay: Annotated[Literal["fill", "outline", "beside", "none"], ANY_CASE] = option(
        "fill", "How slices show the classes. With beside, each is also shown plain."
    )
    window: Sides | None = option(None, "The greys that are black and white, such as -200,1500.")
    view: Sides | None = option(None, "Of the 3D view: azimuth,elevation in degrees, and perhaps a roll.")
    translucent: Names = option((), "In the 3D view: these classes, or none. By default those that hide the others.")
    width: float | None = option(None, "In millimetres. By default 180, and for a film 120.", ge=30, le=1000)
    dpi: int | None = option(None, "By default 300. A film is 1280 pixels wide, and a GIF about 700.", ge=50, le=2400)
    seconds: float = option(10, "About how long a film lasts.", ge=0.2, le=120)


class FigureResult(Readable):
    output: Path
    pixels: tuple[int, int]
    """Its width and height."""
    caption: str
    """What it shows, to paste."""
    provenance: Provenance

    def lines(self) -> Lines:
        yield f"Caption: {self.caption}"
        yield f"Written: {self.output}"


class Figure(FigureOptions, ReadsResult):
    """A film flies through the slices along one axis, or turns the 3D view.

    Examples
    --------
    >>> drawn = mummyseg.figure("project", "figure.pdf", show="z=60,3d", only="bones", width=85)
    """

    arguments = "project", "out"
    hidden = ("cluster",)

    out: Where = option(..., "A .png, .svg or .pdf, or for a film, an .mp4 or .gif.")

    def work(self, runner: Runner) -> FigureResult:
        return figure(self.shown, self.out, self, runner.threads)


@dataclass(frozen=True)
class _Subject:
    """What one panel shows. Its sides are in millimetres."""

    height: float
    width: float
    titles: list[str]
    """One for each frame."""
    caption: str
    drawings: Callable[[Place], Iterator[Drawing]]


def figure(project: Project, out: Path, options: FigureOptions, threads: int = 1) -> FigureResult:
    width, dpi = _page_size(out, options)
    require_encoder(out)
    view = open_view(project, options.region)
    classes = chosen_classes(view.legend, options.only) if options.only else usual_classes(view)
    rate = FRAMES_PER_SECOND.get(out.suffix.lower())
    frames = max(round(options.seconds * rate), 2) if rate else 1
    maker = _Maker(FigureParts(replace(view, classes=classes)), options, frames, dpi / 72)
    panels = _panels(options, bool(rate))
    with writing_outputs(project, [out]) as scratch:
        from ..reporting.figure_page import Panel, open_page  # matplotlib is slow to import.

        subjects = [subject for panel in panels for subject in maker.subjects(*panel)]
        are_pairs = len(subjects) == 2 * len(panels)
        tallest = (_TALLEST_FILM if rate else _TALLEST) * width
        places = arranged([each.width / each.height for each in subjects], width, tallest, dpi / 72, 1 + are_pairs)
        bars = matching_bars([each.width for each in subjects], view.voxel_size_um)
        shown = list(map(Panel, [each.titles[0] for each in subjects], places, bars))
        caption, has_colours = maker.caption(subjects), options.overlay != "none" or (_SOLID, None) in panels
        legend = maker.parts.legend if has_colours else []
        note = f"and {len(classes) - len(legend):,} more" if legend and len(classes) > len(legend) else ""
        made = provenance(project, "figure", options, caption=caption)
        with open_page(shown, legend, note, width, dpi, out) as page:
            if rate:
                (subject,), count = subjects, len(subjects[0].titles)
                pictures = on_threads("film", Lazy(count, partial(subject.drawings, places[0])), threads)
                pages = page.frames(zip(subject.titles, pictures, strict=True))
                write_film(scratch / out.name, pages, round(frames / count), made.as_text(), threads)
            else:
                jobs = (job for each, place in zip(subjects, places, strict=True) for job in each.drawings(place))
                page.save(scratch / out.name, on_threads("figure", list(jobs), threads), made)
    return FigureResult(output=out, pixels=page.size, caption=caption, provenance=made)


def _page_size(out: Path, options: FigureOptions) -> tuple[int, int]:
    """Its width in pixels, and its dots per inch."""
    if (suffix := out.suffix.lower()) not in _SIZES:
        raise ArgumentError(f"{out} is no kind of figure. Name a file that ends in {', '.join(_SIZES)}.")
    millimetres, dpi, most = _SIZES[suffix]
    millimetres, dpi = options.width or millimetres, options.dpi or dpi
    step = 2 if suffix in FRAMES_PER_SECOND else 1  # A film's sides must be even.
    if not _LEAST_PIXELS <= (width := step * round(millimetres / 25.4 * dpi / step)) <= most:
        raise ArgumentError(
            f"{out.name} would be {width:,} pixels wide. Give a --width and --dpi for {_LEAST_PIXELS} to {most:,}."
        )
    if suffix == ".gif" and options.seconds > _MOST_GIF_SECONDS:
        raise ArgumentError(f"A GIF lasts at most {_MOST_GIF_SECONDS} seconds. Give fewer --seconds, or write an .mp4.")
    return width, dpi


def _panels(options: FigureOptions, is_film: bool) -> list[tuple[str, int | None]]:
    """Each one's axis or `_SOLID`, and any slice."""
    words = re.split(r"\s*[,;]\s*", ",".join(options.show).strip(", ").lower() or ("z" if is_film else "z,y,x,3d"))
    found = [re.fullmatch(rf"([zyx]|{_SOLID}$)(?:\s*[=:]?\s*([0-9]{{1,9}}))?", word) for word in words]
    if not all(found) or len(found) > _MOST_PANELS:
        raise ArgumentError(
            f"--show is {','.join(options.show)}. Give up to {_MOST_PANELS} of z, y, x, 3d and slices such as z=120."
        )
    panels = [(each[1], int(each[2]) if each[2] else None) for each in found if each]
    if is_film and (len(panels) > 1 or panels[0][1] is not None or options.overlay == "beside"):
        raise ArgumentError(
            "A film has one panel. Give --show one of z, y, x and 3d, and no `--overlay beside`. --region picks slices."
        )
    return panels


def _numbers(text: str, flag: str, counts: Collection[int], example: str) -> list[float]:
    try:
        if len(numbers := list(map(float, text.split(",")))) in counts and np.isfinite(numbers).all():
            return numbers
    except ValueError:
        pass
    raise ArgumentError(f"--{flag} is {text}. Give {example}.")


@dataclass(frozen=True)
class _Maker:
    parts: FigureParts
    options: FigureOptions
    frames: int
    point: float
    """In pixels."""

    def subjects(self, kind: str, index: int | None) -> list[_Subject]:
        if kind == _SOLID:
            return [self._solid]
        axis, view, overlay = "zyx".index(kind), self.parts.view, self.options.overlay
        start, stop = view.region.ranges[axis]
        if index is not None and not start <= index < stop:
            raise ArgumentError(f"--show has {kind}={index}, but {kind} runs from {start} to {stop - 1} here.")
        if self.frames > 1:
            indexes = np.linspace(start, stop - 1, min(self.frames, stop - start)).round().astype(int).tolist()
            caption = f"Slices {kind} = {start} to {stop - 1}"
        else:
            indexes = [self.parts.telling_slice(axis) if index is None else index]
            caption = f"Slice {kind} = {indexes[0]}"
        frame = SliceFrame.of(view.info.placement.affine, view.region, axis)

        def subject(style: str) -> _Subject:
            def drawings(place: Place) -> Iterator[Drawing]:
                return (partial(self._slice, each, style) for each in self.parts.slices(frame, indexes, place.pixels))

            titles = [f"{kind} = {each}" for each in indexes]
            words = ", with the classes over it" * (overlay == "beside" and style != "none")
            return _Subject(frame.height, frame.width, titles, caption + words, drawings)

        return list(map(subject, ("none", "fill") if overlay == "beside" else (overlay,)))

    def caption(self, subjects: list[_Subject]) -> str:
        letters = [f"({chr(ord('a') + at)}) " * (len(subjects) > 1) for at in range(len(subjects))]
        sentences = [f"{letter}{each.caption}." for letter, each in zip(letters, subjects, strict=True)]
        if any(each.caption.startswith("Slice") for each in subjects):
            sentences.append(
                "Slices count from 0, and show grey values linearly from {:g} to {:g}.".format(*self._window)
            )
        return " ".join(sentences)

    @cached_property
    def _colours(self) -> Array:
        return colour_table(self.parts.view.classes)

    @cached_property
    def _window(self) -> tuple[float, float]:
        if not (text := self.options.window):
            low, high = ome.grey_window(self.parts.view.scan)
            return float(f"{low:.5g}"), float(f"{high:.5g}")
        low, high = _numbers(text, "window", [2], example := "two rising greys, such as -200,1500")
        if low >= high:
            raise ArgumentError(f"--window is {text}. Give {example}.")
        return low, high

    def _slice(self, sampler: Sampler, style: str) -> Array:
        outline = max(round(_OUTLINE_POINTS * self.point), 1) * (style != "none")
        return overlaid(*sampler(), self._window, self._colours, _OPACITY * (style == "fill"), outline)

    @cached_property
    def _solid(self) -> _Subject:
        classes, options = self.parts.view.classes, self.options
        angles = options.view and _numbers(options.view, "view", [2, 3], "an azimuth and an elevation, such as 30,20")
        if not options.translucent:
            veiled = self.parts.hiding_classes()
        elif [name.lower() for name in options.translucent] == ["none"]:
            veiled = []
        else:
            veiled = [each.id for each in chosen_classes(classes, options.translucent)]
        scene, level = self.parts.scene(veiled)
        azimuth, elevation, roll = [*angles, 0][:3] if angles else scene.usual_view
        axes = [view_axes(azimuth + 360 * at / self.frames, elevation, roll) for at in range(self.frames)]
        middle, height, width = scene.extent(axes)

        def drawings(place: Place) -> Iterator[Drawing]:
            return (partial(self._view, scene, each, middle, width, place) for each in axes)

        caption = "3D view in parallel projection" + f", at 1/{2**level} of the resolution" * bool(level)
        if veiled:
            caption += f", with {listed(each.name for each in classes if each.id in veiled)} translucent"
        return _Subject(height, width, [""] * self.frames, caption, drawings)

    def _view(self, scene: Scene, axes: Array, middle: Array, width: float, place: Place) -> Array:
        """A still has four rays for each pixel, which smooths its edges."""
        rays = 2 if self.frames == 1 and place.height * place.width <= _MOST_SUPERSAMPLED else 1
        picture = scene.picture(axes, middle, width, (rays * place.height, rays * place.width), self._colours)
        return np.asarray(Image.fromarray(picture).reduce(rays))
