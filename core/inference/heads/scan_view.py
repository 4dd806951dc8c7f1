"""Depths and colors of a scan, as an orthographic camera in front of its face sees them."""

import numpy as np
from scipy.ndimage import map_coordinates

from core.mesh.colors import interpolate_colors, wrap_uv
from core.mesh.mesh import Array, Mesh, Points, get_finite_mask
from core.mesh.spatial_query import MeshQuery, RayHits
from core.registration.scan_surface import MIN_VERTEX_COUNT
from core.registration.surfels import build_surfels

MARGIN_MM = 40.0
"""The view covers this much around the features, and starts this far in front of them."""
MAX_DEPTH_MM = 130.0
MIN_CONCEALED_DEPTH_MM = 2.0
VIEW_DIRECTIONS = np.array([(x, y, 1) for x in (-3, -1, 0, 1, 3) for y in (-1, 0, 1)], float)


class FrontView:
    def __init__(self, scan: Mesh, feature_points: Points) -> None:
        """`scan` is upright and in mm. `feature_points` are on its eyes and lips."""
        low = feature_points.min(axis=0) - MARGIN_MM
        high = feature_points.max(axis=0) + MARGIN_MM
        is_inside = ((scan.vertices > low) & (scan.vertices < high)).all(axis=1)
        if not len(scan.triangles):
            scan = _create_surfels(scan, is_inside)
            is_inside = np.ones(len(scan.vertices), bool)
        is_finite = get_finite_mask(scan.vertices)
        self._scan = scan
        self._camera_z = high[2]
        self._triangle_indices = np.flatnonzero(
            is_inside[scan.triangles].any(axis=1) & is_finite[scan.triangles].all(axis=1)
        )
        self._query = MeshQuery(scan.vertices, scan.triangles[self._triangle_indices])

    def get_depths(self, points: Array) -> Array:
        """Return the scan's z at the x and y of (..., 2 or 3) `points`; NaN where it has none."""
        hits = self._find_hits(points)
        depths = np.full(len(hits.is_hit), np.nan)
        depths[hits.is_hit] = self._camera_z - hits.distances
        return depths.reshape(points.shape[:-1])

    def get_colors(self, points: Array) -> Array | None:
        """Return (..., 3) float colors like `get_depths`, or None if the scan has no colors."""
        scan = self._scan
        hits = self._find_hits(points)
        triangle_indices = self._triangle_indices[hits.triangle_indices]
        weights = hits.barycentric_weights
        if scan.texture is None:
            samples = interpolate_colors(scan, triangle_indices, weights)
        else:
            corner_uv = wrap_uv(scan.texture.corner_uv[triangle_indices])
            samples = _sample_bilinear(scan.texture.image, (weights[:, None] @ corner_uv)[:, 0])
        if samples is None:
            return None
        colors = np.full((len(hits.is_hit), 3), np.nan)
        colors[hits.is_hit] = samples
        return colors.reshape(*points.shape[:-1], 3)

    def compute_recessions(self, points: Array, clearance_mm: float | Array) -> Array:
        """Return the mm along -z that put (..., 3) `points` `clearance_mm` behind the scan."""
        return np.nan_to_num(points[..., 2] + clearance_mm - self.get_depths(points)).clip(0)

    def find_concealed_points(self, points: Points) -> Array:
        """Return a mask of the (N, 3) `points` that the scan hides from all of VIEW_DIRECTIONS."""
        is_concealed = points[:, 2] < self.get_depths(points) - MIN_CONCEALED_DEPTH_MM
        for direction in VIEW_DIRECTIONS:
            if is_concealed.any():
                origins = points[is_concealed] + 0.01 * direction
                is_concealed[is_concealed] = self._query.cast_rays(origins, direction)[1] >= 0
        return is_concealed

    def _find_hits(self, points: Array) -> RayHits:
        xy = points[..., :2].reshape(-1, 2)
        if not len(self._triangle_indices):
            return RayHits(np.zeros(len(xy), bool), np.empty(0), np.empty(0, int), np.empty((0, 3)))
        origins = np.column_stack([xy, np.full(len(xy), self._camera_z)])
        return self._query.find_ray_hits(origins, np.array([0, 0, -1]), MAX_DEPTH_MM)


def _create_surfels(cloud: Mesh, mask: Array) -> Mesh:
    """Return a surface for the distinct points in the (V,) `mask`, or `cloud` if they are few."""
    indices = np.flatnonzero(mask)
    indices = indices[np.unique(cloud.vertices[indices], axis=0, return_index=True)[1]]
    if len(indices) < MIN_VERTEX_COUNT:
        return cloud
    return build_surfels(
        cloud.vertices[indices], None if cloud.colors is None else cloud.colors[indices]
    )


def _sample_bilinear(image: Array, uv: Array) -> Array:
    height, width = image.shape[:2]
    coordinates = [(1 - uv[:, 1]) * height - 0.5, uv[:, 0] * width - 0.5]
    channels = np.moveaxis(image, 2, 0)
    return np.column_stack(
        [map_coordinates(channel, coordinates, float, 1, "grid-wrap") for channel in channels]
    )
