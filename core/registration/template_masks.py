"""Parts of the built-in template that registration treats differently."""

from functools import cache

import igl
import numpy as np
from scipy.spatial import KDTree

from core.mesh.mesh import Array, Scalars
from core.mesh.normals import compute_vertex_normals
from core.mesh.smoothing import HeatSmoother
from core.template.template import get_built_in_template


def _compute_distances_to(indices: Array) -> Scalars:
    vertices = get_built_in_template().vertices
    return np.asarray(KDTree(vertices[indices]).query(vertices)[0])


@cache
def get_boundary_falloff() -> Scalars:
    """Return (V,) weights: 0 on the boundary, rising to 1 at 35 mm from it."""
    return (_compute_distances_to(igl.boundary_loop(get_built_in_template().triangles)) / 35).clip(
        0, 1
    )


@cache
def get_inner_face_mask() -> Array:
    """Return a (V,) mask of the visible skin around the brows, eyes, nose and mouth."""
    landmarks = get_built_in_template().landmarks
    # The brow landmarks lie on the brows' upper edges.
    is_near_brows = _compute_distances_to(landmarks[17:27]) < 12
    return (is_near_brows | (_compute_distances_to(landmarks[27:]) < 20)) & ~get_inner_lip_mask()


@cache
def get_hairline_weights() -> Scalars:
    """(V,) 1 where hair, a hat or an ear may hide the skin, falling to 0 on the inner face."""
    template = get_built_in_template()
    mouth_y = template.vertices[template.landmarks[62], 1]
    above_jaw = ((template.vertices[:, 1] - mouth_y) / 20 + 0.5).clip(0, 1)
    return (3 * (1 - get_boundary_falloff())).clip(0, 1) * above_jaw


@cache
def get_inner_lip_mask() -> Array:
    """(V,) the vertices that closed lips hide."""
    return _compute_distances_to(get_built_in_template().lips) < 1.6


@cache
def get_opposite_lip_indices() -> Array:
    """Return the index of the opposite lip's vertex for each of `template.lips`."""
    template = get_built_in_template()
    x = template.vertices[template.lips, 0]
    upper = compute_vertex_normals(template.vertices, template.triangles)[template.lips, 1] < 0
    return template.lips[(np.abs(x - x[:, None]) + 1e3 * (upper == upper[:, None])).argmin(axis=1)]


@cache
def get_template_smoother(width_mm: float) -> HeatSmoother:
    template = get_built_in_template()
    return HeatSmoother(template.vertices, template.triangles, width_mm)
