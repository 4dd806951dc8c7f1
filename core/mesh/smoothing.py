"""Smooth per-vertex values with one implicit step of heat diffusion."""

from typing import Any

import igl
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import compute_vertex_areas


def factorize_matrix(matrix: sparse.sparray, *, reorder: bool = True) -> Any:
    """The LU factors of a symmetric positive definite matrix, with a `solve` method.

    With `reorder` false, the rows must already be in an order that limits fill-in.
    """
    ordering = "MMD_AT_PLUS_A" if reorder else "NATURAL"
    return splu(sparse.csc_matrix(matrix), ordering, 0.0, options={"SymmetricMode": True})


class HeatSmoother:
    """Caches its factorization, so that each call costs one back-substitution."""

    def __init__(self, vertices: Points, triangles: Triangles, width_mm: float) -> None:
        triangles = triangles[igl.doublearea(vertices, triangles) > 1e-8]
        self._areas = compute_vertex_areas(vertices, triangles)[:, None] + 1e-9
        stiffness = -igl.cotmatrix(vertices, triangles)
        self._solver = factorize_matrix(
            sparse.diags_array(self._areas[:, 0]) + width_mm**2 * stiffness
        )

    def __call__(self, values: Array) -> Array:
        """Return (V, D) smoothed `values`. Constants are preserved."""
        return self._solver.solve(self._areas * values)

    def smooth_weighted(self, values: Array, weights: Scalars, min_weight: float) -> Array:
        """Return a weighted smoothing that fills gaps and fades to 0 below `min_weight`."""
        smoothed = self(np.column_stack([values * weights[:, None], weights]))
        return smoothed[:, :-1] / np.hypot(smoothed[:, -1:], min_weight)
