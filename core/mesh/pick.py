"""Ray picking on a mesh or point cloud.

A single ray needs no search tree, so the mesh may change between two picks.
"""

import numpy as np

from core.mesh.mesh import Array, Points, Triangles
from core.mesh.normals import normalize_vectors

POINT_PICK_TOLERANCE = 0.008
"""Maximum distance from the ray to a point, as a fraction of the cloud's extent."""


def pick_point(
    vertices: Points, triangles: Triangles, origin: Array, direction: Array
) -> Array | None:
    unit_direction = normalize_vectors(direction)
    axes = np.linalg.svd(unit_direction[None])[2][1:]
    x, y = axes @ vertices.T - (axes @ origin)[:, None]
    if not len(triangles):
        ray_distances = np.hypot(x, y)
        candidate_indices = np.flatnonzero(
            ray_distances < POINT_PICK_TOLERANCE * max(np.ptp(x), np.ptp(y))
        )
        # The front surface, and on it the point most in line.
        return (
            vertices[
                candidate_indices[
                    (
                        vertices[candidate_indices] @ unit_direction
                        + 5 * ray_distances[candidate_indices]
                    ).argmin()
                ]
            ]
            if len(candidate_indices)
            else None
        )
    # Seen along the ray, a triangle that it hits has corners on both sides of both axes.
    sides = (x >= 0).view(np.uint8) | (y >= 0).view(np.uint8) << 1
    sides |= (x <= 0).view(np.uint8) << 2 | (y <= 0).view(np.uint8) << 3
    first, second, third = sides.take(triangles).T
    corners = triangles[first | second | third == 15]
    next_corners = np.roll(corners, -1, axis=1)
    previous_corners = np.roll(corners, 1, axis=1)
    weights = x[next_corners] * y[previous_corners] - y[next_corners] * x[previous_corners]
    inside = ((weights >= 0).all(axis=1) | (weights <= 0).all(axis=1)) & weights.any(axis=1)
    weights = weights[inside] / weights[inside].sum(axis=1, keepdims=True)
    hits = np.einsum("nc,ncd->nd", weights, vertices[corners[inside]])
    hits = hits[(hits - origin) @ unit_direction > 0]
    return hits[(hits @ unit_direction).argmin()] if len(hits) else None


def find_nearest_vertex(vertices: Points, point: Array) -> int:
    return int(np.nanargmin(compute_squared_distances(vertices, point)))


def compute_squared_distances(vertices: Points, point: Array) -> Array:
    offsets = vertices - point
    return np.einsum("vd,vd->v", offsets, offsets)


def pick_vertex(
    vertices: Points, triangles: Triangles, origin: Array, direction: Array
) -> int | None:
    point = pick_point(vertices, triangles, origin, direction)
    return None if point is None else find_nearest_vertex(vertices, point)
