"""Normals and areas."""

import numpy as np
import scipy

from core.mesh.mesh import Array, Points, Scalars, Triangles

BLOCK_SIZE = 1 << 14
"""The triangles of a large scan are taken this many at a time, to stay in the cache."""


def compute_lengths(vectors: Array) -> Array:
    """Return the norms along the last axis, several times faster than `np.linalg.norm`."""
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def normalize_vectors(vectors: Array) -> Array:
    """Return `vectors` normalized along the last axis; a zero vector stays zero."""
    return vectors / np.maximum(compute_lengths(vectors), 1e-30)[..., None]


def compute_area_vectors(vertices: Points, triangles: Triangles) -> Points:
    """Return (F, 3) triangle normals whose lengths are the triangle areas."""
    if len(triangles) > BLOCK_SIZE:
        blocks = np.split(triangles, range(BLOCK_SIZE, len(triangles), BLOCK_SIZE))
        return np.concatenate([compute_area_vectors(vertices, block) for block in blocks])
    a, b, c = (vertices.take(corner, axis=0) for corner in triangles.T)
    u = (b - a).T
    v = (c - a).T
    # By component, since np.cross copies its inputs several times.
    return np.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis=1) / 2


def compute_vertex_normals(vertices: Points, triangles: Triangles) -> Points:
    """Return (V, 3) area-weighted unit normals."""
    corners = triangles.T.ravel()
    axes = compute_area_vectors(vertices, triangles).T
    sums = [np.bincount(corners, np.tile(axis, 3), len(vertices)) for axis in axes]
    return normalize_vectors(np.stack(sums, axis=1))


class VertexNormalOperator:
    """Like `compute_vertex_normals`, but faster for many shapes of one topology.

    It takes and returns float32 arrays of shape (3, V), whose rows are contiguous.
    """

    def __init__(self, triangles: Triangles, vertex_count: int) -> None:
        self._corners = np.array(triangles.T, np.intp, order="C")
        triangle_indices = np.tile(np.arange(len(triangles)), 3)
        self._incidence = scipy.sparse.csr_array(
            (np.ones(triangles.size, np.float32), (self._corners.ravel(), triangle_indices)),
            (vertex_count, len(triangles)),
        )

    def compute_normals(self, coordinates: Array) -> Array:
        u = []
        v = []
        for row in coordinates:
            a, b, c = (row.take(corner, mode="wrap") for corner in self._corners)
            u.append(b - a)
            v.append(c - a)
        sums = np.stack(
            [self._incidence @ (u[i] * v[j] - u[j] * v[i]) for i, j in ((1, 2), (2, 0), (0, 1))]
        )
        return normalize_vectors(sums.T).T


def compute_shading_normals(
    vertices: Points, triangles: Triangles, normal_offsets: Points | None
) -> Points:
    """Return (V, 3) unit vertex normals, corrected by `Mesh.normal_offsets`."""
    normals = compute_vertex_normals(vertices, triangles)
    return normals if normal_offsets is None else normalize_vectors(normals + normal_offsets)


def compute_vertex_areas(vertices: Points, triangles: Triangles) -> Scalars:
    """Return (V,) barycentric areas in mm² for (V, 3) `vertices` in mm."""
    areas = np.linalg.norm(compute_area_vectors(vertices, triangles), axis=1)
    return np.bincount(triangles.ravel(), np.repeat(areas / 3, 3), len(vertices))
