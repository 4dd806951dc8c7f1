"""The ICT-FaceKit head model, read from a checkout of ICT-VGL/ICT-FaceKit (MIT)."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from core.io.meshes import read_mesh
from core.mesh.align import Transform
from core.mesh.decimate import decimate_quadric
from core.mesh.graph import build_adjacency_matrix, get_directed_edges
from core.mesh.mesh import Array, Points, Triangles
from core.mesh.submesh import extract_submesh
from core.synthetic.population import Teeth

MM_PER_UNIT = 10
NEUTRAL_NAME = "generic_neutral_mesh"
SKIN_VERTEX_COUNT = 11_248
"""Face, head and neck. The mouth and eye sockets, gums, teeth and eyeballs follow."""
GUM_START = 14_062
TOOTH_START = 17_039
EYEBALL_START = 21_451
TEETH_DEPTH_MM = 30
TEETH_HEIGHT_MM = 14
SOLID_VERTEX_COUNT = 24_591
"""The vertices after these are tear films and eyelash cards, which no scanner sees."""


@dataclass(frozen=True, eq=False)
class IctModel:
    """Lengths are mm, with +y up and +z out of the face."""

    mean: Points
    triangles: Triangles
    identity: Array
    """(100, V, 3) offsets per standard deviation."""
    expressions: Array
    """(E, V, 3) offsets at full strength."""
    expression_names: Array
    landmarks: Array
    """(68,) vertex indices in iBUG order."""

    def get_expression(self, name: str) -> Points:
        return self.expressions[self.expression_names == name][0]

    def transform_shapes(self, transform: Transform) -> "IctModel":
        linear = (transform.scale * transform.rotation.T).astype(np.float32)
        return replace(
            self,
            mean=transform(self.mean),
            identity=self.identity @ linear,
            expressions=self.expressions @ linear,
        )


def extract_teeth(model: IctModel) -> Teeth:
    """Return the mean's front teeth, gums and tongue, decimated."""
    corner_indices = model.triangles[:, 0]
    is_selected = (corner_indices >= GUM_START) & (corner_indices < EYEBALL_START)
    depths_mm = model.mean[GUM_START:EYEBALL_START, 2].max() - model.mean[corner_indices, 2]
    heights_mm = model.mean[corner_indices, 1] - model.mean[model.landmarks[62], 1]
    is_selected &= (depths_mm < TEETH_DEPTH_MM) & (np.abs(heights_mm) < TEETH_HEIGHT_MM)
    front = extract_submesh(model.mean, model.triangles[is_selected])
    jaw_distances_mm = np.linalg.norm(model.get_expression("jawOpen"), axis=1)
    vertices, triangles = decimate_quadric(front.vertices, front.triangles, 0.35)
    nearest = GUM_START + KDTree(model.mean[GUM_START:EYEBALL_START]).query(vertices)[1]
    # The arches touch, so each connected component follows the majority of its vertices.
    graph = build_adjacency_matrix(get_directed_edges(triangles), len(vertices))
    components = connected_components(graph)[1]
    lower_fractions = np.bincount(components, jaw_distances_mm[nearest] > 3) / np.bincount(
        components
    )
    return Teeth(vertices, triangles, lower_fractions[components] > 0.5)


def combine_blend_shapes(blend_shapes: Array, names: Array, actions: Iterable[str]) -> Array:
    """Return one shape per action. `jawOpen` is ICT's own, and `cheekPuff` its `_L` plus `_R`."""
    spelled_names = [name.replace("_L", "Left").replace("_R", "Right") for name in names]
    masks = (np.isin(spelled_names, [name, f"{name}Left", f"{name}Right"]) for name in actions)
    return np.stack([blend_shapes[mask].sum(axis=0) for mask in masks])


def read_ict_model(checkout: Path) -> IctModel:
    directory = checkout / "FaceXModel"
    indices = json.loads((directory / "vertex_indices.json").read_bytes())
    neutral = read_mesh(directory / f"{NEUTRAL_NAME}.obj")
    names = sorted(path.stem for path in directory.glob("*.obj") if path.stem != NEUTRAL_NAME)
    identity_names = [name for name in names if name.startswith("identity")]
    expression_names = [name for name in names if name not in identity_names]

    def read_offsets(names: list[str]) -> Array:
        shapes = np.stack([read_mesh(directory / f"{name}.obj").vertices for name in names])
        offsets = MM_PER_UNIT * (shapes - neutral.vertices)
        return offsets[:, :SOLID_VERTEX_COUNT].astype(np.float32)

    return IctModel(
        mean=MM_PER_UNIT * neutral.vertices[:SOLID_VERTEX_COUNT],
        triangles=neutral.triangles[neutral.triangles.max(axis=1) < SOLID_VERTEX_COUNT],
        identity=read_offsets(identity_names),
        expressions=read_offsets(expression_names),
        expression_names=np.array(expression_names),
        landmarks=np.array(indices["idx_to_landmark_verts"]),
    )
