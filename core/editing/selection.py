"""Select vertices with a spherical brush or a screen-space lasso."""

import numpy as np
from PIL import Image, ImageDraw

from core.mesh.mesh import Array, Points
from core.mesh.pick import compute_squared_distances

LASSO_MASK_PIXELS = 2048


def select_in_sphere(vertices: Points, center: Array, radius: float) -> Array:
    """Return a (V,) mask of the `vertices` within `radius` of `center`."""
    return compute_squared_distances(vertices, center) <= radius**2


def select_in_lasso(screen_positions: Array, polygon: Array) -> Array:
    """Return a (V,) mask of the (V, 2) `screen_positions` in the (N, 2) `polygon`, at any depth.

    Both are in normalized device coordinates, from -1 to 1.
    """
    mask = Image.new("1", (LASSO_MASK_PIXELS, LASSO_MASK_PIXELS))
    if len(polygon) > 2:
        ImageDraw.Draw(mask).polygon(_convert_to_pixels(polygon).ravel().tolist(), fill=1)
    is_on_screen = np.abs(screen_positions).max(axis=1) < 1
    x, y = _convert_to_pixels(np.where(is_on_screen[:, None], screen_positions, 0)).astype(int).T
    return np.asarray(mask)[y, x] & is_on_screen


def _convert_to_pixels(screen_positions: Array) -> Array:
    return (screen_positions + 1) * LASSO_MASK_PIXELS / 2
