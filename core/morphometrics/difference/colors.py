"""Vertex colors of a difference's heatmap and of its regions."""

from collections.abc import Iterable

import numpy as np

from core.mesh.colors import UNSCANNED_COLOR
from core.mesh.mesh import Array, Triangles
from core.morphometrics.difference.result import SurfaceDifference
from core.reporting import colormaps

COLOR_SCALE_QUANTILE = 0.995
MIN_COLOR_SCALE_MM = 0.4
OUTLINE_COLOR = (30, 36, 46)
MASK_COLOR = (0, 158, 115)
NEUTRAL_COLOR = (232, 228, 222)
BEFORE_SURFACE_COLOR = (130, 180, 222)
AFTER_SURFACE_COLOR = (250, 165, 60)
ABSORPTION_DEPTH_MM = 1.5
TINT_FRACTION = 0.5


def fit_color_scale_mm(differences: Iterable[SurfaceDifference]) -> float:
    """Return a round limit that covers nearly all the distances of each of `differences`."""
    limits_mm = [
        float(np.quantile(np.abs(difference.signed_mm), COLOR_SCALE_QUANTILE))
        for difference in differences
    ]
    return colormaps.select_color_scale_mm(max(MIN_COLOR_SCALE_MM, *limits_mm))


def compute_heatmap_colors(
    difference: SurfaceDifference, scale_mm: float, outlined_masks: Iterable[Array] = ()
) -> Array:
    """Return (V, 3) uint8 colors of the signed distance, with a dark border inside each mask."""
    colors = colormaps.compute_difference_colors(
        difference.signed_mm, difference.compared_mask, scale_mm
    )
    for mask in outlined_masks:
        colors[_find_border(mask, difference.registration.template.triangles)] = OUTLINE_COLOR
    return colors


def compute_mask_colors(difference: SurfaceDifference, mask: Array) -> Array:
    """Return (V, 3) uint8 colors: green on the compared vertices of `mask`."""
    compared = difference.compared_mask
    return tint_colors(fill_scanned_colors(compared, NEUTRAL_COLOR), mask & compared)


def fill_scanned_colors(scanned: Array, color: tuple[int, int, int]) -> Array:
    """Return (V, 3) uint8 `color` where `scanned`, and grey elsewhere."""
    return np.where(scanned[:, None], color, UNSCANNED_COLOR).astype(np.uint8)


def compute_underlay_colors(difference: SurfaceDifference) -> Array:
    """Return (V, 3) uint8 colors for the earlier surface under the translucent later one.

    It takes the later surface's color with depth, as if the layer between them absorbed light.
    """
    depths_mm = difference.smoothed_mm.clip(0) * difference.compared_mask
    fractions = 1 - np.exp(-depths_mm[:, None] / ABSORPTION_DEPTH_MM)
    colors = fill_scanned_colors(difference.compared_mask, BEFORE_SURFACE_COLOR)
    return ((1 - fractions) * colors + fractions * AFTER_SURFACE_COLOR).astype(np.uint8)


def tint_colors(colors: Array, mask: Array) -> Array:
    """Return (V, 3) uint8 `colors`, blended with green on `mask`."""
    fractions = TINT_FRACTION * mask[:, None]
    return ((1 - fractions) * colors + fractions * MASK_COLOR).astype(np.uint8)


def _find_border(mask: Array, triangles: Triangles) -> Array:
    is_border = np.zeros(len(mask), bool)
    is_border[triangles[~mask[triangles].all(axis=1)]] = True
    return is_border & mask
