"""Without labels, split a wrapped mummy's CT into exterior, support, metal, bandage, hollow and body."""

import logging
import math
import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from pydantic import FiniteFloat

from ..core.arrays import Array, Bytes
from ..core.errors import ArgumentError, InputError, MummysegError
from ..core.files import replacing
from ..core.geometry import Box, Shape, as_shape, describe_shape, level_shape, relative_spacing
from ..core.keys import work_key
from ..core.readable import Lines, figure
from ..driver.options import Options, ResultName, Where, option
from ..driver.staged import NamesResult, Remembering
from ..execution.base import IDLE_WORKER_MEMORY
from ..execution.in_process import in_process_if_quick
from ..execution.runner import Block, Runner, Written, block_grid
from ..imaging.volumes import mirror_part, mirrored_extent
from ..io import store
from ..io.markers import read_markers
from ..io.scan_info import ScanInfo
from ..project.folder import Project
from ..project.named_request import MARKERS, NamedRequest
from ..project.remembered import Remembered, Values, options_set
from ..project.result import Image, Result, StageResult
from ..project.scan import StoredScan
from ..project.unwrap_marks import UNWRAPPED, painted_marks
from ..unsupervised.unwrapping.full_size import CELL_HALO, full_size, keep_marks
from ..unsupervised.unwrapping.greys import Greys
from ..unsupervised.unwrapping.method import HALO, SEED, VETO, Unwrapper
from ..unsupervised.unwrapping.parts import PARTS
from ..unsupervised.unwrapping.tracking import finished, untracked

logger = logging.getLogger(__name__)

# Raised with each change of the method, so that earlier drafts are made again.
_VERSION = 4
_FULL_SIZE_VERSION = 1
"""Of the step from a coarser level to the full size."""
_MOST_PIXELS, _LEAST_SIDE = 768**2, 16
_FINEST_MEDICAL_UM = 100
_SLAB = 64
_BLOCK: Shape = (64, 1024, 1024)
_SAMPLED_SLICES = 32
_BYTES_PER_VOXEL = 16
_SECONDS_PER_VOXEL, _SURVEY_SECONDS_PER_VOXEL = 1.5e-7, 5e-9


class UnwrapOptions(Options):
    seeds: Where | None = option(None, "Marks on the body: a CSV of z,y,x, or scribbles.")
    veto: Where | None = option(None, "Marks on what is not body, in the same forms.")
    air: FiniteFloat | None = option(None, "The grey up to which all is air. By default from the histogram.")
    metal: FiniteFloat | None = option(None, "The grey above which all is metal. By default from the scan.")
    tracking: bool = option(True, "Drop pieces that cannot be followed from a seed.")

    def markers(self, info: ScanInfo) -> Array:
        """Those of the files, as rows of z, y, x and `SEED` or `VETO`."""
        if min(info.shape[1:]) < _LEAST_SIDE:
            raise InputError(
                f"{info.source} has slices of {describe_shape(info.shape[1:])}. `unwrap` needs {_LEAST_SIDE} a side."
            )
        seeds, vetoes = (
            read_markers(path, info) if path else np.zeros((0, 3), int) for path in (self.seeds, self.veto)
        )
        if len(both := seeds[_is_among(seeds, vetoes, info.shape)]):
            raise InputError(f"{self.seeds} and {self.veto} both mark z,y,x {both[0]}. Remove one mark.")
        return _as_markers(seeds, vetoes)


def _as_markers(seeds: Array, vetoes: Array) -> Array:
    return np.vstack([np.insert(seeds, 3, SEED, axis=1), np.insert(vetoes, 3, VETO, axis=1)])


def _is_among(points: Array, others: Array, shape: Shape) -> Array:
    """Both are rows that begin with z, y and x."""
    own, other = (np.ravel_multi_index(tuple(each[:, :3].T), shape) for each in (points, others))
    return np.isin(own, other)


class UnwrapResult(StageResult):
    result: str
    air: float
    """The grey up to which a voxel is air."""
    metal: float | None
    supports: int
    bandage_pixels: float
    """Its usual thickness."""
    level: int
    """Of the pyramid, on which the parts were found."""
    painted_marks: int
    """Voxels that were painted as seeds or vetoes in the viewer."""

    def lines(self) -> Lines:
        metal = "no metal" if self.metal is None else f"metal above {figure(self.metal)}"
        yield f"Air up to {figure(self.air)}, {metal}, {'a' if self.supports else 'no'} support."
        yield f"The bandage is about {self.bandage_pixels:.0f} pixels thick."
        if self.painted_marks:
            yield f"Voxels painted as seeds or vetoes: {self.painted_marks:,}."
        yield f"Result {self.result}: {self.output}"


