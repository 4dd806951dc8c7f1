"""Colours of a mesh at its vertices, or at any points on it."""

import numpy as np

from core.mesh.mesh import Array, Mesh

DEFAULT_COLOR = (222, 196, 176)
"""The colour of a face that has none of its own."""
UNSCANNED_COLOR = (138, 146, 160)
"""The colour of surface that no scan lay under."""
MOUTH_COLOR = (29, 14, 15)
UV_TOLERANCE = 1e-3


def mark_unscanned_colors(colors: Array | None, scanned: Array) -> Array:
    """Return (V, 3) uint8 colors (DEFAULT_COLOR if None), with UNSCANNED_COLOR where unscanned."""
    return np.where(
        scanned[:, None], DEFAULT_COLOR if colors is None else colors, UNSCANNED_COLOR
    ).astype(np.uint8)


def convert_srgb_to_linear(colors: Array) -> Array:
    """Return linear values from 0 to 1 for sRGB `colours` from 0 to 255 (IEC 61966-2-1)."""
    values = colors / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def convert_linear_to_srgb(values: Array) -> Array:
    """Return uint8 sRGB colours for linear `values`, which are clipped to 0 to 1."""
    values = np.nan_to_num(values).clip(0, 1)
    encoded = np.where(values <= 0.0031308, 12.92 * values, 1.055 * values ** (1 / 2.4) - 0.055)
    return (255 * encoded).round().astype(np.uint8)


def wrap_uv(corner_uv: Array) -> Array:
    """Return (F, 3, 2) `corner_uv` with each triangle moved by whole repeats into the image.

    A triangle that crosses the image's border keeps corners outside 0 to 1. A corner that is
    outside by no more than UV_TOLERANCE is a rounding error, and is moved onto the border.
    """
    corner_uv = np.nan_to_num(corner_uv, posinf=0, neginf=0)
    centers = (corner_uv[:, 0] + corner_uv[:, 1] + corner_uv[:, 2])[:, None] / 3
    corner_uv = corner_uv - np.where(centers == 1, 0, np.floor(centers))
    clipped = corner_uv.clip(0, 1)
    return np.where(np.abs(corner_uv - clipped) <= UV_TOLERANCE, clipped, corner_uv)


def sample_texture(image: Array, uv: Array) -> Array:
    """Return the nearest texel of `image` at each (..., 2) `uv`. It repeats outside 0 to 1."""
    height, width = image.shape[:2]
    uv = np.where(np.abs(uv - 0.5) > 0.5 + UV_TOLERANCE, uv % 1, uv)
    column = (uv[..., 0] * width).astype(int).clip(0, width - 1)
    row = ((1 - uv[..., 1]) * height).astype(int).clip(0, height - 1)
    return image[row, column]


def compute_vertex_colors(mesh: Mesh) -> Array | None:
    """(V, 3) uint8 from the texture, or else the mesh's own colours."""
    if mesh.texture is None:
        return mesh.colors
    colors = np.zeros((len(mesh.vertices), 3), np.uint8)
    colors[mesh.triangles] = sample_texture(mesh.texture.image, mesh.texture.corner_uv)
    return colors


def interpolate_colors(mesh: Mesh, triangle_indices: Array, weights: Array) -> Array | None:
    """Return (N, 3) uint8 colors at `triangle_indices` and (N, 3) barycentric `weights`."""
    if mesh.texture is not None:
        uv = np.einsum("nc,ncd->nd", weights, mesh.texture.corner_uv[triangle_indices])
        return sample_texture(mesh.texture.image, uv)
    if mesh.colors is None:
        return None
    interpolated = np.einsum("nc,ncd->nd", weights, mesh.colors[mesh.triangles[triangle_indices]])
    return interpolated.round().clip(0, 255).astype(np.uint8)
