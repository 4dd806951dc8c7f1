"""Complete the part of an eyeball that a scan shows between the lids to a whole image."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from core.inference.heads.eye_texture import (
    DEFAULT_IRIS_COLOR,
    EYE_IMAGE_RADIUS_MM,
    IRIS_RADIUS_MM,
    PUPIL_RADIUS_MM,
    SCLERA_COLOR,
    create_eye_image,
)
from core.inference.heads.scan_binding import compute_falloff
from core.mesh.colors import sample_texture
from core.mesh.mesh import Array
from core.mesh.normals import normalize_vectors

GAZE_DEVIATIONS_MM = np.array([3.0, 1.2])
"""The iris is sought up to twice this far, in x and y, from the eyeball's center."""
GAZE_PENALTY = 0.08
"""The correlation that an offset of one deviation must gain."""
LID_SHADOW_MM = (0.1, 0.9)
"""Over these distances from a lid, the scanned color replaces the completed one."""
SHADING_RANGE_MM = 1.2
MIN_PIXEL_COUNT = 50
MAX_SAMPLE_COUNT = 800


def generate_eyeball_image(points: Array, iris_color: ArrayLike = DEFAULT_IRIS_COLOR) -> Array:
    """Return the built-in eyeball's colors at (..., 2) `points`, in mm from the pupil."""
    uv = 0.5 + points / (2 * EYE_IMAGE_RADIUS_MM)
    return sample_texture(create_eye_image(iris_color), uv.clip(0, 1))


def locate_pupil(points: Array, colors: Array) -> Array:
    """Return the (2,) offset at which the built-in eyeball best correlates with (N, 3) `colors`.

    `points` is (N, 2) mm from the eyeball's center.
    """
    step = 1 + len(points) // MAX_SAMPLE_COUNT
    # Red separates an iris of any color from the sclera, and clipping removes reflections.
    values = colors[::step, 0].clip(max=np.quantile(colors[:, 0], 0.85))
    deviations = np.mgrid[-2:2:25j, -2:2:13j].reshape(2, -1).T
    offsets = deviations * GAZE_DEVIATIONS_MM
    candidates = generate_eyeball_image(points[::step] - offsets[:, None])[..., 0].astype(float)
    correlations = normalize_vectors(candidates - candidates.mean(axis=1, keepdims=True)) @ (
        normalize_vectors(values - values.mean())
    )
    return offsets[np.argmax(correlations - GAZE_PENALTY * (deviations**2).sum(axis=1))]


def complete_eyeball_image(points: Array, colors: Array, insets_mm: Array) -> Array:
    """Return (H, W, 3) uint8 `colors`, with the iris and the sclera continued behind the lids.

    `points` is (H, W, 2) mm from the eyeball's center, and `insets_mm` is (H, W): the distance
    from the lids, positive between them. `colors` is NaN at holes.
    """
    is_scanned = ~np.isnan(colors[..., 0])
    is_known = is_scanned & (insets_mm > 0.4)
    is_skin = is_scanned & (insets_mm < -2)
    if min(is_known.sum(), is_skin.sum()) < MIN_PIXEL_COUNT:
        return generate_eyeball_image(points)
    offsets = points - locate_pupil(points[is_known], colors[is_known])
    radii_mm = np.linalg.norm(offsets, axis=2)
    is_iris = is_known & (radii_mm > PUPIL_RADIUS_MM + 0.5) & (radii_mm < IRIS_RADIUS_MM - 1)
    iris_color = np.median(colors[is_iris], axis=0) if is_iris.any() else DEFAULT_IRIS_COLOR
    # Between narrow lids the sclera is in shadow; uncovered, it is no darker than the skin.
    brightness = max(
        np.quantile(colors[is_known].mean(axis=1), 0.9), np.median(colors[is_skin].max(axis=1))
    )
    exposure = np.clip(brightness / np.mean(SCLERA_COLOR), 0.1, 1)
    is_sclera = 1 - compute_falloff(radii_mm, IRIS_RADIUS_MM - 0.5, IRIS_RADIUS_MM)
    completed = generate_eyeball_image(offsets, iris_color) * (
        1 + (exposure - 1) * is_sclera[..., None]
    )

    # The scan's local shading continues a little behind the lids, which hides their outline.
    sigma = SHADING_RANGE_MM / abs(points[0, 1, 0] - points[0, 0, 0])
    log_ratios = np.where(is_known[..., None], np.log((colors + 8) / (completed + 8)), 0)
    support = gaussian_filter(is_known.astype(float), sigma)[..., None]
    completed *= np.exp(gaussian_filter(log_ratios, sigma, axes=(0, 1)) / (support + 0.1))
    weights = compute_falloff(insets_mm * is_scanned, *LID_SHADOW_MM)[..., None]
    image = weights * completed + (1 - weights) * np.nan_to_num(colors)
    return image.round().clip(0, 255).astype(np.uint8)
