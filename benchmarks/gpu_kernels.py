"""Each kernel on the CPU and on the GPU. This needs NumPy, Numba and CuPy alone."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cupy
import numpy as np

from mummyseg.core.arrays import downloaded, packed
from mummyseg.imaging import filters, pyramid
from mummyseg.kernels import boosted_trees, decisions, derivatives, forest, interpolation, layers, mean_field, patterns
from mummyseg.kernels.binning import binned
from mummyseg.kernels.counting import count_codes

_CLASSES, _COLUMNS = 3, 12
_PER_UNIT = np.array([0.5, 1, 0.8], np.float32)


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable
    input: np.ndarray
    tolerance: float = 0
    """As a share of the largest result. A GPU fuses products with sums, and so rounds less often."""

    def error(self) -> float:
        expected = self.function(self.input).astype(np.float64)
        found = downloaded(self.function(cupy.asarray(self.input)))
        assert found.shape == expected.shape and np.ptp(expected) > 0
        return float(np.abs(found - expected).max() / np.abs(expected).max())


def cases(shape: tuple[int, int, int], reach: int, trees: int) -> Iterator[Case]:
    """Each gives about `shape` voxels. `reach` is the radius of windows."""
    rng = np.random.default_rng(0)

    def grey(halo: int, scale: int = 1) -> np.ndarray:
        return rng.integers(0, 2**16, [scale * side + 2 * halo for side in shape]).astype(np.float32)

    def filled(function: Callable, columns: int) -> Callable:
        def run(values):
            out = np.zeros((columns, *shape), np.float32, like=values)
            function(values, out)
            return out

        return run

    window, bell = (reach,) * 3, filters.gaussian_taps(reach / 3)
    edges = np.linspace(0, 2**16, 12, dtype=np.float32)[1:-1]
    yield Case("pyramid", pyramid.halve_grey, grey(4, 2).astype(np.uint16))
    for kind in (np.uint8, np.uint16):
        yield Case(f"label pyramid, {kind.__name__}", pyramid.halve_labels, (grey(0, 2) % 3).astype(kind))
    yield Case("blur", lambda values: filters.correlate(values, [bell] * 3), grey(reach))
    yield Case(
        "blur of a view", lambda values: filters.correlate(values[1:-1, 1:-1, 1:-1], [bell] * 3), grey(reach + 1)
    )
    yield Case("minimum", lambda values: filters.minimum(values, window), grey(reach))
    yield Case("maximum", lambda values: filters.maximum(values, window), grey(reach))
    yield Case("histogram", filled(lambda values, out: count_codes(binned(values, edges), out), 11), grey(reach))
    yield Case("local binary patterns", filled(_count_patterns, 10), grey(reach + 1) % 5)
    for name, function, columns, tolerance in (
        ("gradient", lambda values, out: derivatives.gradient_length(values, _PER_UNIT, out), 1, 1e-6),
        ("slopes", lambda values, out: derivatives.along_axes(values, _PER_UNIT, False, out), 3, 0),
        ("curvatures", lambda values, out: derivatives.along_axes(values, _PER_UNIT, True, out), 3, 0),
        ("Hessian", lambda values, out: derivatives.hessian_eigenvalues(values, _PER_UNIT, out), 3, 1e-3),
    ):
        yield Case(name, filled(function, columns), grey(1), tolerance)

    positions = [np.arange(side) / 2 + 0.25 for side in shape]
    neighbours = [(each.astype(np.int64), (each % 1).astype(np.float32)) for each in positions]
    coarse = rng.random((4, *(side // 2 + 2 for side in shape)), np.float32)
    columns = rng.standard_normal((_COLUMNS, *shape), np.float32).round(1)  # So that some equal a threshold.
    yield Case("interpolating slabs", filled(functools.partial(_fill_slabs, neighbours), 2), coarse)
    yield Case("copying slabs", filled(functools.partial(_fill_slabs, []), 2), columns)
    yield Case("interpolating voxels", filled(functools.partial(_fill_voxels, neighbours), 4), coarse)
    yield Case("copying voxels", filled(functools.partial(_fill_voxels, []), _COLUMNS), columns)

    def classifying(function: Callable, *arrays: object) -> Callable:
        return filled(lambda values, out: function(values, *arrays, out.reshape(_CLASSES, -1)), _CLASSES)

    flat = columns.reshape(_COLUMNS, -1)
    yield Case("boosted trees", classifying(boosted_trees.add_trees, _random_splits(rng, trees)), flat)
    yield Case("forest", classifying(forest.vote, *_random_forest(rng, trees), True), flat)
    yield Case("narrow network", classifying(layers.run_layers, _random_layers(rng, 21, 16)), flat, 1e-5)
    yield Case("wide network", classifying(layers.run_layers, _random_layers(rng, 27, 9)), flat, 1e-5)
    yield Case("softmax", lambda scores: decisions.softmax(scores * np.float32(20)), flat[:_CLASSES], 1e-6)
    yield Case("deciding", lambda shares: np.stack(decisions.decide(shares)), np.abs(flat[:_CLASSES]))
    field = rng.random((1 + _CLASSES, *(side + 2 for side in shape)), np.float32)
    step = filled(lambda values, out: mean_field.add_neighbours(values[1:], values[0], 0, _PER_UNIT, out), _CLASSES)
    yield Case("random field step", step, field, 1e-6)


def _count_patterns(values, out):
    codes = np.empty_like(values, np.uint8)
    patterns.encode(values.ravel(), values.shape[2], 1, codes.ravel())
    count_codes(packed(filters.trimmed(codes, (1, 1, 1))), out)


def _fill_slabs(neighbours, values, out):
    fill = interpolation.slab_filler(values, neighbours, np.array([1, 3]))
    step = 1 if isinstance(values, np.ndarray) else -(-out.shape[1] // 2)
    for z in range(0, out.shape[1], step):
        slab = np.empty_like(out[:, z : z + step], order="C")
        fill(z, slab)
        out[:, z : z + step] = slab


def _fill_voxels(neighbours, values, out):
    voxels = packed(np.arange(out[0].size, like=values)[::-1])
    coordinates = packed(np.stack(np.unravel_index(voxels, out.shape[1:])))
    interpolation.voxel_filler(values, neighbours)(voxels, coordinates, out.reshape(len(out), -1))


def _random_splits(rng, trees):
    counts = np.append(rng.integers(1, 40, trees - 1), 0).astype(np.uint32)
    parents = np.concatenate([rng.integers(0, np.arange(count) + 1) for count in counts]).astype(np.uint32)
    columns = rng.integers(0, _COLUMNS, len(parents), np.uint32)
    thresholds = rng.standard_normal(len(parents), np.float32).round(1)
    leaves = rng.standard_normal(len(parents) + trees, np.float32)
    return boosted_trees.Splits(counts, parents, columns, thresholds, leaves, _COLUMNS)


def _random_forest(rng, trees, nodes=63):
    """Full trees, whose leaves mostly agree, so that some voxels leave early."""
    own = np.tile(np.arange(nodes), trees)
    is_leaf, roots = own >= nodes // 2, np.arange(trees + 1, dtype=np.uint32) * nodes
    children = (np.where(is_leaf, own, 2 * own + 1) + np.repeat(roots[:-1], nodes)).astype(np.uint32)
    thresholds = np.where(is_leaf, forest.NEVER, rng.standard_normal(len(own), np.float32).round(1))
    values = rng.dirichlet([1, 0.2, 0.2], len(own)).astype(np.float32)
    return roots, children, rng.integers(0, _COLUMNS, len(own), np.uint32), thresholds, values


def _random_layers(rng, *hidden):
    widths = itertools.pairwise((_COLUMNS, *hidden, _CLASSES))
    matrices = [rng.standard_normal((inputs + 1, outputs), np.float32) for inputs, outputs in widths]
    return layers.Layers(*rng.random((2, _COLUMNS), np.float32), np.float32(0.5), matrices, np.float32(0.2))