class Unwrap(UnwrapOptions, Remembering, NamesResult):
    """
    Examples
    --------
    >>> stored = mummyseg.ingest("ct.tif", "ct", voxel_size="2.9,1,1mm")
    >>> parts = mummyseg.unwrap("ct")
    """

    result: ResultName | None = option(None, "The result's name. By default unwrap.")

    @property
    def folder(self) -> Project:
        return super().folder.showing(self.result or UNWRAPPED)

    def earlier_options(self, memory: Remembered) -> Values:
        """The markers, for as long as the result is there."""
        last = NamedRequest.of(self.folder) if self.folder.result in self.folder.named_results() else None
        return options_set(last.options, MARKERS) if last else {}

    @cached_property
    def _markers(self) -> Array:
        return self.markers(self.scan_info)

    def check(self) -> None:
        super().check()
        _ = self._markers, painted_marks(self.folder)

    @property
    def useful_workers(self) -> int:
        return Box.of(self.scan_info.shape).count(_BLOCK)

    def work(self, runner: Runner) -> UnwrapResult:
        runner = in_process_if_quick(runner, _SECONDS_PER_VOXEL * math.prod(self.scan_info.shape))
        return unwrap(self.folder, runner, self, self._markers, self.request(UnwrapOptions))


@dataclass(frozen=True)
class _Job:
    image: Path
    place: Project
    level: int
    unwrapper: Unwrapper
    flatness: float

    @property
    def drafts(self) -> Path:
        return self.place.drafts / "parts.zarr"

    @property
    def dropped(self) -> Path:
        return self.place.drafts / "untracked.npy"

    def draft(self, slab: Box, markers: Array) -> Written:
        scan = store.open_level(self.image, self.level)
        held = _with_halo(slab, scan.shape)
        marked = np.zeros(held.shape, np.int8)
        marked[tuple((markers[:, :3] - held.start).T)] = markers[:, 3]
        parts = self.unwrapper.label(scan[held.slices], marked, slab.inside(held)[0], self.flatness)
        return Written(store.write_shards(self.drafts, 0, slab, parts))

    def track(self, is_wanted: bool) -> Written:
        drafts = store.open_level(self.drafts, 0)

        def slices(backwards: bool) -> Iterator[tuple[int, Bytes]]:
            step = -1 if backwards else 1
            for slab in _slabs(drafts.shape)[::step]:
                yield from zip(range(*slab.ranges[0])[::step], drafts[slab.slices][::step], strict=True)

        with replacing(self.dropped) as scratch, scratch.open("wb") as file:
            np.save(file, untracked(slices) if is_wanted else np.zeros((0, 2), np.int32))
        return Written([self.dropped])

    def finish(self, box: Box, markers: Array) -> Written:
        """`markers` are those in the box, at the full size."""
        if self.level:
            coarse, scan = box.coarser(self.level), store.open_levels(self.image)
            parts = full_size(self._tracked(coarse.grown(CELL_HALO)), coarse, self.level, scan, self.unwrapper.greys)
            keep_marks(parts := parts[box.inside(coarse.finer(self.level))], box, markers)
        else:
            parts = self._tracked(box)
        return Written(store.write_shards(self.place.segmentation, 0, box, parts))

    def _tracked(self, box: Box) -> Bytes:
        """The parts in a box of the drafts, which are mirrored at their edges."""
        stored, dropped = store.open_level(self.drafts, 0), np.load(self.dropped, "r", allow_pickle=False)
        extent = mirrored_extent(box, stored.shape)
        drafts = stored[extent.slices[0]]
        for z, draft in enumerate(drafts, extent.start[0]):
            draft[:] = finished(draft, dropped[slice(*np.searchsorted(dropped[:, 0], [z, z + 1])), 1])
        return mirror_part(drafts[(slice(None), *extent.slices[1:])], extent, box)


