"""Least-squares planes through the neighborhoods of a point cloud."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from core.mesh.mesh import Array, Points
from core.mesh.normals import normalize_vectors

if TYPE_CHECKING:
    from scipy.spatial import KDTree

MAX_SUPPORT_POINT_COUNT = 40_000
NORMAL_NEIGHBOR_COUNT = 20
NORMAL_SMOOTHING_COUNT = 4
SPACING_NEIGHBOR_COUNT = 8
SPACING_SAMPLE_COUNT = 1000


def fit_planes(
    tree: "KDTree", points: Points, neighbor_count: int
) -> tuple[Array, Array, Array, Array]:
    """Return the points projected on local planes, radii, ascending variances and axes."""
    distance, neighbor = tree.query(points, neighbor_count, workers=-1)
    neighborhoods = tree.data[neighbor]
    centroid = neighborhoods.mean(axis=1)
    neighborhoods -= centroid[:, None]
    variances, axes = np.linalg.eigh(neighborhoods.mT @ neighborhoods)
    height = np.sum((points - centroid) * axes[..., 0], axis=1, keepdims=True)
    return points - height * axes[..., 0], distance[:, -1], variances, axes


def estimate_splats(points: Points) -> tuple[Points | None, float]:
    """Return (N, 3) unoriented unit normals, and the radius of discs that cover the surface.

    `points` must be finite. With fewer than NORMAL_NEIGHBOR_COUNT, the result is `(None, 0)`.
    """
    if len(points) < NORMAL_NEIGHBOR_COUNT:
        return None, 0.0
    order = np.random.default_rng(0).permutation(len(points))
    support = scipy.spatial.KDTree(points[order[:MAX_SUPPORT_POINT_COUNT]])
    support_normals = fit_planes(support, support.data, NORMAL_NEIGHBOR_COUNT)[3][..., 0]
    neighbor_normals = support_normals[support.query(points, NORMAL_SMOOTHING_COUNT, workers=-1)[1]]
    cosines = np.einsum("nkd,nd->nk", neighbor_normals, neighbor_normals[:, 0])
    normals = normalize_vectors(np.einsum("nkd,nk->nd", neighbor_normals, cosines))
    distances = support.query(support.data[:SPACING_SAMPLE_COUNT], [SPACING_NEIGHBOR_COUNT])[0]
    # On a surface, the distance between neighbors is inversely proportional to sqrt(point count).
    return normals, float(0.75 * np.quantile(distances, 0.75) * np.sqrt(support.n / len(points)))
