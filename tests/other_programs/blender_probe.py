"""Runs in Blender. It imports each FILE as the menu does, and writes FILE.json, and for a scene, FILE.png."""

import json
import sys
from pathlib import Path

import bpy
import numpy as np

# Debian 12's Blender uses this name, which Debian 12's NumPy has dropped.
vars(np).setdefault("bool", bool)


def load(path: Path) -> list:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    kind = path.suffix[1:]
    if kind == "glb":
        bpy.ops.import_scene.gltf(filepath=str(path))
    elif bpy.app.version >= (4, 1):
        getattr(bpy.ops.wm, f"{kind}_import")(filepath=str(path))
    else:
        getattr(bpy.ops.import_mesh, kind)(filepath=str(path))
    return [each for each in bpy.context.scene.objects if each.type == "MESH"]


def describe(thing) -> dict:
    mesh, material = thing.data, thing.active_material
    found = {
        "name": thing.name,
        "vertices": [list(thing.matrix_world @ vertex.co) for vertex in mesh.vertices],
        "faces": [list(face.vertices) for face in mesh.polygons],
        "is_manifold": 2 * len(mesh.edges) == 3 * len(mesh.polygons),
    }
    if material:
        shader = material.node_tree.nodes["Principled BSDF"]
        found |= {"material": material.name, "colour": list(shader.inputs["Base Color"].default_value)}
    elif mesh.color_attributes:
        found["colour"] = list(mesh.color_attributes[0].data[0].color)
    return found


def render(vertices: np.ndarray, path: str) -> None:
    """From the front, above and left."""
    scene, size = bpy.context.scene, np.linalg.norm(np.ptp(vertices, axis=0))
    bpy.ops.object.light_add(type="SUN", rotation=(0.9, 0, 0.2))
    bpy.context.object.data.energy = 3
    bpy.ops.object.camera_add(rotation=(1.1, 0, 0.35))
    scene.camera = camera = bpy.context.object
    backwards = np.array(camera.rotation_euler.to_matrix())[:, 2]
    camera.location = (vertices.min(axis=0) + vertices.max(axis=0)) / 2 + 1.5 * size * backwards
    camera.data.clip_start = size / 100
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 4, False
    scene.view_settings.view_transform = "Standard"
    scene.render.resolution_x = scene.render.resolution_y = 400
    scene.render.filepath = path
    bpy.ops.render.render(write_still=True)


for file in map(Path, sys.argv[sys.argv.index("--") + 1 :]):
    objects = [describe(each) for each in load(file)]
    Path(f"{file}.json").write_text(json.dumps(objects))
    if file.suffix == ".glb":
        render(np.vstack([each["vertices"] for each in objects]), f"{file}.png")
