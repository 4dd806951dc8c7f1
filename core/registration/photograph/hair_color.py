"""Estimate the color of the hair in a photograph."""

import numpy as np

from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Points
from core.registration.photograph.camera import Camera
from core.template.template import get_built_in_template

SAMPLE_X_MM = np.linspace(-25, 25, 21)
SAMPLE_Y_MM = np.linspace(88, 106, 9)
"""In the template's frame: the scalp just above the hairline, well inside the head's outline."""
CHANNEL_RATIO_RANGE = (0.55, 1.0)
"""Of green over red and of blue over green, from red hair to grey. It keeps out a hat's hue."""


def estimate_hair_color(image: Array, vertices: Points, camera: Camera) -> Array | None:
    """Return the (3,) sRGB color above the forehead, or None if `image` does not show it."""
    x, y = (grid.ravel() for grid in np.meshgrid(SAMPLE_X_MM, SAMPLE_Y_MM))
    scalp = np.column_stack([x, y, 100 - y - x**2 / 150])
    to_face = fit_procrustes(get_built_in_template().vertices, vertices, allow_scaling=True)
    pixels = camera.project_points(to_face(scalp))
    is_inside = ((pixels >= 0) & (pixels < image.shape[1::-1])).all(axis=1)
    if not is_inside.any():
        return None
    columns, rows = pixels[is_inside].astype(int).T
    color = np.median(image[rows, columns], axis=0) + 1
    hue = np.append(1, (color[1:] / color[:-1]).clip(*CHANNEL_RATIO_RANGE)).cumprod()
    return hue * color.mean() / hue.mean()
