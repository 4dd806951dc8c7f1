"""The image of an eyeball, and the iris color of a face image."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from core.mesh.mesh import Array
from core.template.template import get_built_in_template

EYE_IMAGE_SIZE = 256
EYE_IMAGE_RADIUS_MM = 14.0
IRIS_RADIUS_MM = 6.0
PUPIL_RADIUS_MM = 2.0
SCLERA_COLOR = (218, 208, 198)
CORNER_COLOR = (184, 140, 130)
DEFAULT_IRIS_COLOR = (78, 52, 36)
PUPIL_POSITION_MM = (31.0, 21.9)
"""x and y of the left pupil on the template."""


def create_eye_image(iris_color: ArrayLike) -> Array:
    """Return an eyeball seen from the front, as uint8, for an sRGB `iris_color` from 0 to 255."""
    base, iris_gain = _get_eye_layers()
    return (base + iris_gain * np.asarray(iris_color, np.float32)).clip(0, 255).astype(np.uint8)


def estimate_iris_color(face_image: Array) -> Array:
    """Return the (3,) iris color in `face_image`, or DEFAULT_IRIS_COLOR if its eyes are closed."""
    template = get_built_in_template()
    x = np.abs(template.vertices[:, 0]) - PUPIL_POSITION_MM[0]
    y = template.vertices[:, 1] - PUPIL_POSITION_MM[1]
    radii_mm = np.hypot(x, y)

    def sample_colors(mask: Array) -> Array:
        columns, rows = (template.uv[mask] * len(face_image)).astype(int).T
        return face_image[rows, columns].astype(float)

    iris = np.median(sample_colors((radii_mm > 2.4) & (radii_mm < 4.8) & (y < 1.5) & (y > -4)), 0)
    sclera = sample_colors((np.abs(np.abs(x) - 8) < 1.5) & (np.abs(y + 1) < 1.5))
    contrast = 1 - iris[0] / max(np.percentile(sclera[:, 0], 75), 1)
    openness = np.interp(contrast, [0.15, 0.3], [0, 1])
    return openness * iris + (1 - openness) * np.array(DEFAULT_IRIS_COLOR)


@cache
def _get_eye_layers() -> tuple[Array, Array]:
    """Return `(base, iris_gain)`, each (S, S, 3); the image is linear in the iris color."""
    rng = np.random.default_rng(0)
    coordinates = np.linspace(-EYE_IMAGE_RADIUS_MM, EYE_IMAGE_RADIUS_MM, EYE_IMAGE_SIZE)
    x, y = np.meshgrid(coordinates, -coordinates)
    radii = np.hypot(x, y)

    def create_ramp(values: Array, inputs: list[float], outputs: list[float]) -> Array:
        return np.interp(values, inputs, outputs)[..., None]

    polar_map = np.dstack([radii, 90 + 90 / np.pi * np.arctan2(y, x)]).astype(np.float32)
    noise = rng.normal(1, 0.17, (180, 16)).astype(np.float32)
    fibers = cv2.remap(
        noise, polar_map * np.float32([0.6, 1]), None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
    )
    # The cornea focuses light from above onto the lower iris, and the limbus is dark.
    iris = fibers[..., None] * create_ramp(y, [-4, 3], [1.15, 0.8])
    iris = iris * create_ramp(
        radii, [PUPIL_RADIUS_MM, 3.2, 4.9, IRIS_RADIUS_MM], [0.8, 1.05, 1, 0.4]
    )
    iris = iris * (1 + create_ramp(radii, [2.6, 3.9], [1, 0]) * [0.1, -0.06, -0.2])
    iris *= create_ramp(radii, [PUPIL_RADIUS_MM - 0.15, PUPIL_RADIUS_MM + 0.2], [0.06, 1])
    is_sclera = create_ramp(radii, [IRIS_RADIUS_MM - 0.3, IRIS_RADIUS_MM + 0.4], [0, 1])
    sclera = SCLERA_COLOR + create_ramp(radii, [7, 13.5], [0, 1]) * np.subtract(
        CORNER_COLOR, SCLERA_COLOR
    )
    # The renderer casts no shadows, so the upper lid's is part of the image.
    shadow = create_ramp(y + 0.025 * x**2, [-2, 4], [1, 0.66])
    base = shadow * is_sclera * sclera
    return base.astype(np.float32), (shadow * (1 - is_sclera) * iris).astype(np.float32)
