"""The thickness of a result's classes, and the standard figures of bone within a region (Bouxsein et al., 2010)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..core.arrays import Array
from ..core.classes import LabelClass
from ..core.geometry import Box, as_shape
from ..core.tilt import voxel_steps
from ..execution.runner import Runner, block_jobs
from ..io import store
from ..io.morphometry import Morphometry, Thickness
from ..io.result_view import ResultView
from ..measurement import connectivity, fabric
from ..measurement.thickness import Tally
from . import spheres, thickness_map
from .spheres import Reader, Spheres
from .within import Region, class_mask

Result = TypeVar("Result")

_CONTEXT = 100
"""The voxels around a region in which surfaces and spheres are looked for."""
_DENSE = 70
"""The least percentage of bone in a cortex."""
_SHELL = 1.6
"""Thickness × surface / (2 × volume) is 1 for a plate or a tube, 2 for a rod and 3 for a ball."""
_WIDEST_SPACE = 1.1
_FAINTEST_ALIGNMENT = 1.1
_NO_CORTEX = "For Ct.Th and Ct.Po, give a cortex with its pores as --within, or give --pores."


@dataclass(frozen=True)
class _Counts:
    voxels: Array
    """Of the region, and of the bone in it."""
    crossings: Array
    """As `fabric.count_crossings`, of the bone."""
    outline: Array
    """The crossings of the region's own surface."""


@dataclass(frozen=True)
class Measuring:
    runner: Runner
    view: ResultView
    """Of the whole scan."""
    part: Box
    """Nothing outside it is read."""
    region: Region
    scratch: Path
    """A folder that the workers share."""

    @classmethod
    def of(cls, runner: Runner, view: ResultView, region: Region, scratch: Path) -> "Measuring":
        part = region.bounds.grown((_CONTEXT,) * 3).shared_with(view.region)
        return cls(runner, replace(view, region=Box.of(view.info.shape)), part, region, scratch)

    @property
    def _steps(self) -> Array:
        return voxel_steps(self.view.info.placement)

    @property
    def _sides(self) -> Array:
        return self.view.info.placement.sides_mm

    def thickness(self, ids: Sequence[int], image: Path) -> dict[int, Thickness]:
        """By id, of the classes that have one. It writes the finest level of their map to `image`."""
        store.create_levels(image, self.view.info.shape, "float32", store.Layout.of(spheres.BLOCK))
        found = self._spheres(self.view.labels, ids)
        tally = self._tally(partial(_map_block, found, self.region, image, float(self._sides.min())))
        return {label: own for label in ids if (own := Thickness.of(*tally.of(label), self._sides))}

    def morphometry(self, bone: LabelClass, thickness: Thickness | None, pores: float | None) -> Morphometry:
        """`thickness` is the class's. With `pores`, it is a cortex, and narrower spaces are its pores."""
        mask = partial(class_mask, self.view, [bone.id])
        counts, loops = self._counts(mask)
        total, own = counts.voxels * self._sides.prod()
        found = Morphometry(
            id=bone.id, name=bone.name, total_volume=total, bone_volume=own, bone_fraction=100 * own / total
        )
        if not own:
            values: dict[str, Any] = {"note": "The region holds none of it."}
        elif own == total and (self.region.is_of_own_classes or not self.region.mask):
            values = {"note": "The region holds nothing else. Give one that also holds its spaces or pores."}
        elif pores:
            values = self._cortex_with_pores(mask, int(counts.voxels[1]), pores)
        else:
            values = self._region_as_cortex(found.bone_fraction, counts) or self._trabeculae(
                mask, thickness, counts, loops / total
            )
        return found.model_copy(update=values)

    def _trabeculae(self, bone: Reader, thickness: Thickness | None, counts: _Counts, density: float) -> dict[str, Any]:
        if counts.voxels[0] == counts.voxels[1] or not thickness:
            return {"note": "The region holds nothing else, and is no shell, as a cortex would be."}
        values: dict[str, Any] = {"trabecular_thickness": thickness.best_mean, "connectivity_density": float(density)}
        is_dense = 100 * counts.voxels[1] >= _DENSE * counts.voxels[0]
        notes = [
            f"It is taken for trabecular bone{', though it is as dense as a cortex' * bool(is_dense)}.",
            _NO_CORTEX,
        ]
        notes += [] if thickness.inner_mean else ["Most of it is cut by the scan's border, so Tb.Th is a guess."]
        if separation := self._thickness_of(self._spaces(bone)):
            values["trabecular_separation"] = separation.best_mean
            values["trabecular_number"] = 1 / (thickness.best_mean + separation.best_mean)
            notes += [] if separation.inner_mean else ["Most spaces are cut by the scan's border, so Tb.Sp is a guess."]
        if aligned := fabric.anisotropy(counts.crossings, self._steps):
            values["anisotropy"] = aligned[0]
            values["direction"] = tuple(aligned[1].tolist()) if aligned[0] >= _FAINTEST_ALIGNMENT else None
        else:
            notes.append("It has no DA: its surface is too small, or parallel throughout to some direction.")
        return values | {"note": " ".join(notes)}

    def _spaces(self, bone: Reader) -> Spheres:
        """The air around a specimen is no marrow space. So no sphere counts that is larger than the region's own."""
        found = self._spheres(partial(_as_labels, bone), [0])
        largest = max(self._each_block("spaces", partial(_largest_radius, found, self.region), self.region.bounds))
        return replace(found, widest=_WIDEST_SPACE * largest)

    def _region_as_cortex(self, bone_fraction: float, counts: _Counts) -> dict[str, Any]:
        """Nothing, unless it is a dense shell."""
        if not self.region.mask or bone_fraction < _DENSE:
            return {}
        own = self._thickness_of(self._spheres(partial(_as_labels, self.region.mask), [1]))
        surface, volume = fabric.surface_area(counts.outline, self._steps), counts.voxels[0] * self._sides.prod()
        if not own or own.best_mean * surface > _SHELL * 2 * volume:
            return {}
        return _cortical(own, 100 - bone_fraction, "The region is a dense shell, and so is taken for a cortex.")

    def _cortex_with_pores(self, bone: Reader, bone_voxels: int, pores: float) -> dict[str, Any]:
        spaces = self._spheres(partial(_as_labels, bone), [0])
        own = self._thickness_of(self._spheres(partial(_closed, spaces, pores / self._sides.min()), [1]))
        if not own or (porosity := 100 * (1 - bone_voxels / sum(own.histogram.voxels))) > 100 - _DENSE:
            return {
                "note": f"Spaces under --pores make up over {100 - _DENSE}% of it, or fill the scan. It is no cortex."
            }
        return _cortical(own, porosity, "With --pores, all of it in the region is taken for cortex.")

    def _spheres(self, labels: Reader, ids: Sequence[int]) -> Spheres:
        return Spheres.found(self.runner, labels, self.part, np.array(sorted(ids), int), self._steps, self.scratch)

    def _thickness_of(self, found: Spheres) -> Thickness | None:
        """Of their one label."""
        if not len(found.wanted):
            return None
        return Thickness.of(*self._tally(partial(_tally_block, found, self.region)).of(found.wanted[0]), self._sides)

    def _tally(self, work: Callable[[Box], Tally]) -> Tally:
        parts, waiting = [Tally.summed([])], 0
        for part in self._each_block("thickness", work, self.region.bounds):
            parts.append(part)
            if (waiting := waiting + len(part.keys) + 1) > len(parts[0].keys):
                parts, waiting = [Tally.summed(parts)], 0
        return Tally.summed(parts)

    def _counts(self, bone: Reader) -> tuple[_Counts, float]:
        """With the number of the bone's loops."""
        directions, topology = fabric.directions_for(self._steps), connectivity.Topology()
        whole = self.region.bounds.grown(as_shape(np.abs(directions).max(axis=0))).shared_with(self.part)
        sums = _Counts(np.zeros((), int), np.zeros((), int), np.zeros((), int))
        work = partial(_count_block, bone, self.region, self.part, whole, directions)
        for own, block in self._each_block("structure", work, whole):
            sums = _Counts(sums.voxels + own.voxels, sums.crossings + own.crossings, sums.outline + own.outline)
            topology.add(block)
        return sums, topology.loops

    def _each_block(self, name: str, work: Callable[[Box], Result], whole: Box) -> Iterator[Result]:
        jobs = block_jobs(whole, spheres.BLOCK, work)
        return (result for _, result in self.runner.spread(name, jobs, spheres.SECONDS_PER_VOXEL * whole.size))


