"""Locate a custom template's vertices on its guide, with numpy and scipy only."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from core.mesh.graph import build_adjacency_matrix, get_directed_edges
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.template.template import Template, get_built_in_template

MAX_GUIDE_DISTANCE_MM = 1.5
LIP_MARGIN_MM = 3.0
"""Within this distance of the guide's lips, the closest point may lie on the wrong lip."""
MIN_SKIN_EXTENT_MM = 60.0
"""A connected component with a smaller extent is not skin, but an eyeball or a tooth."""
CANDIDATE_TRIANGLES = 8


@dataclass(frozen=True, eq=False)
class GuideAttachment:
    interpolation_matrix: sparse.csr_array
    """(V, G) interpolates values on the guide at each vertex's closest point."""
    component_indices: Array
    """(V,) the connected component of each vertex."""
    is_skin: Array
    """(V,) true in connected components larger than MIN_SKIN_EXTENT_MM."""
    is_on_guide: Array
    """(V,) true for skin within MAX_GUIDE_DISTANCE_MM of the guide."""
    is_constrained: Array
    """(V,) true on the guide, except within LIP_MARGIN_MM of its lips."""


def attach_to_guide(template: Template) -> GuideAttachment:
    assert template.guide is not None
    vertices = template.vertices
    built_in = get_built_in_template()
    from_guide, distances_mm = project_on_surface(vertices, template.guide, built_in.triangles)
    graph = build_adjacency_matrix(get_directed_edges(template.triangles), len(vertices))
    component_count, component_indices = connected_components(graph)
    minima = np.full((component_count, 3), np.inf)
    maxima = np.full((component_count, 3), -np.inf)
    np.minimum.at(minima, component_indices, vertices)
    np.maximum.at(maxima, component_indices, vertices)
    is_skin = (maxima - minima).max(axis=1)[component_indices] > MIN_SKIN_EXTENT_MM
    is_on_guide = is_skin & (distances_mm < MAX_GUIDE_DISTANCE_MM)
    lip_distances_mm = KDTree(template.guide[built_in.lips]).query(vertices)[0]
    is_tied = is_on_guide & (lip_distances_mm > LIP_MARGIN_MM)
    return GuideAttachment(from_guide, component_indices, is_skin, is_on_guide, is_tied)


def project_on_surface(
    points: Points, vertices: Points, triangles: Triangles
) -> tuple[sparse.csr_array, Scalars]:
    """Return (P, V) barycentric weights of the surface points nearest `points`, and (P,) distances.

    It is approximate: only the triangles with the nearest centroids are tried, and coordinates
    outside a triangle are clamped.
    """
    candidates = KDTree(vertices[triangles].mean(axis=1)).query(points, CANDIDATE_TRIANGLES)[1]
    distances = np.full(len(points), np.inf)
    weights = np.zeros((len(points), 3))
    corner_indices = np.zeros((len(points), 3), int)
    for candidate_corners in triangles[candidates.T]:
        corners = vertices[candidate_corners]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        corner_offsets = corners - points[:, None]
        opposite_areas = np.cross(
            np.roll(corner_offsets, -1, axis=1), np.roll(corner_offsets, -2, axis=1)
        )
        coordinates = np.einsum("pcd,pd->pc", opposite_areas, normals).clip(1e-30)
        coordinates /= coordinates.sum(axis=1, keepdims=True)
        candidate_distances = np.linalg.norm(
            np.einsum("pc,pcd->pd", coordinates, corner_offsets), axis=1
        )
        is_closer = candidate_distances < distances
        distances[is_closer] = candidate_distances[is_closer]
        weights[is_closer] = coordinates[is_closer]
        corner_indices[is_closer] = candidate_corners[is_closer]
    csr_arrays = (weights.ravel(), corner_indices.ravel(), 3 * np.arange(len(points) + 1))
    return sparse.csr_array(csr_arrays, (len(points), len(vertices))), distances
