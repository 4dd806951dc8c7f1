"""Move a fitted face onto the scan, from broad shape down to fine detail."""

import numpy as np

from core.mesh.mesh import Points, Scalars, Triangles
from core.mesh.normals import compute_vertex_normals
from core.registration.correspondences import CorrespondenceFinder
from core.registration.skin_segmentation import SkinSegmentation
from core.registration.template_masks import (
    get_hairline_weights,
    get_inner_lip_mask,
    get_opposite_lip_indices,
    get_template_smoother,
)
from core.template.template import get_built_in_template

# Per step, in mm: smoothing width and maximum correspondence distance.
REFINEMENT_SCHEDULE = [(6, 10), (2.5, 9), (2.5, 7), (1.2, 5), (1.2, 3), (0.6, 2)]
HAIRLINE_MAX_DISTANCE_MM = 4.0
MAX_CLOSED_LIP_GAP_MM = 0.6


def estimate_resolution_mm(skin: SkinSegmentation) -> float:
    """Return the smoothing width in mm below which the scan has only noise or faceting."""
    return max(0.3 * (skin.roughness_degrees - 3), 0.3 * skin.spacing_mm)


def compute_normal_displacements(
    matcher: CorrespondenceFinder,
    vertices: Points,
    triangles: Triangles,
    max_distance_mm: float | Scalars,
) -> tuple[Points, Scalars]:
    """Return (V, 3) displacements along the normals onto the scan, and their (V,) weights."""
    normals = compute_vertex_normals(vertices, triangles)
    matches = matcher.find_correspondences(vertices, normals, max_distance_mm)
    normal_weights = ((matches.normal_cosines - 0.4) / 0.5).clip(0, 1)
    return matches.offsets[:, None] * normals, normal_weights * (
        1 - (matches.offsets / max_distance_mm) ** 2
    ) ** 2


def refine_fit(
    matcher: CorrespondenceFinder, vertices: Points, skin: SkinSegmentation, lips_closed: bool
) -> Points:
    """Return `vertices` displaced onto the scan along smoothed normals, coarse to fine."""
    template = get_built_in_template()
    lips = template.lips
    for width_mm, max_distance_mm in REFINEMENT_SCHEDULE:
        max_distances_mm = np.interp(
            get_hairline_weights(),
            [0, 1],
            [max_distance_mm, min(HAIRLINE_MAX_DISTANCE_MM, max_distance_mm)],
        )
        displacements, weights = compute_normal_displacements(
            matcher, vertices, template.triangles, max_distances_mm
        )
        weights *= skin.skin_mask * ~get_inner_lip_mask()
        if lips_closed:
            displacements[lips] = _compute_lip_displacements(vertices)
            weights[lips] = 3
        vertices = vertices + get_template_smoother(width_mm).smooth_weighted(
            displacements, weights, min_weight=0.15
        )
        if width_mm < min(estimate_resolution_mm(skin), 3):
            break
    return vertices


def match_lip_closure(vertices: Points, reference: Points) -> Points:
    """Return built-in template `vertices` with closed lips if `reference` has them."""
    if 2 * np.abs(_compute_lip_displacements(reference)).sum(axis=1).mean() > MAX_CLOSED_LIP_GAP_MM:
        return vertices
    return close_lips(vertices)


def close_lips(vertices: Points) -> Points:
    """Return built-in template `vertices` with the lips moved together."""
    lips = get_built_in_template().lips
    displacements = np.zeros(vertices.shape)
    displacements[lips] = _compute_lip_displacements(vertices)
    return vertices + get_template_smoother(2.5).smooth_weighted(
        displacements, np.isin(np.arange(len(displacements)), lips), min_weight=0.05
    )


def _compute_lip_displacements(vertices: Points) -> Points:
    """Return the displacement of each lip vertex halfway to the opposite lip."""
    return (vertices[get_opposite_lip_indices()] - vertices[get_built_in_template().lips]) * [
        0,
        0.5,
        0,
    ]
