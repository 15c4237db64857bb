"""Without labels, find classes of grey: by thresholds, k-means, a random field or a hidden Markov model."""

import functools
import logging
import math
import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, FiniteFloat

from ..core.arrays import Array, Floats
from ..core.classes import ClassName, LabelClass
from ..core.errors import ArgumentError, InputError
from ..core.geometry import Box, Shape, as_shape, relative_spacing
from ..core.keys import work_key
from ..core.readable import Lines, figure
from ..driver.options import ANY_CASE, Names, Options, ResultName, option
from ..driver.staged import NamesResult
from ..execution.base import IDLE_WORKER_MEMORY
from ..execution.in_process import in_process_if_quick
from ..execution.runner import Block, Runner, Written, block_grid
from ..imaging.pyramid import finest_level_within
from ..imaging.volumes import read_mirrored
from ..io import store
from ..model.block_sizes import block_shape
from ..project.folder import Project
from ..project.named_request import NamedRequest
from ..project.result import Image, Result, StageResult
from ..project.scan import StoredScan
from ..splitting.marks import LONGEST_NAME
from ..unsupervised.classical.base import Method, Sample
from ..unsupervised.classical.domains import Domain, Spatial
from ..unsupervised.classical.fitting import Segmenter, Survey, fitted, sample_boxes, sample_tiles, survey_boxes
from ..unsupervised.classical.thresholds import Threshold, Thresholding, thresholded

logger = logging.getLogger(__name__)

_VERSION, _VERSION_WITH_LOCAL_BORDERS = 1, 3
"""Raise them when the same fitted method should give other labels."""
_TILE: Shape = (64, 256, 256)
_READ: Shape = (256, 256, 256)
_VOXELS_PER_WORKER = 2**23
"""On fewer, even `hmm` is done sooner than another worker has started."""
_SECONDS_PER_VOXEL = {"threshold": 3e-8, "kmeans": 3e-8}
_SECONDS_PER_VOXEL_OF_OTHERS = 1e-7
_FARTHEST_HALO = 128
_BOXES_PER_JOB = 32
_SECONDS_PER_BOX = 0.004
_MOST_CLASSES = 32
_OVERVIEW = 2**22
_USED_BY = {"wavelet": "wavelet packet ridgelet", "levels": "wavelet packet ridgelet", "tile": "ridgelet"}

_Part = TypeVar("_Part")


def _numbers(given: Any) -> Any:
    listed = np.ravel(() if given is None else given).tolist()
    return [part for each in listed for part in (each.split(",") if isinstance(each, str) else [each])]


def _parted(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for each in given for name in each.split(","))


