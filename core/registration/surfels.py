"""A point cloud as small triangles, each on the plane through a point's neighbours."""

import numpy as np
from scipy.spatial import KDTree

from core.mesh.local_planes import fit_planes
from core.mesh.mesh import Array, Mesh, Points

MAX_POINTS = 120_000
NEIGHBORS = 18
DENOISED_POINTS = 40_000
DENOISING_NEIGHBORS = 48
MIN_SUPPORT_POINTS = 4000
MAX_THICKNESS_RATIO = 0.4
"""A neighbourhood whose thickness over its width is more than this shows noise, not surface."""
SURFEL_RADIUS = 0.8
"""Over the distance to a point's furthest neighbour."""
OVERLAP = NEIGHBORS / np.pi * 3 * np.sqrt(3) / 4 * SURFEL_RADIUS**2
"""The mean number of surfels that cover a surface point."""


def build_surfels(points: Points, colors: Array | None) -> Mesh:
    """Return one triangle per sampled point of (N, 3) `points`, which must be distinct."""
    order = np.random.default_rng(0).permutation(len(points))
    indices = np.sort(order[:MAX_POINTS])
    tree = KDTree(points[indices])
    if _is_noisy(tree, NEIGHBORS):
        # Thin the cloud until a neighbourhood is wider than the noise is deep.
        support = KDTree(points[order[: 4 * MAX_POINTS]])
        while support.n > MIN_SUPPORT_POINTS and _is_noisy(support, DENOISING_NEIGHBORS):
            support = KDTree(points[order[: support.n * 2 // 3]])
        indices = np.sort(order[:DENOISED_POINTS])
        tree = KDTree(fit_planes(support, points[indices], DENOISING_NEIGHBORS)[0])
    centers, radii, _, axes = fit_planes(tree, tree.data, NEIGHBORS)
    # An outlier has distant neighbors, so its surfel would occlude the face.
    radii *= radii < 3 * np.median(radii)
    angles = np.radians([0, 120, 240])[:, None]
    corners = np.cos(angles) * axes[:, None, :, 1] + np.sin(angles) * axes[:, None, :, 2]
    vertices = (centers[:, None] + SURFEL_RADIUS * radii[:, None, None] * corners).reshape(-1, 3)
    vertex_colors = None if colors is None else colors[indices].repeat(3, axis=0)
    return Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3), vertex_colors)


def _is_noisy(tree: KDTree, neighbor_count: int) -> bool:
    variances = fit_planes(tree, tree.data[:: 1 + tree.n // 1000], neighbor_count)[2]
    return bool(np.median(variances[:, 0] - MAX_THICKNESS_RATIO**2 * variances[:, 1]) > 0)
