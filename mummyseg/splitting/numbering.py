"""From the graph of fragments and the user's marks to objects with ids and names."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.arrays import Array
from ..core.classes import LARGEST_ID
from ..core.geometry import Shape, as_shape
from .graph import Graph, voxels_of
from .joining import join_fragments, totals
from .marks import LONGEST_NAME, Mark
from .table import FoundObject, ObjectTable


def number_objects(
    graph: Graph,
    marks: Sequence[Mark],
    keys_at: Mapping[Shape, int],
    class_names: Sequence[str],
    shape: Shape,
    sides: Array,
    keep_unseeded: bool = False,
    min_voxels: int = 1,
) -> tuple[Array, ObjectTable]:
    """Give each fragment's object id, and the objects.

    The graph's keys must rise, and its classes count from 1 in `class_names`. The `marks` are in the order in which
    they were made, and `keys_at` has the fragment at each of their points.
    """
    fragment_at = dict(zip(keys_at, np.searchsorted(graph.keys, list(keys_at.values())).tolist(), strict=True))
    seeds = [each.points[0] for each in marks if each.kind == "seed"]
    seeded = np.array([fragment_at[point] for point in seeds], int)
    kept = None if keep_unseeded else np.array(list(fragment_at.values()), int)
    owners = _merged(join_fragments(graph, sides, seeded, kept), marks, fragment_at)
    owner_at = {point: int(owners[fragment]) for point, fragment in fragment_at.items()}

    # Each object's largest fragment stands for it. Its key settles ties, wherever the blocks were cut.
    by_size = np.argsort(-graph.voxels, kind="stable")
    found, firsts = np.unique(owners[by_size], return_index=True)
    largest, voxels = by_size[firsts], totals(owners, graph.voxels, len(owners))[found]
    first_seeds = {owner_at[point]: rank for rank, point in reversed(list(enumerate(seeds)))}
    ranks = np.full(len(found), len(seeds))
    ranks[np.searchsorted(found, list(first_seeds))] = list(first_seeds.values())
    order = np.lexsort((largest, -voxels, ranks))
    is_marked = np.isin(found, list(owner_at.values()))
    order = order[(is_marked | (voxels >= min_voxels))[order]]
    order = order[is_marked[order] | (np.cumsum(~is_marked[order]) <= LARGEST_ID - is_marked.sum())][:LARGEST_ID]

    ids = np.zeros(len(owners), np.uint16)
    ids[found[order]] = np.arange(1, len(order) + 1)
    names, unused = _names(marks, owner_at)
    objects, places = [], voxels_of(graph.keys[largest[order]], shape)
    for label, (index, place) in enumerate(zip(order, places, strict=True), 1):
        usual = f"{class_names[graph.classes[largest[index]] - 1][: LONGEST_NAME - 6]} {label}"
        at = seeds[ranks[index]] if ranks[index] < len(seeds) else as_shape(place)
        objects.append(FoundObject(id=label, name=names.get(found[index], usual), voxels=voxels[index], at=at))
    lost = {"left_out": len(found) - len(order), "left_out_voxels": voxels.sum() - voxels[order].sum()}
    return ids[owners], ObjectTable(objects=objects, unused_names=unused, **lost)


def _merged(regions: Array, marks: Sequence[Mark], fragment_at: Mapping[Shape, int]) -> Array:
    """Each fragment's region, after merges and with seeds of one name joined. Later seeds can part a merge again."""
    from scipy.cluster.hierarchy import DisjointSet

    region_at = {point: int(regions[fragment]) for point, fragment in fragment_at.items()}
    sets, named = DisjointSet(region_at.values()), dict[str, int]()
    seeded_when = {region_at[each.points[0]]: when for when, each in enumerate(marks) if each.kind == "seed"}
    for when, mark in enumerate(marks):
        joined = [region_at[point] for point in mark.points]
        if mark.kind == "seed" and mark.name:
            sets.merge(named.setdefault(mark.name.casefold(), joined[0]), joined[0])
        elif mark.kind == "merge":
            parted = [region for region in joined if seeded_when.get(region, when) > when][1:]
            for region in (region for region in joined[1:] if region not in parted):
                sets.merge(joined[0], region)
    owners = np.arange(len(regions))
    owners[list(sets)] = [sets[region] for region in sets]
    return np.asarray(owners[regions])


def _names(marks: Sequence[Mark], owner_at: Mapping[Shape, int]) -> tuple[dict[int, str], list[str]]:
    """Each named object's latest name, and the names of other points in it."""
    at_points = {each.points[0]: each.name for each in marks if each.name}
    names = {owner_at[each.points[0]]: each.name for each in marks if each.name}
    unused = (name for point, name in at_points.items() if name.casefold() != names[owner_at[point]].casefold())
    return names, list(dict.fromkeys(unused))
