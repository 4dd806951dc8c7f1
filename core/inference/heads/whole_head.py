"""A complete head, with scalp, ears, neck, eyes, lashes and teeth, for a face on the template."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import scipy

from core.inference.heads.eye_texture import create_eye_image, estimate_iris_color
from core.inference.heads.eyes import (
    EyeRig,
    compute_eye_vertices,
    create_socket_colors,
    get_eye_rims,
    place_eyeballs,
)
from core.inference.heads.generated_parts import create_generated_part
from core.inference.heads.head_model import HeadPose, estimate_head_pose, get_head_model
from core.inference.heads.head_texture import create_head_atlas, estimate_skin_color
from core.inference.heads.lashes import LASH_COLOR, compute_lash_vertices, get_lash_triangles
from core.inference.heads.mouth import MouthRig, compute_mouth_vertices
from core.inference.heads.rig import HeadRig
from core.inference.heads.skin import generate_face_image
from core.mesh.mesh import Array, Mesh, Points, Texture
from core.template.template import Template

SEAM_DECAY_MM = 20.0
"""The length over which a face's deviation from the predicted head decays beyond its border."""
SEAM_BAND_MM = 75.0


@dataclass(frozen=True, eq=False)
class WholeHead:
    """A HeadRig that follows every face on the template, whichever face its `parts` show."""

    parts: dict[str, Mesh]

    def deform(self, face_vertices: Points) -> dict[str, Points]:
        pose = estimate_head_pose(face_vertices)
        rims = get_eye_rims(face_vertices)
        eyeballs = place_eyeballs(face_vertices, pose)
        return {
            "face": _complete_skin(face_vertices, pose),
            "lashes": compute_lash_vertices(rims, eyeballs),
            **compute_eye_vertices(rims, eyeballs),
            **compute_mouth_vertices(face_vertices, pose),
        }


def create_whole_head(
    template: Template, face_vertices: Points, face_image: Array | None = None, seed: int = 0
) -> HeadRig:
    """Return the head of (V, 3) `face_vertices`, colored by `face_image` or else by `seed`.

    Raises StudioError unless `supports_heads(template)`.
    """
    if face_image is None:
        face_image = generate_face_image(template, seed)
    eyes = EyeRig(template, face_vertices, estimate_iris_color(face_image))
    model = get_head_model()
    vertices = WholeHead({}).deform(face_vertices)
    is_completed = np.arange(len(model.skin_vertices)) >= len(model.face_corners)
    lash_colors = np.full(vertices["lashes"].shape, LASH_COLOR, np.uint8)
    parts = {
        "face": Mesh(
            vertices["face"],
            model.skin_triangles,
            values={"generated": is_completed.astype(np.uint8)},
        ),
        "lashes": create_generated_part(vertices["lashes"], get_lash_triangles(), lash_colors),
        **eyes.parts,
        **MouthRig(template, face_vertices).parts,
    }
    return WholeHead(paint_head(WholeHead(parts), face_image))


def paint_head(rig: HeadRig, face_image: Array) -> dict[str, Mesh]:
    """Return the parts of a whole head `rig` in the colors of (S, S, 3) uint8 `face_image`.

    Only texture images and vertex colors change; UV coordinates are the same array objects.
    """
    face, eyes, sockets = (rig.parts[name] for name in ("face", "eyes", "eye_sockets"))
    assert eyes.texture
    eye_image = create_eye_image(estimate_iris_color(face_image))
    return {
        **rig.parts,
        "face": replace(
            face, texture=Texture(create_head_atlas(face_image), get_head_model().skin_uv)
        ),
        "eyes": replace(eyes, texture=replace(eyes.texture, image=eye_image)),
        "eye_sockets": replace(
            sockets, colors=create_socket_colors(estimate_skin_color(face_image))
        ),
    }


@dataclass(frozen=True, eq=False)
class _SeamSystem:
    border_indices: Array
    """The skin vertices of the face's outer two rings."""
    band_indices: Array
    """The completed vertices within SEAM_BAND_MM of them."""
    coupling: "scipy.sparse.csr_array"
    solver: Any


def _complete_skin(face_vertices: Points, pose: HeadPose) -> Points:
    """Return (S, 3) skin: the face, then a predicted head that meets it in position and slope."""
    model = get_head_model()
    seam = _get_seam_system()
    face = model.sample_face(face_vertices)
    offsets = np.tensordot(pose.mode_weights.astype(np.float32), model.skin_modes, 1)
    skin = pose.face(model.skin_vertices + offsets)
    residuals = face[seam.border_indices] - skin[seam.border_indices]
    skin[seam.band_indices] -= seam.solver.solve(seam.coupling @ residuals)
    skin[: len(face)] = face
    return skin


@cache
def _get_seam_system() -> _SeamSystem:
    """Factorize a thin plate on an elastic foundation, which is clamped at the face's border."""
    import igl

    from core.mesh.smoothing import factorize_matrix

    model = get_head_model()
    vertices = model.skin_vertices.astype(float)
    triangles = model.skin_triangles.astype(np.int64)
    face_count = len(model.face_corners)
    stiffness = igl.cotmatrix(vertices, triangles)
    areas = igl.massmatrix(vertices, triangles).diagonal()
    system = scipy.sparse.csr_array(
        stiffness @ scipy.sparse.diags_array(1 / areas) @ stiffness
        + scipy.sparse.diags_array(areas / SEAM_DECAY_MM**4)
    )
    border = np.unique(system[face_count:, :face_count].indices)
    distances_mm = scipy.spatial.KDTree(vertices[border]).query(vertices[face_count:])[0]
    band = face_count + np.flatnonzero(distances_mm < SEAM_BAND_MM)
    rows = system[band]
    return _SeamSystem(border, band, rows[:, border], factorize_matrix(rows[:, band]))
