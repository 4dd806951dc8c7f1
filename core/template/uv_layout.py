"""Fit a UV layout into the unit square, and assign a distinct texel to each vertex."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching, min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from core.mesh.mesh import Array

MARGIN = 0.01
CANDIDATE_TEXELS = 24


def fit_to_square(points: Array) -> Array:
    """Return (V, 2) `points` scaled uniformly and centered in the unit square, with v downwards."""
    center = (points.min(axis=0) + points.max(axis=0)) / 2
    return (points - center) * [1, -1] * (1 - 2 * MARGIN) / (
        np.ptp(points, axis=0).max() or 1
    ) + 0.5


def _compute_texel_centers(size: int) -> Array:
    """Return the (size², 2) UV coordinates of the texel centers, in row-major order."""
    return (np.indices((size, size))[::-1].reshape(2, -1).T + 0.5) / size


def assign_texels(uv: Array, size: int) -> Array:
    """Return (V,) distinct texel indices that minimize the total squared distance to `uv`."""
    tree = KDTree(_compute_texel_centers(size))
    candidate_count = CANDIDATE_TEXELS
    while True:
        distances, texel_indices = tree.query(uv, candidate_count)
        # Integer costs: the solver can cycle on floats that nearly tie.
        cost = 1 + np.round(100 * (distances * size) ** 2)
        row_starts = np.arange(len(uv) + 1) * candidate_count
        graph = sparse.csr_array(
            (cost.ravel(), texel_indices.ravel(), row_starts), (len(uv), size * size)
        )
        if (maximum_bipartite_matching(graph, "column") >= 0).all():
            return np.asarray(min_weight_full_bipartite_matching(graph)[1])
        candidate_count = min(2 * candidate_count, size * size)
