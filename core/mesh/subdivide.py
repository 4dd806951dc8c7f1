"""Catmull-Clark subdivision as a matrix."""

import numpy as np
from scipy import sparse

from core.mesh.mesh import Array, Triangles


def _build_averaging_matrix(indices: Array, column_count: int) -> sparse.csr_array:
    """Row i averages the entries named in indices[i]."""
    row_count, width = indices.shape
    row_offsets = np.arange(row_count + 1) * width
    weights = np.full(indices.size, 1 / width)
    return sparse.csr_array(
        (weights, indices.flatten(), row_offsets), shape=(row_count, column_count)
    )


def _normalize_rows(matrix: sparse.sparray) -> sparse.csr_array:
    return sparse.diags_array(1 / np.maximum(matrix.sum(axis=1), 1e-12)) @ matrix


def build_catmull_clark_matrix(quads: Array, levels: int) -> tuple[sparse.csr_array, Array]:
    """The matrix that takes coarse vertices to fine ones, and the fine quads.

    Vertex i keeps its index, and the quads that descend from one quad are consecutive.
    """
    total = sparse.eye_array(quads.max() + 1, format="csr")
    for _ in range(levels):
        vertex_count = total.shape[0]
        sides = np.stack([quads, np.roll(quads, -1, axis=1)], axis=2).reshape(-1, 2)
        edges, edge_indices = np.unique(np.sort(sides), axis=0, return_inverse=True)
        side_edge = edge_indices.reshape(-1, 4)
        centers = _build_averaging_matrix(quads, vertex_count)
        # Linear subdivision and then one averaging pass (Warren and Schaefer 2004).
        linear = sparse.vstack(
            [sparse.eye_array(vertex_count), _build_averaging_matrix(edges, vertex_count), centers]
        )
        middle = vertex_count + len(edges) + np.arange(len(quads))[:, None].repeat(4, axis=1)
        after = vertex_count + side_edge
        quads = np.stack([quads, after, middle, np.roll(after, 1, axis=1)], axis=2).reshape(-1, 4)
        centroids = _build_averaging_matrix(quads, linear.shape[0])
        smoothing_weights = 4 / np.maximum(np.bincount(quads.ravel()), 3)
        smooth = sparse.diags_array(smoothing_weights) @ _normalize_rows(centroids.T) @ centroids
        total = ((smooth + sparse.diags_array(1 - smoothing_weights)) @ linear @ total).tocsr()
    return total, quads


def triangulate_quads(quads: Array) -> Triangles:
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
