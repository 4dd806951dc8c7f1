"""Project vertex fields onto a smooth subspace that depends only on the mesh's connectivity.

A projection discards the detail. A low-pass filter would only attenuate it, which is invertible.
"""

from itertools import count

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from core.mesh.graph import build_neighbor_mean_matrix
from core.mesh.mesh import Array, Triangles

MAX_CONTROL_POINTS = 3000


class SmoothSubspace:
    """Spanned by diffusion kernels around evenly spaced control vertices."""

    def __init__(self, triangles: Triangles, vertex_count: int) -> None:
        step = (
            build_neighbor_mean_matrix(triangles, vertex_count) * 2 + sparse.eye_array(vertex_count)
        ) / 3
        neighborhoods = step
        for ring_count in count(1):
            control_indices = _select_independent_vertices(sparse.csr_array(neighborhoods))
            # Isolated vertices and tiny components stay control points at any ring count.
            if len(control_indices) <= MAX_CONTROL_POINTS or ring_count == 6:
                break
            neighborhoods = step @ neighborhoods
        kernels = sparse.csc_array(neighborhoods)[:, control_indices]
        for _ in range(ring_count + 1):
            kernels = step @ kernels
        self._kernels = sparse.diags_array(1 / kernels.sum(axis=1)) @ kernels
        gram = self._kernels.T @ self._kernels + 1e-6 * sparse.eye_array(len(control_indices))
        self._solver = splu(sparse.csc_array(gram))

    def project_field(self, field: Array) -> Array:
        """Return the least-squares approximation of a (V, 3) `field`."""
        return self._kernels @ self._solver.solve(self._kernels.T @ field)


def _select_independent_vertices(neighborhoods: sparse.csr_array) -> list[int]:
    """Return a maximal set of vertices of which none is in another's row of `neighborhoods`."""
    starts = neighborhoods.indptr
    is_covered = np.zeros(neighborhoods.shape[0], bool)
    selected = []
    for index in np.random.default_rng(0).permutation(len(is_covered)).tolist():
        if not is_covered[index]:
            selected.append(index)
            is_covered[neighborhoods.indices[starts[index] : starts[index + 1]]] = True
    return selected
