"""Without labels, find classes of grey: by thresholds, k-means, a random field or a hidden Markov model."""

import functools
import itertools
import logging
import math
import re
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, FiniteFloat

from ..core.arrays import Array, Floats
from ..core.classes import LabelClass
from ..core.errors import ArgumentError, InputError, MummysegError
from ..core.geometry import Box, Shape, relative_spacing
from ..core.keys import work_key
from ..core.readable import Lines, figure
from ..driver.options import ANY_CASE, Options, ResultName, option
from ..driver.staged import NamesResult
from ..execution.base import IDLE_WORKER_MEMORY
from ..execution.runner import Block, Runner, Written, block_grid
from ..io import store
from ..model.block_sizes import block_shape
from ..project.folder import Project
from ..project.named_request import NamedRequest
from ..project.result import Image, Result, StageResult
from ..project.scan import StoredScan
from ..unsupervised.classical.base import Method, Sample
from ..unsupervised.classical.domains import Domain, Spatial
from ..unsupervised.classical.fitting import Segmenter, fitted, sample_boxes, sample_tiles
from ..unsupervised.classical.thresholds import Threshold, Thresholding, thresholded

logger = logging.getLogger(__name__)

_VERSION = 1
"""Raise it when the same options should give other labels."""
_TILE: Shape = (64, 256, 256)
_FARTHEST_HALO = 128
_BOXES_PER_JOB = 32
_SECONDS_PER_BOX = 0.004
_MOST_CLASSES = 32
_USED_BY = {"wavelet": "wavelet packet ridgelet", "levels": "wavelet packet ridgelet", "tile": "ridgelet"}


def _numbers(given: Any) -> Any:
    listed = np.ravel(() if given is None else given).tolist()
    return [part for each in listed for part in (each.split(",") if isinstance(each, str) else [each])]


class ClassicalOptions(Options):
    method: Annotated[str, ANY_CASE] = option(..., "threshold, kmeans, mrf or hmm.")
    classes: int | None = option(None, "How many. By default BIC picks 2 to 8.", ge=2, le=_MOST_CLASSES)
    domain: Annotated[str, ANY_CASE] = option("spatial", "spatial, wavelet, packet or ridgelet.")
    wavelet: Annotated[str, ANY_CASE] | None = option(None, "haar (the default), or Daubechies' db2, db3, ...")
    levels: int | None = option(None, "Of the transform. By default 1.", ge=1, le=16)
    tile: int | None = option(None, "The side of a ridgelet's tile, a prime. By default 7.")
    dimensions: int = option(3, "2 takes each slice alone.", ge=2, le=3)
    thresholds: Annotated[tuple[FiniteFloat, ...], BeforeValidator(_numbers)] = option(
        (), "Such as 300, or -500,300. By default Otsu's.", max_length=_MOST_CLASSES - 1
    )
    thresholding: Annotated[Thresholding, ANY_CASE] | None = option(None, "Also store the thresholded scan.")
    local_borders: bool = option(False, "Put each border half way between the greys beside it.")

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

    def lines(self) -> Lines:
        yield f"{self.classes} classes, which part at {'; '.join(map(figure, self.thresholds))}."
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

    def work(self, runner: Runner) -> ClassicalResult:
        return classical(self.folder, runner, self, self.request(ClassicalOptions))


def classical(
    project: Project, runner: Runner, options: ClassicalOptions, request: NamedRequest | None = None
) -> ClassicalResult:
    started, scan = time.monotonic(), StoredScan.whole(project)
    segmenter, staging, shape = _fit(scan, runner, options), project.staging, scan.info.shape
    bytes_per_voxel = 2 + 8 * bool(options.thresholding)
    block = block_shape(shape, bytes_per_voxel=bytes_per_voxel)

    def key_around(box: Box) -> str:
        return work_key(1, method=shared, scan=scan.digest_under(0, segmenter.reads(box)))

    shared = work_key(_VERSION, segmenter=segmenter.model_dump(), block=block, thresholding=options.thresholding)
    working = segmenter.working_bytes(Box.of(shape).middle(_TILE))
    runner.cluster.check_memory(IDLE_WORKER_MEMORY + working + bytes_per_voxel * Box.of(shape).middle(block).size)
    label = partial(_label, project.volume, staging, segmenter, options.thresholding)
    blocks = block_grid(Box.of(shape), block, lambda box: Block(str(box), key_around(box), partial(label, box)))
    borders = segmenter.method.borders
    classes = [LabelClass.unnamed(label) for label in range(1, len(borders) + 2)]
    images = [Image(staging.thresholded, "float32")] if options.thresholding else []
    found = {"thresholds": borders, "domain": segmenter.domain.model_dump()}
    written = Result(scan, classes, block, [blocks], key_around, images, found=found).publish(runner, started, request)
    return ClassicalResult(
        **dict(written),
        result=project.result,
        classes=len(classes),
        thresholds=borders,
        thresholded=project.thresholded if images else None,
    )


def _fit(scan: StoredScan, runner: Runner, options: ClassicalOptions) -> Segmenter:
    @functools.cache
    def sample_in(domain: Domain) -> Sample:
        boxes = iter(sample_boxes(scan.info.shape, domain.halo))
        groups = list(iter(lambda: list(itertools.islice(boxes, _BOXES_PER_JOB)), []))
        jobs = [partial(_tiles, scan.project.volume, group, domain) for group in groups]
        seconds = _SECONDS_PER_BOX * sum(map(len, groups)) * math.prod(1 + side / 32 for side in domain.halo)
        parts = dict(runner.spread("sample", jobs, seconds))
        values, is_plateau = map(np.concatenate, zip(*(parts[index] for index in range(len(jobs))), strict=True))
        is_plateau |= not is_plateau.any()
        return Sample(values, is_plateau, relative_spacing(scan.info.voxel_size_um), options.dimensions)

    plain = Spatial(dimensions=options.dimensions)
    domain = options.transform().fitted(lambda: sample_in(plain).values)
    sample = sample_in(domain)
    method: Method = Threshold(thresholds=tuple(sorted(options.thresholds)))
    if not options.thresholds:
        # In a transform, each blurred thin layer would pass for a class of its own.
        count = options.classes or sample_in(plain).plateaus.class_count()
        try:
            method = fitted(options.method, sample, count)
        except MummysegError as error:
            raise InputError(f"{scan.info.source}: {error.message}") from None
    elif not (low := sample.values.min()) <= min(method.borders) <= max(method.borders) < sample.values.max():
        logger.warning("Some of --thresholds lie beyond the greys of a sample, %g to %g.", low, sample.values.max())
    segmenter = Segmenter(domain=domain, method=method)
    return segmenter.with_local_borders(sample) if options.local_borders else segmenter


def _tiles(image: Path, boxes: list[Box], domain: Domain) -> tuple[Floats, Array]:
    return sample_tiles(store.open_level(image, 0), boxes, domain)


def _label(image: Path, place: Project, segmenter: Segmenter, how: Thresholding | None, box: Box) -> Written:
    scan, labels = store.open_level(image, 0), np.empty(box.shape, np.uint8)
    kept = np.empty(box.shape if how else 0, np.float32)
    for tile in box.split(_TILE):
        labels[tile.inside(box)], values = segmenter.label(scan, tile)
        if how:
            kept[tile.inside(box)] = thresholded(values, segmenter.method.borders[0], how)
    files = store.write_shards(place.segmentation, 0, box, labels)
    return Written(files + (store.write_shards(place.thresholded, 0, box, kept) if how else []))
