"""MeshLab, through its makers' PyMeshLab."""

from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.util import find_spec

import numpy as np

from .sights import Sight, Solid, label_of
from .specimen import Exports


def version() -> str | None:
    return find_spec("pymeshlab") and f"PyMeshLab {metadata.version('pymeshlab')}"


def look(all_exports: Sequence[Exports]) -> Iterator[Sight]:
    import pymeshlab

    for exports in all_exports:
        for kind in ("stl", "ply"):
            written, solids, colours, facts = exports.get(f"a.{kind}"), {}, {}, {}
            for file in written.files:
                (meshes := pymeshlab.MeshSet()).load_new_mesh(str(file))
                mesh, topology, label = meshes.current_mesh(), meshes.get_topological_measures(), label_of(file.stem)
                solids[label] = Solid.of_mesh(mesh.vertex_matrix(), mesh.face_matrix())
                if kind == "ply":
                    colours[label] = 255 * mesh.vertex_color_matrix()[:, :3]
                facts[f"{file.name} is a manifold without holes"] = (
                    topology["is_mesh_two_manifold"] and not topology["number_holes"]
                )
                facts[f"MeshLab finds the same volume in {file.name}"] = np.isclose(
                    meshes.get_geometric_measures().get("mesh_volume", 0), solids[label].volume, rtol=1e-3
                )
            yield Sight(exports, written, solids, colours=colours or None, facts=facts)
