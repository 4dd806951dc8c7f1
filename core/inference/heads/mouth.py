"""Teeth, gums, tongue and a dark cavity behind the lips of a face."""

from functools import cache

import numpy as np
import scipy

from core.inference.heads.generated_parts import create_generated_part, triangulate_rings
from core.inference.heads.head_model import (
    HeadPose,
    check_head_support,
    estimate_head_pose,
    get_head_model,
)
from core.mesh.align import Transform
from core.mesh.colors import MOUTH_COLOR
from core.mesh.mesh import Array, Points
from core.template.template import Template, get_built_in_template

LIP_CLEARANCE_MM = 1.0
DEPTH_MAP_SIZE = 96
"""The depth maps of the arches have cells of 1 mm, and their origin in the middle."""
MOUTH_RADIUS_MM = 48.0
CAVITY_COLORS = ((104, 48, 48), (74, 30, 32), (52, 22, 24), MOUTH_COLOR, MOUTH_COLOR)
"""For each ring, from the lips backwards."""


class MouthRig:
    """The parts `teeth` and `mouth_cavity`. The cavity starts at the loop `template.lips`."""

    def __init__(self, template: Template, face_vertices: Points) -> None:
        check_head_support(template)
        model = get_head_model()
        vertices = self.deform(face_vertices)
        lip_count = len(get_built_in_template().lips)
        colors = np.repeat([*CAVITY_COLORS, MOUTH_COLOR], [lip_count] * len(CAVITY_COLORS) + [1], 0)
        self.parts = {
            "teeth": create_generated_part(
                vertices["teeth"], model.teeth_triangles, model.teeth_colors
            ),
            "mouth_cavity": create_generated_part(
                vertices["mouth_cavity"],
                triangulate_rings(len(CAVITY_COLORS), lip_count, is_capped=True)[:, ::-1],
                colors.astype(np.uint8),
            ),
        }

    def deform(self, face_vertices: Points) -> dict[str, Points]:
        return compute_mouth_vertices(face_vertices, estimate_head_pose(face_vertices))


def compute_mouth_vertices(face_vertices: Points, pose: HeadPose) -> dict[str, Points]:
    """Return the vertices of a MouthRig's parts for (V, 3) `face_vertices` and their `pose`."""
    model = get_head_model()
    skin = face_vertices[_get_mouth_region()]
    upper, lower = (
        _move_behind_skin(arch, depth_map, skin)
        for arch, depth_map in zip(pose.arches, _get_depth_maps(), strict=True)
    )
    teeth = model.teeth_vertices
    return {
        "teeth": np.where(model.teeth_is_lower[:, None], lower(teeth), upper(teeth)),
        "mouth_cavity": _compute_cavity(face_vertices[get_built_in_template().lips], upper, lower),
    }


def _move_behind_skin(arch: Transform, depth_map: Array, skin: Points) -> Transform:
    """Return `arch`, moved back until its `depth_map` is LIP_CLEARANCE_MM behind all of `skin`."""
    points = arch.invert()(skin)
    depths_mm = scipy.ndimage.map_coordinates(
        depth_map, points[:, :2].T + DEPTH_MAP_SIZE / 2, order=1, mode="nearest"
    )
    recession_mm = (depths_mm + LIP_CLEARANCE_MM - points[:, 2]).max(initial=0)
    return Transform(arch.rotation, arch(np.array([0, 0, -recession_mm])), arch.scale)


def _compute_cavity(lips: Points, upper: Transform, lower: Transform) -> Points:
    """Return rings that go from (N, 3) `lips` around the arches, then the apex behind them."""
    x, y = _get_lip_directions().T
    zeros = np.zeros(len(lips))
    to_face = upper.scale * upper.rotation.T
    # The first ring turns inwards, which seals lips that are less than 0.8 mm apart.
    lip_rings = [
        lips + np.column_stack(offsets) @ to_face
        for offsets in (
            (zeros, -0.4 * np.tanh(4 * y), zeros - 0.8),
            (1.5 * x, 5 * y, -4 - 3 * x**2),
        )
    ]
    lower_weights = (0.5 - 0.5 * np.tanh(2 * y))[:, None]
    throat_rings = [
        (1 - lower_weights) * upper(ring) + lower_weights * lower(ring)
        for ring in (
            np.column_stack([31 * x, 14 * y + 1, -17 - 16 * x**2]),
            np.column_stack([29 * x, 12 * y + 2, zeros - 52]),
        )
    ]
    return np.vstack([lips, *lip_rings, *throat_rings, upper(np.array([0, 0, -60]))])


@cache
def _get_lip_directions() -> Array:
    """Return (N, 2) points of the unit circle, which correspond to the vertices of the lip loop."""
    template = get_built_in_template()
    x = template.vertices[template.lips, 0]
    is_upper = np.roll(x, -1) > np.roll(x, 1)
    is_upper = is_upper == is_upper[template.lips == template.landmarks[62]]
    x = x / np.abs(x).max()
    return np.column_stack([x, np.where(is_upper, 1, -1) * np.sqrt(1 - x**2)])


@cache
def _get_mouth_region() -> Array:
    """Return the indices of the template vertices that can lie in front of an arch."""
    template = get_built_in_template()
    offsets = template.vertices - template.vertices[template.landmarks[62]]
    is_near = np.hypot(offsets[:, 0], 1.4 * offsets[:, 1]) < MOUTH_RADIUS_MM
    return np.flatnonzero(is_near)


@cache
def _get_depth_maps() -> list[Array]:
    """Return each arch's greatest z around each cell, indexed by x and y."""
    model = get_head_model()
    depth_maps = []
    for mask in (~model.teeth_is_lower, model.teeth_is_lower):
        points = model.teeth_vertices[mask]
        depth_map = np.full((DEPTH_MAP_SIZE, DEPTH_MAP_SIZE), -60.0)
        cells = (points[:, :2] + DEPTH_MAP_SIZE / 2).round().astype(int)
        np.maximum.at(depth_map, tuple(cells.T), points[:, 2])
        # A paraboloid fills the cells between vertices, and keeps the recession continuous.
        x, y = np.mgrid[-12:13, -12:13]
        structure = -0.3 * (x**2 + 0.5 * y**2)
        depth_maps.append(scipy.ndimage.grey_dilation(depth_map, structure=structure))
    return depth_maps
