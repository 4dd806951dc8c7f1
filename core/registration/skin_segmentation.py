"""Estimate a scan's roughness and skin mask by comparing it with a coarse fit."""

from dataclasses import dataclass

import numpy as np

from core.mesh.mesh import Array, Points, Scalars
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.registration.correspondences import CorrespondenceFinder
from core.registration.segmentation import classify_points
from core.registration.template_masks import (
    get_boundary_falloff,
    get_hairline_weights,
    get_template_smoother,
)
from core.synthetic.occluders import SurfaceClass
from core.template.template import REGIONS, get_built_in_template

MAX_DISTANCE_MM = 15
# Limits for skin: offset from the coarse fit, local step height and normal jitter.
MAX_SKIN_OFFSET_MM = 6.0
MAX_SKIN_STEP_MM = 1.0
MAX_SKIN_JITTER_DEGREES = 14


@dataclass(frozen=True, eq=False)
class SkinSegmentation:
    skin_mask: Scalars
    """(V,) 1 where the scan shows skin, and 0 where it shows hair, a hat or an ear."""
    classes: Array
    """(V,) the SurfaceClass of the outermost surface over each vertex."""
    roughness_degrees: float
    """How much the scan's normals jitter on cheeks and forehead."""
    spacing_mm: float
    """The length of the scan's edges there."""


def segment_skin(matcher: CorrespondenceFinder, vertices: Points) -> SkinSegmentation:
    template = get_built_in_template()
    normals = compute_vertex_normals(vertices, template.triangles)
    matches = matcher.find_correspondences(vertices, normals, MAX_DISTANCE_MM)
    hit = matches.normal_cosines > 0
    smoothed_normals = normalize_vectors(
        normals
        + get_template_smoother(2.5).smooth_weighted(
            matches.normals - normals, hit, min_weight=0.01
        )
    )
    jitter = np.degrees(np.arccos(np.sum(smoothed_normals * matches.normals, axis=1).clip(-1, 1)))
    is_flat_region = np.isin(template.regions, [REGIONS.index("cheeks"), REGIONS.index("forehead")])
    reference_mask = hit & is_flat_region & (get_boundary_falloff() == 1)
    classes = classify_points(matcher.class_probabilities, vertices)
    is_skin = classes == SurfaceClass.SKIN
    reference_mask &= is_skin
    if not reference_mask.any():
        return SkinSegmentation(1.0 * is_skin, classes, 0, 0)
    roughness = float(np.median(jitter[reference_mask]))
    offsets = matches.offsets[:, None]
    steps = (offsets - get_template_smoother(6).smooth_weighted(offsets, hit, min_weight=0.01))[
        :, 0
    ]
    is_outlier = jitter > max(MAX_SKIN_JITTER_DEGREES, 2.5 * roughness)
    is_outlier |= (np.abs(steps) > MAX_SKIN_STEP_MM + 0.05 * roughness) | (
        np.abs(matches.offsets) > MAX_SKIN_OFFSET_MM
    )
    outlier_fraction = get_template_smoother(6).smooth_weighted(
        is_outlier[:, None], hit, min_weight=0.05
    )[:, 0]
    hair = ((outlier_fraction * get_hairline_weights() - 0.1) / 0.1).clip(0, 1)
    spacing_mm = float(
        np.median(matcher.compute_edge_lengths(matches.triangle_indices[reference_mask]))
    )
    return SkinSegmentation((1 - hair) * is_skin, classes, roughness, spacing_mm)