def unwrap(
    project: Project, runner: Runner, options: UnwrapOptions, markers: Array, request: NamedRequest | None = None
) -> UnwrapResult:
    """`markers` are those of the options. The painted ones are added, and win where the two differ."""
    started, scan = time.monotonic(), StoredScan.whole(project)
    painted = _as_markers(*painted_marks(project))
    markers = np.vstack([markers[~_is_among(markers, painted, scan.info.shape)], painted])
    level = next(at for at in range(32) if math.prod(level_shape(scan.info.shape, at)[1:]) <= _MOST_PIXELS)
    shape, (step, *sides) = level_shape(scan.info.shape, level), relative_spacing(scan.info.voxel_size_um)
    if not scan.info.voxel_size_um:
        logger.warning(
            "The voxel size is unknown, so voxels count as cubes. If they are not, ingest with --voxel-size."
        )
    elif min(scan.info.voxel_size_um) < _FINEST_MEDICAL_UM:
        logger.warning(
            "`unwrap` is made for a medical CT of a whole mummy, and this scan is far finer. If the result is poor, "
            "try `mummyseg classical`, or `mummyseg paint`."
        )
    if level:
        logger.info("These slices are large, so the parts are found on level %d, %s.", level, describe_shape(shape))
    held = Box.of(shape).middle((_SLAB + 2 * HALO, *shape[1:]))
    runner.cluster.check_memory(IDLE_WORKER_MEMORY + _BYTES_PER_VOXEL * held.size)
    job = _Job(project.volume, project.staging, level, _fit(scan, runner, level, options), min(sides) / step)
    shared, drafts = work_key(_VERSION, method=job.unwrapper.model_dump(), flatness=job.flatness), []
    coarse_markers = np.column_stack([markers[:, :3] >> level, markers[:, 3]])
    for slab in _slabs(shape):
        first, stop = _with_halo(slab, shape).ranges[0]
        own = coarse_markers[(coarse_markers[:, 0] >= first) & (coarse_markers[:, 0] < stop)]
        key = work_key(1, method=shared, scan=scan.digest_under(level, slab.planes(first, stop)), markers=own.tolist())
        drafts.append(Block(f"draft {slab.finer(level).clipped(scan.info.shape)}", key, partial(job.draft, slab, own)))
    tracks = work_key(1, drafts=[each.key for each in drafts], tracking=options.tracking)
    key = work_key(_FULL_SIZE_VERSION, tracks=tracks, markers=markers.tolist()) if level else tracks
    block = _fitted_to(_BLOCK, scan.info.shape)
    by_slice = markers[np.argsort(markers[:, 0], kind="stable")]
    phases = [
        drafts,
        [Block("tracks", tracks, partial(job.track, options.tracking))],
        block_grid(
            Box.of(scan.info.shape),
            block,
            lambda box: Block(str(box), key, partial(job.finish, box, _markers_in(by_slice, box))),
        ),
    ]
    images = [Image(job.drafts, "uint8", is_shown=False, shape=shape, block=_fitted_to((_SLAB, 2**30, 2**30), shape))]
    counts = {name: int(np.sum(painted[:, 3] == mark)) for name, mark in (("seeds", SEED), ("veto", VETO))}
    found: dict[str, object] = {"air": job.unwrapper.greys.matter, "metal": job.unwrapper.greys.metal, "level": level}
    if level:
        found["refined"] = True
    if len(painted):
        found["painted_marks"] = counts
    written = Result(scan, PARTS, block, phases, lambda _: key, images, found=found).publish(runner, started, request)
    return UnwrapResult(
        **dict(written),
        result=project.result,
        air=job.unwrapper.greys.matter,
        metal=job.unwrapper.greys.metal,
        supports=len(job.unwrapper.supports),
        bandage_pixels=job.unwrapper.thickness * 2**level,
        level=level,
        painted_marks=len(painted),
    )


def _markers_in(by_slice: Array, box: Box) -> Array:
    near = by_slice[slice(*(bisect_left(by_slice[:, 0], z) for z in box.ranges[0]))]
    return np.asarray(near[((near[:, :3] >= box.start) & (near[:, :3] < box.stop)).all(axis=1)])


def _slabs(shape: Shape) -> list[Box]:
    return list(Box.of(shape).split((_SLAB, *shape[1:])))


def _with_halo(slab: Box, shape: Shape) -> Box:
    return slab.grown((HALO, 0, 0)).clipped(shape)


def _fitted_to(block: Shape, shape: Shape) -> Shape:
    """No larger than the scan needs, in whole chunks."""
    return as_shape(min(side, own + -own % 64) for side, own in zip(block, shape, strict=True))


def _fit(scan: StoredScan, runner: Runner, level: int, options: UnwrapOptions) -> Unwrapper:
    shape = level_shape(scan.info.shape, level)
    chosen = np.unique(((np.arange(_SAMPLED_SLICES) + 0.5) * shape[0] / _SAMPLED_SLICES).astype(int))
    jobs = [partial(_survey, scan.project.volume, level, slab, chosen) for slab in _slabs(shape)]
    parts = dict(runner.spread("survey", jobs, _SURVEY_SECONDS_PER_VOXEL * math.prod(shape)))
    slices, peaks = map(np.concatenate, zip(*(parts[index] for index in range(len(jobs))), strict=True))
    is_blank = slices.max(axis=(1, 2)) == slices.min(axis=(1, 2))
    slices = slices if is_blank.all() else slices[~is_blank]
    try:
        greys = Greys.of(slices, peaks, options.air, options.metal)
        if greys.metal is not None and greys.metal <= greys.tissue:
            raise ArgumentError(f"--metal is {greys.metal:g}, but soft tissue reaches {greys.tissue:g}. Give more.")
        return runner.heavy("unwrap", lambda _: Unwrapper.fitted(slices, greys))
    except MummysegError as error:
        raise type(error)(f"{scan.info.source}: {error.message}") from None


def _survey(image: Path, level: int, slab: Box, chosen: Array) -> tuple[Array, Array]:
    """The chosen slices in this slab, and the highest value of each of its slices."""
    values = store.open_level(image, level)[slab.slices]
    return values[np.isin(np.arange(*slab.ranges[0]), chosen)], values.max(axis=(1, 2)).astype(float)
