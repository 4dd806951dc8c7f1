"""Distinguish the captured colours of a face from a fill colour or a heatmap."""

import numpy as np
from scipy.ndimage import median_filter

from core.mesh.mesh import Array, Scalars

SKIN_HUE_RANGE_DEGREES = (-40, 50)
SKIN_SATURATION_RANGE = (0.05, 0.8)
MIN_SKIN_FRACTION = 0.6
MIN_SAMPLE_COUNT = 1000
CURVE_WINDOW_SIZE = 65
MIN_COLORMAP_RESIDUAL = 0.007
"""Relative to the mean level, so that it does not depend on skin tone or exposure."""


def has_skin_colors(colors: Array) -> bool:
    """Return whether (N, 3) uint8 `colors` of an inner face are those of a photograph of skin."""
    if len(colors) < MIN_SAMPLE_COUNT:
        return False
    colors = colors.astype(float)
    saturations = np.ptp(colors, axis=1) / colors.max(axis=1).clip(1)
    is_skin = _is_in_range(_compute_hues(colors), SKIN_HUE_RANGE_DEGREES)
    is_skin &= _is_in_range(saturations, SKIN_SATURATION_RANGE)
    return bool(
        is_skin.mean() > MIN_SKIN_FRACTION
        and _compute_colormap_residual(colors) > MIN_COLORMAP_RESIDUAL
    )


def _is_in_range(values: Scalars, bounds: tuple[float, float]) -> Array:
    return (values >= bounds[0]) & (values <= bounds[1])


def _compute_hues(colors: Array) -> Scalars:
    """Return the hues of (N, 3) float `colors` in degrees, from -180 to 180 with red at 0."""
    red, green, blue = colors.T
    return np.degrees(np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue))


def _compute_colormap_residual(colors: Array) -> float:
    """Return the scatter of (N, 3) `colors` around a curve in RGB space, over their mean level.

    A constant and a colormap of one scalar lie on such a curve. It is estimated as the running
    median along the principal axis.
    """
    centered = colors - colors.mean(axis=0)
    axes = np.linalg.eigh(centered.T @ centered)[1]
    ordered = centered[(centered @ axes[:, 2]).argsort()] @ axes[:, :2]
    residuals = [values - median_filter(values, CURVE_WINDOW_SIZE) for values in ordered.T]
    return float(np.median(np.hypot(*residuals)) / colors.mean())