class ClassicalOptions(Options):
    method: Annotated[str, ANY_CASE] = option("hmm", "threshold, kmeans, mrf or hmm.")
    classes: int | None = option(None, "How many. By default, as many as the scan shows.", ge=2, le=_MOST_CLASSES)
    domain: Annotated[str, ANY_CASE] = option("spatial", "spatial, wavelet, packet or ridgelet.")
    wavelet: Annotated[str, ANY_CASE] | None = option(None, "haar (the default), or Daubechies' db2, db3, ...")
    levels: int | None = option(None, "Of the transform. By default 1.", ge=1, le=16)
    tile: int | None = option(None, "The side of a ridgelet's tile, a prime. By default 7.")
    dimensions: int = option(3, "2 takes each slice alone.", ge=2, le=3)
    thresholds: Annotated[tuple[FiniteFloat, ...], BeforeValidator(_numbers)] = option(
        (), "Such as 300, or -500,300. By default they are found.", max_length=_MOST_CLASSES - 1
    )
    thresholding: Annotated[Thresholding, ANY_CASE] | None = option(None, "Also store the thresholded scan.")
    local_borders: bool | None = option(
        None, "Allow for noise and blur at each border. On by default, but not with --thresholds or --thresholding."
    )
    bic: bool = option(False, "Count the classes by the Bayesian information criterion.")
    names: Annotated[Names, AfterValidator(_parted)] = option(
        (), "Of the classes, from dark to bright, such as air,tissue,bone. By default those given before."
    )

    @property
    def has_local_borders(self) -> bool:
        return not (self.thresholds or self.thresholding) if self.local_borders is None else self.local_borders

    def check_method(self) -> None:
        for name, family in (("method", Method), ("domain", Domain)):
            try:
                family.member(getattr(self, name))
            except ValueError as error:
                raise ArgumentError(f"{error}.".replace("kind", f"--{name}", 1)) from None
        given = self.thresholds
        if (given or self.thresholding) and self.method != "threshold":
            raise ArgumentError("--thresholds and --thresholding go with --method threshold.")
        if len(set(given)) < len(given):
            raise ArgumentError("--thresholds repeats a value. Give each once.")
        if given and self.classes not in (None, len(given) + 1):
            raise ArgumentError("--thresholds must be one fewer than --classes. Leave out --classes.")
        if self.bic and (given or self.classes):
            raise ArgumentError("--bic counts the classes, which --classes and --thresholds fix. Give one of them.")
        if len({name.casefold() for name in self.names if 0 < len(name) <= LONGEST_NAME}) < len(self.names):
            raise ArgumentError(f"--names needs another name for each class, of 1 to {LONGEST_NAME} characters.")
        for name, domains in _USED_BY.items():
            if getattr(self, name) is not None and self.domain not in domains.split():
                raise ArgumentError(f"--{name} needs --domain {domains.replace(' ', ' or ')}.")
        if self.wavelet and not re.fullmatch(r"haar|db([1-9]|[12]\d|3[0-8])", self.wavelet):
            raise ArgumentError(f"--wavelet is {self.wavelet}. Give haar, or one of Daubechies' db1 to db38.")
        if self.tile is not None and self.tile not in (3, 5, 7, 11, 13, 17, 19, 23, 29, 31):
            raise ArgumentError(f"--tile is {self.tile}. Give a prime from 3 to 31.")
        if (reach := max(self.transform().halo)) > _FARTHEST_HALO:
            raise ArgumentError(f"This transform reaches {reach} voxels, over {_FARTHEST_HALO}. Give fewer --levels.")

    def transform(self) -> Domain:
        given = {name: value for name in (*_USED_BY, "dimensions") if (value := getattr(self, name))}
        return Domain.member(self.domain)(**given)


class ClassicalResult(StageResult):
    result: str
    classes: int
    thresholds: list[float]
    """The greys at which one class gives way to the next, other things being equal."""
    thresholded: Path | None
    names: list[str]
    """Of the classes, from dark to bright."""

    def lines(self) -> Lines:
        yield f"{self.classes} classes, which part at {'; '.join(map(figure, self.thresholds))}."
        yield f"From dark to bright: {', '.join(self.names)}."
        if self.names[0] == LabelClass.unnamed(1).name:
            yield f"`mummyseg report --result {self.result}` shows them. To name them, run this again with --names."
        if self.thresholded:
            yield f"Thresholded scan: {self.thresholded}"
        yield f"Result {self.result}: {self.output}"


class Classical(ClassicalOptions, NamesResult):
    """
    Examples
    --------
    >>> greys = mummyseg.classical("project", "kmeans", classes=5)
    """

    by_position = ("method",)

    result: ResultName | None = option(None, "The result's name. By default such as hmm, or hmm-wavelet.")

    @property
    def folder(self) -> Project:
        return super().folder.showing(self.result or self.method + f"-{self.domain}" * (self.domain != "spatial"))

    def check(self) -> None:
        self.check_method()
        super().check()

    @property
    def useful_workers(self) -> int:
        return math.ceil(math.prod(self.scan_info.shape) / _VOXELS_PER_WORKER)

    def work(self, runner: Runner) -> ClassicalResult:
        seconds = _SECONDS_PER_VOXEL.get(self.method, _SECONDS_PER_VOXEL_OF_OTHERS) * math.prod(self.scan_info.shape)
        named = self.model_copy(update={"names": self.names or _earlier_names(self.folder)})
        request = named.request(ClassicalOptions)
        if not named.names:  # So that naming the classes later does not count as another option.
            del request.options["names"], request.typed["names"]
        return classical(self.folder, in_process_if_quick(runner, seconds), named, request)


