"""Closest-point pairs between mesh vertices and a scan's (N, 6) positions and normals.

Scan points are 2 mm apart, so distances are point-to-plane: a point-to-point distance would mostly
measure that spacing.
"""

import numpy as np
from scipy.spatial import KDTree

from core.mesh.mesh import Array, Points, Scalars

MAX_NORMAL_DISTANCE_MM = 6.0
"""A pair with a larger point-to-plane distance is an outlier."""
MAX_TANGENTIAL_DISTANCE_MM = 2.5
"""A vertex farther than this from its point within the tangent plane is uncovered, as at a hole."""


def find_closest_indices(query_points: Points, reference_points: Points) -> Array:
    """Return indices into `reference_points`; 0 if none is within 2 * MAX_NORMAL_DISTANCE_MM."""
    tree = KDTree(reference_points, balanced_tree=False, compact_nodes=False)
    _, indices = tree.query(query_points, distance_upper_bound=2 * MAX_NORMAL_DISTANCE_MM)
    return indices % len(reference_points)


def compute_plane_distances(vertices: Points, points: Array) -> tuple[Scalars, Array]:
    """Return (V,) distances in mm to the planes of (V, 6) `points`, and a (V,) coverage mask."""
    offsets = vertices - points[:, :3]
    signed_distances = np.einsum("nd,nd->n", offsets, points[:, 3:])
    squared_tangential_distances = np.einsum("nd,nd->n", offsets, offsets) - signed_distances**2
    return np.abs(signed_distances), squared_tangential_distances < MAX_TANGENTIAL_DISTANCE_MM**2


def get_valid_pair_mask(vertices: Points, points: Array) -> Array:
    distances, is_covered = compute_plane_distances(vertices, points)
    return is_covered & (distances < MAX_NORMAL_DISTANCE_MM)


def compute_cloud_distances(vertices: Points, point_cloud: Array) -> tuple[Scalars, Array]:
    """Return (V,) distances in mm, clipped to MAX_NORMAL_DISTANCE_MM, and a (V,) coverage mask."""
    closest_points = point_cloud[find_closest_indices(vertices, point_cloud[:, :3])]
    distances, is_covered = compute_plane_distances(vertices, closest_points)
    return distances.clip(max=MAX_NORMAL_DISTANCE_MM), is_covered
