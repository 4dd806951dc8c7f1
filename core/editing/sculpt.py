"""Sculpting brushes that displace a mesh's vertices. Lengths are in the mesh's unit."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from core.editing.clean import extract_finite_surface
from core.mesh.graph import build_neighbor_mean_matrix, find_boundary_edges
from core.mesh.mesh import Array, Mesh, Points, get_finite_mask
from core.mesh.normals import compute_area_vectors, compute_vertex_normals, normalize_vectors
from core.mesh.pick import compute_squared_distances

INFLATION_FRACTION = 0.03
"""The peak displacement of one inflation at full strength, as a fraction of the brush's radius."""
SMOOTHING_ITERATIONS = 4


@dataclass(frozen=True, eq=False)
class Plane:
    point: Array
    normal: Array
    """(3,) of unit length."""

    def reflect_vector(self, vector: Array) -> Array:
        return vector - 2 * (vector @ self.normal) * self.normal

    def reflect_point(self, point: Array) -> Array:
        return self.point + self.reflect_vector(point - self.point)


@dataclass(frozen=True, eq=False)
class Brush:
    radius: float
    strength: float = 0.5
    """In [0, 1]. A negative value makes `inflate_region` deflate."""
    mirror_plane: Plane | None = None
    """If set, each stroke is also applied reflected in this plane."""


@dataclass(frozen=True, eq=False)
class _Drag:
    indices: Array
    start_positions: Points
    weights: Array
    """(1 or 2, N) for the brush and its reflection; each column sums to at most 1."""
    mirror_plane: Plane | None


class Sculptor:
    """Caches the mesh's adjacency, so that a brush step updates only the affected vertices.

    Each brush modifies `vertices` and `normals` in place, and returns the indices that changed.
    """

    def __init__(self, mesh: Mesh) -> None:
        extract_finite_surface(mesh)  # Only validates: sculpting keeps every vertex index.
        self._mesh = mesh
        vertex_count = len(mesh.vertices)
        self.triangles = mesh.triangles[get_finite_mask(mesh.vertices)[mesh.triangles].all(axis=1)]
        self.vertices = mesh.vertices.astype(float)
        self.normals = compute_vertex_normals(self.vertices, self.triangles)
        self.moved_mask = np.zeros(vertex_count, bool)
        self._neighbor_mean = build_neighbor_mean_matrix(self.triangles, vertex_count)
        triangle_indices = np.arange(len(self.triangles)).repeat(3)
        self._incidence = scipy.sparse.csr_array(
            (np.ones(self.triangles.size), (self.triangles.ravel(), triangle_indices)),
            shape=(vertex_count, len(self.triangles)),
        )
        self._is_interior = np.ones(vertex_count, bool)
        self._is_interior[find_boundary_edges(self.triangles)] = False
        self._drag: _Drag | None = None

    def build_mesh(self) -> Mesh:
        """Return a copy whose per-vertex value `sculpted` marks every vertex ever displaced."""
        is_sculpted = self.moved_mask | (self._mesh.values.get("sculpted", 0) > 0)
        return replace(
            self._mesh,
            vertices=self.vertices.copy(),
            values=self._mesh.values | {"sculpted": is_sculpted},
        )

    def smooth_region(self, center: Array, brush: Brush) -> Array:
        indices, weights = self._compute_falloff(center, brush)
        averaging_matrix = self._neighbor_mean[indices]
        rates = (abs(brush.strength) * weights.max(axis=0) * self._is_interior[indices])[:, None]
        for _ in range(SMOOTHING_ITERATIONS):
            laplacians = averaging_matrix @ self.vertices - self.vertices[indices]
            self.vertices[indices] += 0.8 * rates * laplacians
        return self._record_displacement(indices)

    def inflate_region(self, center: Array, brush: Brush, viewpoint: Array) -> Array:
        """Displace along the normals, to the side of `viewpoint`: scans have either winding."""
        indices, weights = self._compute_falloff(center, brush)
        sign = np.sign(weights[0] @ self.normals[indices] @ (viewpoint - center))
        heights = sign * INFLATION_FRACTION * brush.radius * brush.strength * weights.max(axis=0)
        smoothed_normals = normalize_vectors(self._neighbor_mean[indices] @ self.normals)
        self.vertices[indices] += heights[:, None] * smoothed_normals
        return self._record_displacement(indices)

    def begin_drag(self, center: Array, brush: Brush) -> None:
        """Select the vertices that `update_drag` displaces."""
        indices, weights = self._compute_falloff(center, brush)
        weights = weights / weights.sum(axis=0).clip(1)
        self._drag = _Drag(indices, self.vertices[indices], weights, brush.mirror_plane)

    def update_drag(self, offset: Array) -> Array:
        """Displace the dragged vertices by the (3,) `offset` from where `begin_drag` found them."""
        drag = self._drag
        assert drag
        offsets = [offset]
        if drag.mirror_plane:
            offsets.append(drag.mirror_plane.reflect_vector(offset))
        self.vertices[drag.indices] = drag.start_positions + drag.weights.T @ np.array(offsets)
        return self._record_displacement(drag.indices)

    def _compute_falloff(self, center: Array, brush: Brush) -> tuple[Array, Array]:
        """Return (N,) indices within the brush or its reflection, and their (1 or 2, N) weights."""
        centers = [center]
        if brush.mirror_plane:
            centers.append(brush.mirror_plane.reflect_point(center))
        distances_squared = np.stack(
            [compute_squared_distances(self.vertices, point) for point in centers]
        )
        indices = np.flatnonzero((distances_squared < brush.radius**2).any(axis=0))
        return indices, (1 - distances_squared[:, indices] / brush.radius**2).clip(0) ** 2

    def _record_displacement(self, indices: Array) -> Array:
        """Mark `indices` as moved, update the normals of their one-ring, and return its indices."""
        self.moved_mask[indices] = True
        ring_indices = np.union1d(indices, self._neighbor_mean[indices].indices)
        incidence = self._incidence[ring_indices]
        triangle_normals = compute_area_vectors(self.vertices, self.triangles[incidence.indices])
        summation_matrix = scipy.sparse.csr_array(
            (incidence.data, np.arange(incidence.nnz), incidence.indptr),
            shape=(len(ring_indices), incidence.nnz),
        )
        self.normals[ring_indices] = normalize_vectors(summation_matrix @ triangle_normals)
        return ring_indices
