"""Distances between two scans along fixed rays.

Closest points are biased towards the peaks of a scan's noise, and the nearest triangle's normal is
noise too. A ray samples zero-mean noise, and has no hit at a hole.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from core.mesh.align import Transform
from core.mesh.graph import build_adjacency_matrix, get_directed_edges
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import (
    compute_area_vectors,
    compute_vertex_areas,
    compute_vertex_normals,
    normalize_vectors,
)
from core.mesh.smoothing import HeatSmoother
from core.mesh.spatial_query import MeshQuery

BLUR_MM = 5.0
MAX_GAP_MM = 20.0
MAX_HIT_DISTANCE_MM = 5.0
"""The maximum distance from the registered shape at which a ray may hit the scan."""
MIN_COSINE = 0.3
"""Rays at grazing incidence, as under the nose, are discarded."""
SAMPLE_WEIGHTS = np.full((3, 3), 1 / 6) + np.eye(3) / 2
"""Barycentric weights of three samples in each triangle, one near each corner."""


@dataclass(frozen=True, eq=False)
class ScannedFace:
    """A registered shape and its scan, in one frame, in mm."""

    vertices: Points
    triangles: Triangles
    scanned: Array
    scan: MeshQuery

    @cached_property
    def surface(self) -> MeshQuery:
        return MeshQuery(self.vertices, self.triangles)


class GapProbe:
    """Caches about six rays per vertex, along the blurred normals, and their hits on the scan."""

    def __init__(self, face: ScannedFace) -> None:
        self._face = face
        self._blur = HeatSmoother(face.vertices, face.triangles, BLUR_MM)
        self.areas = compute_vertex_areas(face.vertices, face.triangles)
        self.normals = compute_vertex_normals(face.vertices, face.triangles)
        self.directions = normalize_vectors(self._blur(self.normals))
        self.cosines = np.sum(self.normals * self.directions, axis=1)
        self._origins = self._sample(face.vertices)
        self._rays = normalize_vectors(self._sample(self.directions))
        triangle_areas = np.linalg.norm(compute_area_vectors(face.vertices, face.triangles), axis=1)
        self._sample_areas = triangle_areas.repeat(3) / 3
        self._heights_mm = _find_nearest_hits(face.scan, self._origins, self._rays)
        self.points = face.vertices.copy()
        """(V, 3) the vertices, moved onto the scan where it lies under them."""
        self.points[face.scanned] = face.scan.find_closest_points(
            face.vertices[face.scanned]
        ).points

    def measure_gaps(self, other: ScannedFace, transform: Transform) -> tuple[Scalars, Array]:
        """Return (V,) mm along `directions` to `other`'s scan, and (V,) where both were scanned.

        `transform` takes this face's frame to `other`'s. A gap is the mean over the vertex's rays,
        or 0 where it was not measured.
        """
        vertices = transform(self._face.vertices)
        closest = other.surface.find_closest_points(vertices)
        directions = self.directions @ transform.rotation.T
        estimates = self._sample(np.sum((closest.points - vertices) * directions, axis=1))
        rays = self._rays @ transform.rotation.T
        origins = transform(self._origins) + estimates[:, None] * rays
        gaps_mm = estimates + _find_nearest_hits(other.scan, origins, rays) - self._heights_mm
        weights = self._sample_areas * (np.abs(gaps_mm) < MAX_GAP_MM)
        corners = self._face.triangles.ravel()
        hit_areas = np.bincount(corners, weights, len(vertices))
        compared = self._face.scanned & (hit_areas > self.areas / 2) & (self.cosines > MIN_COSINE)
        compared &= other.scanned[
            other.triangles[closest.triangle_indices, closest.barycentric_weights.argmax(axis=1)]
        ]
        sums = np.bincount(corners, weights * np.nan_to_num(gaps_mm), len(vertices))
        return compared * sums / hit_areas.clip(1e-12), compared

    def blur_values(self, values: Scalars, mask: Array) -> Scalars:
        """Return (V,) the local mean of `values` over the vertices in `mask`."""
        return self._blur.smooth_weighted(values[:, None], mask, min_weight=1e-6)[:, 0]

    def interpolate_values(self, values: Scalars, mask: Array) -> Scalars:
        """Return (V,) estimates for the vertices outside `mask`, from those at its border."""
        is_border = np.zeros(len(mask), bool)
        is_border[self._face.triangles[~mask[self._face.triangles].all(axis=1)]] = True
        return self.blur_values(values, mask & is_border)

    def label_patches(self, mask: Array) -> Array:
        """Return (V,) labels of the components of `mask`. Other vertices get unique labels."""
        edges = get_directed_edges(self._face.triangles)
        return connected_components(
            build_adjacency_matrix(edges[mask[edges].all(axis=1)], len(mask))
        )[1]

    def _sample(self, values: Array) -> Array:
        """Return (3 F, ...) from (V, ...), in the order of `triangles.ravel()`."""
        samples = np.einsum("sc,fc...->fs...", SAMPLE_WEIGHTS, values[self._face.triangles])
        return samples.reshape(-1, *values.shape[1:])


def _find_nearest_hits(surface: MeshQuery, origins: Points, directions: Points) -> Scalars:
    """Return (N,) signed mm along each line to `surface`, or NaN past MAX_HIT_DISTANCE_MM."""
    offset_mm = 0.01  # A ray starts behind its origin, to find a surface that the origin lies on.
    forward = surface.cast_rays(origins - offset_mm * directions, directions)[0] - offset_mm
    backward = surface.cast_rays(origins + offset_mm * directions, -directions)[0] - offset_mm
    distances = np.where(np.isnan(forward) | (backward < forward), -backward, forward)
    return np.where(np.abs(distances) < MAX_HIT_DISTANCE_MM, distances, np.nan)