def _earlier_names(project: Project) -> tuple[str, ...]:
    """For as long as the result is there."""
    last = NamedRequest.of(project) if project.result in project.named_results() else None
    return tuple(last.options.get("names", ())) if last else ()


def classical(
    project: Project, runner: Runner, options: ClassicalOptions, request: NamedRequest | None = None
) -> ClassicalResult:
    started, scan = time.monotonic(), StoredScan.whole(project)
    staging, shape = project.staging, scan.info.shape
    try:
        segmenter, notes = runner.heavy("classical", partial(_fit, scan, options))
    except ArgumentError as error:
        raise InputError(f"{scan.info.source}: {error.message}") from None
    borders = segmenter.method.borders
    classes = _legend(len(borders) + 1, options.names)
    bytes_per_voxel = 2 + 8 * bool(options.thresholding)
    block = block_shape(shape, bytes_per_voxel=bytes_per_voxel)

    def key_around(box: Box) -> str:
        return work_key(1, method=shared, scan=scan.digest_under(0, segmenter.reads(box)))

    version = _VERSION_WITH_LOCAL_BORDERS if segmenter.local else _VERSION
    shared = work_key(version, segmenter=segmenter.model_dump(), block=block, thresholding=options.thresholding)
    held = segmenter.reads(Box.of(shape).middle(block).middle(_READ)).size * np.dtype(scan.info.dtype).itemsize
    working = segmenter.working_bytes(Box.of(shape).middle(_TILE)) + 2 * held  # Mirroring makes a copy.
    runner.cluster.check_memory(IDLE_WORKER_MEMORY + working + bytes_per_voxel * Box.of(shape).middle(block).size)
    label = partial(_label, project.volume, staging, segmenter, options.thresholding)
    blocks = block_grid(Box.of(shape), block, lambda box: Block(str(box), key_around(box), partial(label, box)))
    # A block without files: with other names the result is published again, and keeps all its other blocks.
    naming = [Block(f"names {work_key(1, names=options.names)}", shared, partial(Written, ()))] if options.names else []
    images = [Image(staging.thresholded, "float32")] if options.thresholding else []
    found = {"thresholds": borders, "domain": segmenter.domain.model_dump(), **notes}
    found |= {"local_borders": segmenter.local.model_dump()} if segmenter.local else {}
    result = Result(scan, classes, block, [blocks, naming], key_around, images, found=found)
    written = result.publish(runner, started, request)
    return ClassicalResult(
        **dict(written),
        result=project.result,
        classes=len(classes),
        thresholds=borders,
        thresholded=project.thresholded if images else None,
        names=[each.name for each in classes],
    )


def _legend(count: int, names: Sequence[str]) -> list[LabelClass]:
    if names and len(names) != count:
        raise ArgumentError(f"There are {count} classes, but --names has {len(names)}. Give a name for each.")
    return [LabelClass.called(ClassName(id=label, name=name)) for label, name in enumerate(names or [None] * count, 1)]


def _fit(scan: StoredScan, options: ClassicalOptions, runner: Runner) -> tuple[Segmenter, dict[str, str]]:
    fitting = _Fitting(scan, runner, options)
    return fitting.segmenter(), fitting.notes()


