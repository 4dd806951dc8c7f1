"""A colour image of a scan's face from the front."""

import numpy as np
from scipy.ndimage import gaussian_filter

from core.mesh.align import Transform
from core.mesh.colors import interpolate_colors
from core.mesh.mesh import Array
from core.mesh.normals import normalize_vectors
from core.registration.depth import compute_pixel_centers
from core.registration.face_mesh_network import IMAGE_SIZE
from core.registration.networks import LANDMARK_MAX_DEPTH_MM
from core.registration.scan_surface import ScanSurface

PIXEL_MM = 1.35
BACKGROUND_COLOR = (40, 40, 40)
LIGHT_DIRECTION = normalize_vectors(np.array([0, 0.3, 1]))
AMBIENT_FRACTION = 0.6
INNER_FACE = (slice(66, 130), slice(64, 128))
"""The rows and columns between the brows, the mouth and the outer eye corners."""


def render_color_image(scan: ScanSurface, pose: Transform) -> tuple[Array, Array]:
    """Return an unlit (192, 192, 3) uint8 image of a `scan` with colours, and its (192, 192) z.

    The camera is orthographic and the top row is first. The z of the background is NaN.
    """
    centers = compute_pixel_centers(IMAGE_SIZE, PIXEL_MM)
    points = np.stack(np.meshgrid(centers, -centers), axis=2).reshape(-1, 2)
    camera_z = LANDMARK_MAX_DEPTH_MM
    origins = pose(np.column_stack([points, np.full(len(points), camera_z)]))
    hits = scan.surface.find_ray_hits(origins, -pose.rotation[:, 2], 2 * camera_z * pose.scale)
    depths = np.full(len(points), np.nan)
    depths[hits.is_hit] = camera_z - hits.distances / pose.scale
    image = np.full((len(points), 3), BACKGROUND_COLOR, np.uint8)
    colors = interpolate_colors(scan.mesh, hits.triangle_indices, hits.barycentric_weights)
    assert colors is not None
    image[hits.is_hit] = colors
    return image.reshape(IMAGE_SIZE, IMAGE_SIZE, 3), depths.reshape(IMAGE_SIZE, IMAGE_SIZE)


def compute_image_normals(depths: Array) -> Array:
    """Return (H, W, 3) smoothed unit normals for the `depths` of `render_color_image`."""
    heights = np.nan_to_num(depths, nan=np.nanmin(depths)) / PIXEL_MM
    row_slopes, column_slopes = np.gradient(gaussian_filter(heights, 1))
    return normalize_vectors(np.dstack([-column_slopes, row_slopes, np.ones(heights.shape)]))


def apply_frontal_shading(image: Array, depths: Array) -> Array:
    """Return uint8 `image` with mild diffuse shading, without which an albedo shows no nose."""
    diffuse = (compute_image_normals(depths) @ LIGHT_DIRECTION).clip(0)
    shading = AMBIENT_FRACTION + (1 - AMBIENT_FRACTION) * diffuse
    return (image * shading[..., None]).astype(np.uint8)


def convert_pixels_to_mm(pixels: Array) -> Array:
    """Return the face frame's x and y of (..., 2) `pixels` from the image's top left corner."""
    return (pixels - IMAGE_SIZE / 2) * [PIXEL_MM, -PIXEL_MM]
