"""Extrapolate a displacement field from some vertices of a mesh to the others."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from core.mesh.align import create_motion_basis
from core.mesh.graph import build_adjacency_matrix, get_directed_edges
from core.mesh.mesh import Array, Points, Triangles

ANCHOR_WEIGHT = 1e-3
"""Couples each free vertex to its nearest known vertices, to constrain disconnected components."""
ANCHOR_COUNT = 24


class FieldExtension:
    """Fits a linearised similarity to the `is_known` (V,) vertices; the residual is harmonic."""

    def __init__(self, vertices: Points, triangles: Triangles, is_known: Array) -> None:
        self._known_indices = np.flatnonzero(is_known)
        self._free_indices = np.flatnonzero(~is_known)
        if not len(self._free_indices):
            return
        center = vertices[is_known].mean(axis=0)
        self._similarity_basis = create_motion_basis(vertices, allow_scaling=True, center=center)
        self._similarity_pseudoinverse = np.linalg.pinv(
            self._similarity_basis[is_known].reshape(-1, 7)
        )
        anchor_ranks = np.arange(min(ANCHOR_COUNT, len(self._known_indices))) + 1
        self._anchor_indices = KDTree(vertices[is_known]).query(vertices[~is_known], anchor_ranks)[
            1
        ]
        graph = build_adjacency_matrix(get_directed_edges(triangles), len(vertices)).astype(float)
        free_laplacian = sparse.csr_array(laplacian(graph))[self._free_indices]
        self._coupling = free_laplacian[:, self._known_indices]
        system = free_laplacian[:, self._free_indices] + ANCHOR_WEIGHT * sparse.eye_array(
            len(self._free_indices)
        )
        self._solver = splu(sparse.csc_array(system))

    def extend_field(self, field: Array) -> Array:
        """Return a (V, 3) field that equals `field` on the known vertices, and reads only those."""
        if not len(self._free_indices):
            return field
        similarity = self._similarity_basis @ (
            self._similarity_pseudoinverse @ field[self._known_indices].ravel()
        )
        residual = (field - similarity)[self._known_indices]
        right_hand_side = (
            ANCHOR_WEIGHT * residual[self._anchor_indices].mean(axis=1) - self._coupling @ residual
        )
        extended = field.copy()
        extended[self._free_indices] = similarity[self._free_indices] + self._solver.solve(
            right_hand_side
        )
        return extended