class _Fitting:
    """Reads each sample of the scan once, and only if the options need it."""

    def __init__(self, scan: StoredScan, runner: Runner, options: ClassicalOptions) -> None:
        self._scan, self._runner, self._options = scan, runner, options
        self._plain, self._spacing = Spatial(dimensions=options.dimensions), relative_spacing(scan.info.voxel_size_um)
        self._sample_in = functools.cache(self._read_sample)

    def segmenter(self) -> Segmenter:
        options, thresholds = self._options, np.sort(self._options.thresholds)
        domain = options.transform().fitted(lambda: self._sample_in(self._plain).values)
        if not options.has_local_borders:
            sample = self._sample_in(domain)
            method = self._given(sample.values) if options.thresholds else fitted(options.method, sample, self._count)
            return Segmenter(domain=domain, method=method)
        tiles = self._survey.tiles if domain == self._plain else self._surveyed_tiles(domain)
        if not options.thresholds:
            return Segmenter.with_local_borders(self._survey, domain, tiles, options.method, self._count)
        local = self._survey.local_borders(tiles, self._survey.means_between(thresholds), thresholds)
        return Segmenter(domain=domain, method=self._given(np.asarray(tiles)), local=local)

    def notes(self) -> dict[str, str]:
        """For the provenance: what chose the number of classes, and their greys."""
        options = self._options
        if options.thresholds:
            return {}
        is_by_peaks = options.has_local_borders and len(self._survey.materials.greys) == self._count
        counted = {} if options.classes else {"counted_by": "bic" if options.bic else "peaks"}
        return counted | {"greys_by": "peaks" if is_by_peaks else options.method}

    @functools.cached_property
    def _count(self) -> int:
        """On the scan itself. In a transform, each blurred thin layer would pass for a class of its own."""
        if self._options.classes:
            return self._options.classes
        if self._options.bic:
            return self._sample_in(self._plain).plateaus.class_count()
        if (count := len(self._survey.materials.greys)) == 1:
            logger.warning("The scan's greys have one peak, so two classes are a guess. Give --classes to choose.")
        return max(count, 2)

    def _given(self, values: Floats) -> Method:
        method, low, high = Threshold(thresholds=tuple(sorted(self._options.thresholds))), values.min(), values.max()
        if not low <= min(method.borders) <= max(method.borders) < high:
            logger.warning("Some of --thresholds lie beyond the greys of a sample, %g to %g.", low, high)
        return method

    @functools.cached_property
    def _survey(self) -> Survey:
        return Survey(self._surveyed_tiles(self._plain), self._spacing, self._options.dimensions)

    @functools.cached_property
    def _surveyed_boxes(self) -> list[Box]:
        image, shape = self._scan.project.volume, self._scan.info.shape
        return survey_boxes(shape, lambda: store.open_level(image, finest_level_within(shape, _OVERVIEW))[:])

    def _surveyed_tiles(self, domain: Domain) -> list[Floats]:
        return [tile for part in self._read(_values, self._surveyed_boxes, domain) for tile in part]

    def _read_sample(self, domain: Domain) -> Sample:
        parts = self._read(_tiles, sample_boxes(self._scan.info.shape, domain.halo), domain)
        values, is_plateau = map(np.concatenate, zip(*parts, strict=True))
        is_plateau |= not is_plateau.any()
        return Sample(values, is_plateau, self._spacing, self._options.dimensions)

    def _read(self, read: Callable[[Path, list[Box], Domain], _Part], boxes: list[Box], domain: Domain) -> list[_Part]:
        groups = [boxes[first : first + _BOXES_PER_JOB] for first in range(0, len(boxes), _BOXES_PER_JOB)]
        jobs = [partial(read, self._scan.project.volume, group, domain) for group in groups]
        seconds = _SECONDS_PER_BOX * len(boxes) * math.prod(1 + side / 32 for side in domain.halo)
        parts = dict(self._runner.spread("sample", jobs, seconds))
        return [parts[index] for index in range(len(jobs))]


def _values(image: Path, boxes: list[Box], domain: Domain) -> list[Floats]:
    scan = store.open_level(image, 0)
    return [domain.read(scan, box) for box in boxes]


def _tiles(image: Path, boxes: list[Box], domain: Domain) -> tuple[Floats, Array]:
    return sample_tiles(store.open_level(image, 0), boxes, domain)


def _label(image: Path, place: Project, segmenter: Segmenter, how: Thresholding | None, box: Box) -> Written:
    scan, labels = store.open_level(image, 0), np.empty(box.shape, np.uint8)
    kept = np.empty(box.shape if how else 0, np.float32)
    for part in box.split(_READ):
        # Even a thin halo costs a whole layer of chunks, so several tiles share a read.
        held = segmenter.reads(part)
        greys, back = read_mirrored(scan, held), as_shape(-at for at in held.start)
        for tile in part.split(_TILE):
            labels[tile.inside(box)], values = segmenter.label(greys, tile.moved(back))
            if how:
                kept[tile.inside(box)] = thresholded(values, segmenter.method.borders[0], how)
    files = store.write_shards(place.segmentation, 0, box, labels)
    return Written(files + (store.write_shards(place.thresholded, 0, box, kept) if how else []))
