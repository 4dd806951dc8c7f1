"""Meshes whose color is a known function of position."""

import numpy as np

from core.mesh.mesh import Mesh, Texture

ATLAS_SIZE = 512
EXTENT_MM = 256


def compute_pattern_colors(points):
    """Return (..., 3) uint8 colors for `points` in mm, with a period of 19 mm in x and y."""
    x = points[..., 0]
    y = points[..., 1]
    return (128 + 100 * np.sin(np.stack([x / 3, y / 3, x / 40], axis=-1))).astype(np.uint8)


def apply_pattern_texture(vertices, triangles):
    """Return a mesh with the pattern in two charts, which meet in a seam near x = 0."""
    rows, columns = (np.indices((ATLAS_SIZE, ATLAS_SIZE)) + 0.5) / ATLAS_SIZE - 0.5
    chart = compute_pattern_colors(EXTENT_MM * np.stack([columns, -rows], axis=-1))
    corners = vertices[triangles]
    is_second_chart = corners[:, :, 0].mean(axis=1) > 0
    corner_uv = corners[:, :, :2] / EXTENT_MM + 0.5
    corner_uv[:, :, 0] = (corner_uv[:, :, 0] + is_second_chart[:, None]) / 2
    return Mesh(vertices, triangles, texture=Texture(np.hstack([chart, chart]), corner_uv))
