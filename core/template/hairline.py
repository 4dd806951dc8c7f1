"""The hairline of generated heads, in the built-in template's frame."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from core.mesh.mesh import Array
from core.template.face_texture import rasterize_values
from core.template.template import get_built_in_template

AXIS_Z_MM = -60.0
HEIGHTS_MM = {
    **{0: 84, 18: 85.5, 36: 85, 46: 77, 54: 58, 62: 44, 70: 32, 76: 14, 81: -2, 88: -2},
    **{92: 26, 100: 36, 112: 33, 122: 12, 132: -22, 148: -44, 180: -50},
}
"""The hairline's y, by the angle in degrees from +z about a vertical axis at AXIS_Z_MM."""
MM_PER_DEGREE = 1.3
HAIR_COVERAGE = 0.86
"""The fraction of the scalp that close-cropped hair hides."""
FADE_RANGE_MM = (-6.0, 5.0)


def compute_hair_depths(points: Array) -> Array:
    """Return the approximate distances in mm of (..., 3) `points` above the hairline.

    They grow more slowly at the temples and the nape, where the hair fades out gradually.
    """
    x, y, z = np.moveaxis(points, -1, 0)
    angles = np.degrees(np.arctan2(np.abs(x), z - AXIS_Z_MM))
    hairline = scipy.interpolate.PchipInterpolator(list(HEIGHTS_MM), list(HEIGHTS_MM.values()))
    slope_factors = np.hypot(1, hairline(angles, 1) / MM_PER_DEGREE).clip(max=2)
    return (y - hairline(angles)) / slope_factors * np.interp(y, [-40, 60], [0.45, 1])


def paint_hairline(face_image: Array, hair_color: ArrayLike) -> Array:
    """Return the (S, S, 3) uint8 `face_image` with sRGB `hair_color` beyond the hairline.

    A whole head continues that color over its scalp.
    """
    import cv2

    template = get_built_in_template()
    depths_mm = compute_hair_depths(template.vertices)
    coverage = HAIR_COVERAGE * np.interp(depths_mm, np.multiply(0.75, FADE_RANGE_MM), [0, 1])
    opacity = rasterize_values(template, coverage[:, None], len(face_image))[0][..., 0].clip(0, 1)
    hair = np.full_like(face_image, np.clip(hair_color, 0, 255))
    return cv2.blendLinear(hair, face_image, opacity, 1 - opacity)
