"""The scan region near a registered face, for distance and color queries."""

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.spatial import KDTree

from core.mesh.align import Transform
from core.mesh.colors import interpolate_colors
from core.mesh.mesh import Array, Mesh, Points, Scalars, Texture
from core.mesh.spatial_query import ClosestPoints, MeshQuery
from core.registration.scan_surface import ScanSurface

GRID_SIZE = 48


class ScanRegion:
    def __init__(self, scan: ScanSurface, to_mm: Transform, shape: Points, scanned: Array) -> None:
        self._shape = shape
        self._scanned = scanned
        vertices = to_mm(scan.surface.vertices)
        triangles = scan.surface.triangles
        # A tree over the whole scan would take longer to build than the registration does.
        cell_mm = np.ptp(shape[scanned], axis=0).max() / (GRID_SIZE - 9)
        corner = shape[scanned].min(axis=0) - 4 * cell_mm

        def get_cell_indices(points: Points) -> tuple[Array, ...]:
            return tuple(((points - corner) / cell_mm).clip(0, GRID_SIZE - 1).astype(int).T)

        occupancy = np.zeros((GRID_SIZE,) * 3, bool)
        occupancy[get_cell_indices(shape[scanned])] = True
        is_near = binary_dilation(occupancy, np.ones((3, 3, 3), bool))[get_cell_indices(vertices)][
            triangles
        ].any(axis=1)
        is_large = scan.areas * to_mm.scale**2 > cell_mm**2 / 4
        self._triangle_indices = np.flatnonzero(is_near | is_large)
        self.surface = MeshQuery(vertices, triangles[self._triangle_indices])
        """In the registration's frame."""

    def find_closest_points(self, shape: Points) -> ClosestPoints:
        """Return the closest scan points to the scanned vertices of (V, 3) `shape`."""
        return self.surface.find_closest_points(shape[self._scanned])

    def measure_distances(self, shape: Points) -> Scalars:
        """Return (V,) mm from the scanned vertices of (V, 3) `shape` to the scan, else 0."""
        return self.scatter_to_vertices(self.find_closest_points(shape).distances)

    def scatter_to_vertices(self, distances: Scalars) -> Scalars:
        """Return (V,) values with `distances` at scanned vertices and 0 elsewhere."""
        full = np.zeros(len(self._scanned))
        full[self._scanned] = distances
        return full

    def extract_mesh(self, scan: ScanSurface) -> Mesh:
        """Return the region with the colors of `scan`, in the registration's frame."""
        texture = scan.mesh.texture
        return Mesh(
            self.surface.vertices,
            self.surface.triangles,
            scan.mesh.colors,
            texture and Texture(texture.image, texture.corner_uv[self._triangle_indices]),
        )

    def sample_colors(self, closest: ClosestPoints, scan: ScanSurface) -> Array | None:
        """(V, 3) the scan's colours. A filled vertex takes that of the nearest scanned one."""
        colors = interpolate_colors(
            scan.mesh, self._triangle_indices[closest.triangle_indices], closest.barycentric_weights
        )
        return (
            None
            if colors is None
            else colors[KDTree(self._shape[self._scanned]).query(self._shape)[1]]
        )
