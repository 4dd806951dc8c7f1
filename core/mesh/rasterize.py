"""A z-buffer for triangles of a few pixels each, which is faster than building a tree for rays."""

import numpy as np

from core.mesh.mesh import Array, Points, Triangles

MAX_FRAGMENT_COUNT = 1 << 18
"""Bounds the memory: about this many pairs of a triangle and a pixel are tested at a time."""
EDGE_TOLERANCE = 1e-9


def rasterize_triangles(points: Points, triangles: Triangles, size: int) -> Array:
    """Return the (size, size) index of the triangle with the largest z at each pixel, or -1.

    (V, 3) `points` are column, row and z. Pixel centres have integer coordinates.
    """
    corners = points.T.take(triangles.T, axis=1)
    low = np.ceil(corners[:2].min(axis=1)).clip(0, size).astype(int)
    high = np.floor(corners[:2].max(axis=1)).clip(-1, size - 1).astype(int)
    widths, heights = high - low + 1
    pixel_counts = widths * heights
    ends = pixel_counts.cumsum()
    chunk_starts = ends.searchsorted(range(MAX_FRAGMENT_COUNT, ends[-1], MAX_FRAGMENT_COUNT))
    depths = np.full(size * size, -np.inf)
    image = np.full(size * size, -1)
    for chunk in np.split(np.arange(len(triangles)), chunk_starts):
        counts = pixel_counts[chunk]
        indices = chunk.repeat(counts)
        box_indices = np.arange(len(indices)) - (counts.cumsum() - counts).repeat(counts)
        rows, columns = np.divmod(box_indices, widths[indices])
        columns += low[0][indices]
        rows += low[1][indices]
        z = _interpolate_depths(corners.take(indices, axis=2), columns, rows)
        pixel_indices = rows * size + columns
        np.maximum.at(depths, pixel_indices, z)
        is_visible = (z == depths[pixel_indices]) & (z > -np.inf)
        image[pixel_indices[is_visible]] = indices[is_visible]
    return image.reshape(size, size)


def _interpolate_depths(corners: Array, columns: Array, rows: Array) -> Array:
    """Return (N,) z at the pixels, or -inf outside. `corners` is (axis, corner, N)."""
    x = corners[0] - columns
    y = corners[1] - rows
    weights = np.array([x[i] * y[j] - x[j] * y[i] for i, j in ((1, 2), (2, 0), (0, 1))])
    with np.errstate(divide="ignore", invalid="ignore"):  # a triangle may have no area
        weights /= weights.sum(axis=0)
        z = np.einsum("cn,cn->n", weights, corners[2])
    return np.where(weights.min(axis=0) >= -EDGE_TOLERANCE, z, -np.inf)
