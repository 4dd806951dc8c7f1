"""Depth images of a scan."""

import numpy as np

from core.mesh.align import Transform
from core.mesh.mesh import Array
from core.mesh.spatial_query import MeshQuery


def compute_pixel_centers(pixel_count: int, pixel_mm: float) -> Array:
    return (np.arange(pixel_count) - (pixel_count - 1) / 2) * pixel_mm


def render_depth_image(
    surface: MeshQuery,
    view: Transform,
    shape: tuple[int, int],
    pixel_mm: float,
    max_depth_mm: float,
) -> Array:
    """Return the (H, W) z of the nearest surface within `max_depth_mm` of z = 0, or NaN.

    `view` maps the view frame to the surface's. The camera is orthographic and points along -z;
    columns follow x and rows follow y.
    """
    x, y = np.meshgrid(
        compute_pixel_centers(shape[1], pixel_mm), compute_pixel_centers(shape[0], pixel_mm)
    )
    depths, _ = cast_view_rays(surface, view, np.column_stack([x.ravel(), y.ravel()]), max_depth_mm)
    return depths.reshape(shape).astype(np.float32)


def cast_view_rays(
    surface: MeshQuery, view: Transform, points: Array, max_depth_mm: float
) -> tuple[Array, Array]:
    """Return the z and the triangle index of the nearest surface at (N, 2) `points` of `view`.

    They are NaN and -1 where there is no surface within `max_depth_mm` of z = 0.
    """
    origins = view(np.column_stack([points, np.full(len(points), max_depth_mm)]))
    distances, triangle_indices = surface.cast_rays(origins, -view.rotation[:, 2])
    depths = max_depth_mm - distances / view.scale
    is_hit = depths > -max_depth_mm
    return np.where(is_hit, depths, np.nan), np.where(is_hit, triangle_indices, -1)
