"""Rigid eyeballs behind the lids of a face."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from core.inference.heads.eye_texture import EYE_IMAGE_RADIUS_MM, create_eye_image
from core.inference.heads.generated_parts import (
    add_mirrored_triangles,
    create_generated_part,
    triangulate_rings,
)
from core.inference.heads.head_model import (
    HeadPose,
    check_head_support,
    estimate_head_pose,
    get_head_model,
)
from core.mesh.align import Transform
from core.mesh.colors import DEFAULT_COLOR
from core.mesh.mesh import Array, Points, Texture, Triangles
from core.mesh.normals import normalize_vectors
from core.template.template import Template

EYEBALL_RADIUS_MM = 13.6
"""In the mean face. It exceeds a real eyeball's 12 mm, to fill the corners of the eye."""
LID_CLEARANCE_MM = 0.25
RING_ANGLES_DEGREES = (8, 16, 24, 33, 43, 54, 66, 80, 98)
RING_LENGTH = 24
MUCOSA_COLOR = (176, 104, 100)


def get_eye_rims(face_vertices: Points) -> Array:
    """Return (2, N, 3) loops along the right and the left lid margin of (V, 3) `face_vertices`.

    Each starts at the inner corner and runs along the upper lid first.
    """
    model = get_head_model()
    return model.sample_face(face_vertices, model.rim_indices)


def compute_eyeball_recession(lids: Points) -> float:
    """Return the mm along -z that put an eyeball at the origin just behind (L, 3) `lids`."""
    squared_depths = (EYEBALL_RADIUS_MM + LID_CLEARANCE_MM) ** 2 - (lids[:, :2] ** 2).sum(axis=1)
    is_in_front = squared_depths > 0
    return float((np.sqrt(squared_depths[is_in_front]) - lids[is_in_front, 2]).max(initial=-np.inf))


def place_eyeballs(face_vertices: Points, pose: HeadPose) -> list[Transform]:
    """Return the transforms of `pose.eyes`, each moved back if it would pass through a lid."""
    model = get_head_model()
    transforms = []
    for eye, lids in zip(
        pose.eyes, model.sample_face(face_vertices, model.lid_indices), strict=True
    ):
        recession_mm = max(compute_eyeball_recession(eye.invert()(lids)), 0)
        transforms.append(Transform(eye.rotation, eye(np.array([0, 0, -recession_mm])), eye.scale))
    return transforms


class EyeRig:
    """The parts `eyes` and `eye_sockets`, which fill the loops of `get_eye_rims`."""

    def __init__(self, template: Template, face_vertices: Points, iris_color: ArrayLike) -> None:
        """`iris_color` is sRGB from 0 to 255."""
        check_head_support(template)
        vertices = self.deform(face_vertices)
        eyeball, triangles = _get_eyeball()
        triangles = add_mirrored_triangles(triangles)
        uv = 0.5 + np.tile(eyeball[:, :2], (2, 1)) / (2 * EYE_IMAGE_RADIUS_MM)
        texture = Texture(create_eye_image(iris_color), uv[triangles])
        rim_length = get_head_model().rim_indices.shape[1]
        self.parts = {
            "eyes": create_generated_part(vertices["eyes"], triangles, texture=texture),
            "eye_sockets": create_generated_part(
                vertices["eye_sockets"],
                add_mirrored_triangles(triangulate_rings(2, rim_length)),
                create_socket_colors(DEFAULT_COLOR),
            ),
        }

    def deform(self, face_vertices: Points) -> dict[str, Points]:
        eyeballs = place_eyeballs(face_vertices, estimate_head_pose(face_vertices))
        return compute_eye_vertices(get_eye_rims(face_vertices), eyeballs)


def compute_eye_vertices(rims: Array, eyeballs: list[Transform]) -> dict[str, Points]:
    """Return the vertices of an EyeRig's parts for (2, N, 3) `rims` and the two `eyeballs`."""
    eyeball = _get_eyeball()[0]
    right, left = eyeballs
    socket_rings = []
    for rim, transform in zip(rims, eyeballs, strict=True):
        directions = normalize_vectors(transform.invert()(rim))
        # The inner ring lies below the facets of the eyeball, so that no gap remains.
        socket_rings += [rim, transform(0.975 * EYEBALL_RADIUS_MM * directions)]
    return {
        "eyes": np.vstack([right(eyeball), left(eyeball * [-1, 1, 1])]),
        "eye_sockets": np.vstack(socket_rings),
    }


def create_socket_colors(skin_color: ArrayLike) -> Array:
    """Return uint8 vertex colors of `eye_sockets`. The upper lid shades its own margin."""
    model = get_head_model()
    heights_mm = model.skin_vertices[model.rim_indices[0], 1]
    shade = np.interp(heights_mm - heights_mm[0], [1, 3.5], [1, 0.25])
    margin_color = np.asarray(skin_color, float) * [0.82, 0.7, 0.7]
    colors = shade[:, None] * np.array([margin_color, (margin_color + MUCOSA_COLOR) / 2])[:, None]
    return np.tile(colors.reshape(-1, 3), (2, 1)).clip(0, 255).astype(np.uint8)


@cache
def _get_eyeball() -> tuple[Points, Triangles]:
    """Return the front of a sphere that looks along +z; its last vertex is the pupil's center."""
    polar = np.radians(RING_ANGLES_DEGREES[::-1])[:, None]
    azimuth = np.linspace(0, 2 * np.pi, RING_LENGTH, endpoint=False)
    circles = np.sin(polar) * np.exp(1j * azimuth)
    rings = np.stack([circles.real, circles.imag, np.cos(polar) + 0 * azimuth], axis=2)
    vertices = EYEBALL_RADIUS_MM * np.vstack([rings.reshape(-1, 3), [0, 0, 1]])
    return vertices, triangulate_rings(len(polar), RING_LENGTH, is_capped=True)