def _cortical(thickness: Thickness, porosity: float, note: str) -> dict[str, Any]:
    note += " It has no trabecular figures."
    note += "" if thickness.inner_mean else " Most of it is cut by the scan's border, so Ct.Th is a guess."
    return {"cortical_thickness": thickness.best_mean, "cortical_porosity": float(porosity), "note": note}


def _as_labels(mask: Reader, box: Box) -> Array:
    return mask(box).view(np.uint8)


def _closed(spaces: Spheres, widest: float, box: Box) -> Array:
    """1 for bone and for narrow spaces."""
    return np.asarray(spaces.thickness(box)[0] < widest).view(np.uint8)


def _tally_block(found: Spheres, region: Region, box: Box) -> Tally:
    return found.thickness(box, region.inside(box) if region.mask else None)[1]


def _map_block(found: Spheres, region: Region, image: Path, side: float, box: Box) -> Tally:
    thickness, tally = found.thickness(box, region.inside(box) if region.mask else None)
    thickness *= np.float32(side)
    thickness_map.write_part(image, 0, box, thickness)
    return tally


def _largest_radius(found: Spheres, region: Region, box: Box) -> float:
    return found.largest_radius(box, region.inside(box))


def _count_block(
    bone: Reader, region: Region, part: Box, whole: Box, directions: Array, box: Box
) -> tuple[_Counts, connectivity.BlockTopology]:
    around = box.grown(as_shape(np.maximum(np.abs(directions).max(axis=0), connectivity.HALO)))
    inside, inner = region.inside(around), box.moved(as_shape(-at for at in around.start))
    mask = Region("", part, bone).inside(around) & inside
    counts = _Counts(
        np.array([np.count_nonzero(each[inner.slices]) for each in (inside, mask)]),
        fabric.count_crossings(mask, inside, inner, directions),
        fabric.count_crossings(inside, Region("", part).inside(around), inner, directions)[1]
        if region.mask
        else np.zeros((), int),
    )
    near = inner.grown((connectivity.HALO,) * 3).slices
    return counts, connectivity.topology_of(mask[near], inside[near], box, whole)
