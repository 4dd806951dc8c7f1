"""Transfer texture coordinates to another triangulation of the same surface."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from core.mesh.graph import build_adjacency_matrix
from core.mesh.mesh import Array, Mesh, Points
from core.mesh.spatial_query import MeshQuery

MAX_UV_STRETCH = 3.0
"""Two points lie across a seam if their UV distance exceeds the local scale's by this factor."""
CORNER_FRACTIONS = (1, 0.98, 0.75, 0.5, 0.25)
"""The positions that are tried in turn, from a triangle's centroid (0) to its corner (1)."""


def transfer_uv(source: Mesh, source_uv: Array, target: Mesh) -> Array:
    """Return (F, 3, 2) corner UVs for `target`, from the closest points of `source`.

    `source` is split at the seams of its corner UVs `source_uv`. A corner that lies across a seam
    from its triangle's centroid takes the UV of a point on the centroid's side.
    """
    query = MeshQuery(source.vertices, source.triangles)
    edges = source.triangles[:, [0, 1, 1, 2]].reshape(-1, 2)
    charts = connected_components(build_adjacency_matrix(edges, len(source.vertices)))[1]

    def sample_source(points: Points) -> tuple[Array, Array, Array]:
        """Return the UV, the chart and the UV distance per unit length at `points`."""
        closest = query.find_closest_points(points)
        triangles = source.triangles[closest.triangle_indices]
        triangle_uv = source_uv[closest.triangle_indices]
        scales = _measure_edges(triangle_uv).sum(axis=1) / (
            _measure_edges(source.vertices[triangles]).sum(axis=1) + 1e-30
        )
        uv = np.einsum("nc,ncd->nd", closest.barycentric_weights, triangle_uv)
        return uv, charts[triangles[:, 0]], scales

    corner_uv, corner_charts, corner_scales = (
        values[target.triangles] for values in sample_source(target.vertices)
    )
    corners = target.vertices[target.triangles]
    max_uv_lengths = MAX_UV_STRETCH * corner_scales * _measure_edges(corners)
    crosses_seam = (corner_charts != corner_charts[:, :1]) | (
        _measure_edges(corner_uv) > max_uv_lengths
    )
    seam_triangles = np.flatnonzero(crosses_seam.any(axis=1))
    centroids = corners[seam_triangles].mean(axis=1)
    centroid_uv, centroid_charts, centroid_scales = sample_source(centroids)
    offsets = corners[seam_triangles] - centroids[:, None]
    max_uv_distances = MAX_UV_STRETCH * centroid_scales[:, None] * np.linalg.norm(offsets, axis=2)

    rows, columns = np.indices(offsets.shape[:2]).reshape(2, -1)
    for fraction in CORNER_FRACTIONS:
        uv, point_charts, _ = sample_source(centroids[rows] + fraction * offsets[rows, columns])
        is_across = (point_charts != centroid_charts[rows]) | (
            np.linalg.norm(uv - centroid_uv[rows], axis=1) > max_uv_distances[rows, columns]
        )
        corner_uv[seam_triangles[rows], columns] = np.where(
            is_across[:, None], centroid_uv[rows], uv
        )
        rows = rows[is_across]
        columns = columns[is_across]
    return np.asarray(corner_uv, np.float32)


def _measure_edges(corners: Array) -> Array:
    """Return the (N, 3) edge lengths of triangles with (N, 3, D) `corners`."""
    return np.asarray(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2))
