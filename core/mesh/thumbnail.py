"""A thumbnail of a face, drawn without OpenGL so that any thread or process can make one."""

import numpy as np
import scipy

from core.mesh.colors import MOUTH_COLOR, mark_unscanned_colors
from core.mesh.mesh import Array, Points, Triangles
from core.mesh.normals import compute_vertex_normals, normalize_vectors
from core.mesh.rasterize import rasterize_triangles

LIGHT_DIRECTION = normalize_vectors(np.array([-0.45, 0.5, 0.75]))
HALF_EXTENT = 0.52


def project_to_thumbnail(vertices: Points, points: Array) -> Array:
    """Return the x and y of (..., 3) `points` in the thumbnail, from 0 to 1 with y downwards."""
    low, high = np.array([(axis.min(), axis.max()) for axis in vertices.T[:2]], float).T
    side = 2 * HALF_EXTENT * (high - low).max()
    return 0.5 + (points[..., :2] - (low + high) / 2) * [1 / side, -1 / side]


def render_thumbnail(
    vertices: Points,
    triangles: Triangles,
    colors: Array | None = None,
    scanned: Array | None = None,
    size: int = 160,
) -> Array:
    """Return a (size, size, 4) uint8 frontal view with a transparent background."""
    pixels = (size - 1) * project_to_thumbnail(vertices, vertices)
    triangle = rasterize_triangles(np.column_stack([pixels, vertices[:, 2]]), triangles, size)
    normals = compute_vertex_normals(vertices, triangles)
    shade = 0.3 + 0.75 * (normals * np.sign(normals[:, 2].sum()) @ LIGHT_DIRECTION).clip(0)[:, None]
    albedo = mark_unscanned_colors(
        colors, np.ones(len(vertices), bool) if scanned is None else scanned
    )
    lit = albedo * (shade if colors is None else 0.45 + 0.65 * shade)
    hit = triangle >= 0
    image = np.empty((size, size, 4), np.uint8)
    image[..., :3] = MOUTH_COLOR
    corner_colors = lit.take(triangles.take(triangle[hit], axis=0).T, axis=0)
    image[hit, :3] = corner_colors.mean(axis=0).clip(0, 255)
    # The background is connected to the border, and holes are not.
    labels, _ = scipy.ndimage.label(np.pad(~hit, 1, constant_values=True))
    image[..., 3] = 255 * (labels != labels[0, 0])[1:-1, 1:-1]
    return image
