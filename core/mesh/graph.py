"""A mesh as a graph of its edges."""

import numpy as np
import scipy

from core.mesh.mesh import Array, Triangles


def get_directed_edges(triangles: Triangles) -> Array:
    """Return (3F, 2) vertex indices: each triangle's edges, in winding order."""
    return np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=2).reshape(-1, 2)


def build_adjacency_matrix(edges: Array, vertex_count: int) -> "scipy.sparse.csr_array":
    """Return the symmetric (V, V) float32 adjacency matrix of (E, 2) `edges`."""
    endpoints = np.ascontiguousarray(edges.T, np.int32)  # scipy keeps the indices' type
    directed = scipy.sparse.csr_array(
        (np.ones(len(edges), bool), endpoints), (vertex_count, vertex_count)
    )
    return (directed + directed.T).astype(np.float32)


def build_neighbor_mean_matrix(triangles: Triangles, vertex_count: int) -> "scipy.sparse.csr_array":
    """Return the (V, V) matrix that averages neighbors; an isolated vertex keeps its value."""
    adjacency_matrix = build_adjacency_matrix(
        get_directed_edges(triangles.astype(np.int32)), vertex_count
    )
    degrees = adjacency_matrix.sum(axis=1).astype(float)
    return scipy.sparse.csr_array(
        scipy.sparse.diags_array(1 / degrees.clip(1)) @ adjacency_matrix
        + scipy.sparse.diags_array(1.0 * (degrees == 0))
    )


def find_boundary_edges(triangles: Triangles) -> Array:
    """Return the (N, 2) edges that belong to exactly one triangle, in winding order."""
    edges = get_directed_edges(triangles.astype(np.int32))
    vertex_count = triangles.max(initial=0) + 1
    endpoints = np.minimum(*edges.T), np.maximum(*edges.T)
    # Summed over an edge's triangles, these stay below 4 only for one, and then tell its winding.
    direction_codes = np.int32(2) + (edges[:, 0] > edges[:, 1])
    sums = scipy.sparse.csr_array(
        (direction_codes, endpoints), (vertex_count, vertex_count)
    ).tocoo()
    is_boundary = sums.data < 4
    boundary = np.column_stack([sums.row[is_boundary], sums.col[is_boundary]]).astype(np.int64)
    return np.where(sums.data[is_boundary, None] == 2, boundary, boundary[:, ::-1])
