"""Flatten the built-in template's mesh with libigl."""

import igl
import numpy as np

from core.mesh.mesh import Array, Points, Triangles


def compute_conformal_layout(
    vertices: Points, triangles: Triangles, pinned_indices: Array
) -> Array:
    """Return a (V, 2) conformal map (LSCM) that fixes two vertices at their x and y."""
    return igl.lscm(vertices, triangles, pinned_indices, vertices[pinned_indices, :2])[0]


def relax_layout(vertices: Points, triangles: Triangles, layout: Array) -> Array:
    """Return (V, 2) `layout` optimized for isometry (symmetric Dirichlet energy, by SLIM)."""
    solver = igl.slim_precompute(
        np.asfortranarray(vertices),
        np.asfortranarray(triangles, dtype=np.int32),
        np.asfortranarray(layout),
        igl.SYMMETRIC_DIRICHLET,
        np.zeros(0, np.int32),
        np.zeros((0, 2), order="F"),
    )
    return np.array(igl.slim_solve(solver, 30))
