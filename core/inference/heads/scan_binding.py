"""Weights that carry a face's displacement to any points in space.

The weights depend on position alone, so vertices that coincide at a texture seam stay together.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from core.mesh.mesh import Array, Points, Scalars, Triangles, get_finite_mask
from core.mesh.spatial_query import MeshQuery

BLOCK_SIZE = 1 << 16
"""Points are bound this many at a time, which bounds the temporary arrays."""
NODE_SPACING_MM = 10.0
NEAREST_NODE_COUNT = 6
SURFACE_RANGE_MM = (3.0, 14.0)
"""Over these distances from the face, the nodes replace its closest point, which can jump."""
FADE_RANGE_MM = (8.0, 75.0)
"""Over these distances from the nearest node, the displacement fades to 0."""


def compute_falloff(distances: Scalars, start: float | Scalars, end: float) -> Scalars:
    """Return a smoothstep from 1 at `distances` up to `start`, to 0 from `end`."""
    fractions = ((end - distances) / (end - start)).clip(0, 1)
    return fractions**2 * (3 - 2 * fractions)


def build_weight_matrix(
    row_indices: Array, column_indices: Array, weights: Array, shape: tuple[int, int]
) -> sparse.csr_array:
    """Return a matrix of (N, K) `weights` at (N,) `row_indices` and (N, K) `column_indices`."""
    rows = row_indices.astype(np.int32).repeat(weights.shape[1])
    indices = (rows, column_indices.astype(np.int32).ravel())
    matrix = sparse.csr_array((weights.ravel(), indices), shape)
    matrix.eliminate_zeros()
    return matrix


def build_node_matrix(face_vertices: Points) -> sparse.csr_array:
    """Return the (K, V) matrix that averages `face_vertices` within each cell of a grid."""
    cells = np.floor(face_vertices / NODE_SPACING_MM).astype(int)
    _, node_indices, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    vertex_indices = np.arange(len(face_vertices))
    return sparse.csr_array((1 / counts[node_indices], (node_indices, vertex_indices)))


def bind_points(
    points: Points, face_vertices: Points, triangles: Triangles, nodes: Points
) -> sparse.csr_array:
    """Return (N, V + K) weights on the displacements of `face_vertices`, then of the K `nodes`.

    A point on the face follows its closest point. Farther points, such as the neck and the hair,
    follow the nearest nodes, with the weights of Sumner et al. 2007, equation 4.
    """
    face = MeshQuery(face_vertices, triangles)
    tree = KDTree(nodes)
    blocks = np.split(points, range(BLOCK_SIZE, len(points), BLOCK_SIZE))
    return sparse.vstack([_bind_block(block, face, tree) for block in blocks], format="csr")


def _bind_block(points: Points, face: MeshQuery, tree: KDTree) -> sparse.csr_array:
    shape = (len(points), len(face.vertices) + tree.n)
    indices = np.flatnonzero(get_finite_mask(points))
    node_distances = tree.query(points[indices], distance_upper_bound=FADE_RANGE_MM[1])[0]
    is_in_range = np.isfinite(node_distances)
    indices = indices[is_in_range]
    node_distances = node_distances[is_in_range]

    is_near = node_distances < SURFACE_RANGE_MM[1] + NODE_SPACING_MM
    closest = face.find_closest_points(points[indices[is_near]])
    surface_fractions = np.zeros(len(indices))
    surface_fractions[is_near] = compute_falloff(closest.distances, *SURFACE_RANGE_MM)
    surface_matrix = build_weight_matrix(
        indices[is_near],
        face.triangles[closest.triangle_indices],
        closest.barycentric_weights * surface_fractions[is_near, None],
        shape,
    )

    node_fractions = (1 - surface_fractions) * compute_falloff(node_distances, *FADE_RANGE_MM)
    indices = indices[node_fractions > 0]
    distances, node_indices = tree.query(points[indices], NEAREST_NODE_COUNT + 1)
    weights = (1 - distances[:, :-1] / distances[:, -1:]) ** 2 + 1e-12
    weights *= (node_fractions[node_fractions > 0] / weights.sum(axis=1))[:, None]
    return surface_matrix + build_weight_matrix(
        indices, len(face.vertices) + node_indices[:, :-1], weights, shape
    )
