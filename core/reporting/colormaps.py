"""Colours for per-vertex errors, positions and normals."""

from functools import cache

import numpy as np

from core.mesh.colors import UNSCANNED_COLOR
from core.mesh.mesh import Array, Points, Scalars
from core.template.position_map import BoundingCube

ROUND_SCALES_MM = (0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.6, 2, 3, 4, 6, 8, 12, 20)


@cache
def get_colormap(signed: bool = False) -> Array:
    """Return a perceptually uniform (256, 3) uint8 colormap: viridis, or RdBu_r if `signed`."""
    from matplotlib import colormaps

    return colormaps["RdBu_r" if signed else "viridis"](np.arange(256), bytes=True)[:, :3]


def compute_error_colors(errors_mm: Scalars, scanned: Array, max_mm: float) -> Array:
    """Return (V, 3) uint8 colors of `errors_mm`, saturating at `max_mm`."""
    indices = (errors_mm / max_mm * 255).clip(0, 255).round().astype(int)
    colors = get_colormap()[indices]
    colors[~scanned] = UNSCANNED_COLOR
    return colors


def compute_difference_colors(signed_mm: Scalars, compared: Array, max_mm: float) -> Array:
    """Return (V, 3) uint8 colors of `signed_mm`: white at 0, blue inwards and red outwards."""
    indices = (127.5 + signed_mm / max_mm * 127.5).clip(0, 255).round().astype(int)
    colors = get_colormap(signed=True)[indices]
    colors[~compared] = UNSCANNED_COLOR
    return colors


def select_color_scale_mm(p95_mm: float) -> float:
    """Return the smallest of ROUND_SCALES_MM that is at least `p95_mm`, or else the largest."""
    return next((scale for scale in ROUND_SCALES_MM if scale >= p95_mm), ROUND_SCALES_MM[-1])


def compute_signed_colors(values: Points) -> Array:
    """Return (V, 3) uint8 colors of `values` in [-1, 1], such as normals."""
    return (values * 127.5 + 128).clip(0, 255).astype(np.uint8)


def compute_position_colors(vertices: Points, bounds: BoundingCube) -> Array:
    """Return (V, 3) uint8 colors that encode x, y and z as red, green and blue."""
    return compute_signed_colors(bounds.normalize_points(vertices))
