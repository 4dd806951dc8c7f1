"""Take a face's texture from a photograph, and complete the parts that it does not show.

Masks and lighting are computed at MASK_SIZE, where a texel is about 1 mm wide. The layout is
symmetric, so flipping an image mirrors the face.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree

from core.mesh.mesh import Array, Points
from core.registration.photograph.detection import DetectedFace
from core.registration.photograph.face_fit import FaceFit
from core.registration.photograph.hair_color import estimate_hair_color
from core.registration.photograph.projection import (
    compute_outline_weights,
    compute_ramp,
    compute_visibility,
    project_vertices,
)
from core.template.face_texture import FACE_IMAGE_SIZE, fill_gaps, rasterize_values
from core.template.hairline import paint_hairline
from core.template.template import INNER_LANDMARKS, get_built_in_template

MASK_SIZE = 256
MAX_PIXELS_PER_MM = 5.0
"""A larger face is reduced first, so that sampling it does not alias."""
HAIR_DISTANCE = 1.0
"""The color distance from the skin beyond which a texel near the hairline is not skin."""
BORDER_SENSITIVITY = 0.6
"""Scales that distance along the jaw, so that stubble is kept and the background is not."""
COLOR_TOLERANCES = np.array([0.55, 0.13, 0.2])
"""A color distance of 1 in log brightness, log red over green, and log blue over green."""
LIGHTING_WIDTH_TEXELS = 14
FLATTENING = 0.5
"""The fraction of the symmetric, large-scale shading that is removed."""
MAX_GAIN = 2.5
BAND_TEXELS = 9
MIN_GRAIN = 0.008
MAX_GRAIN = 0.05
GRAIN_BY_CHANNEL = np.array([0.7, 1, 1.1], np.float32)
BLACK_LEVEL = np.float32(8)
"""Added to colors before they are divided."""
FILL_WIDTH_TEXELS = 16
"""Over about this distance from the known texels, the fill fades to the skin's median color."""


@dataclass(frozen=True, eq=False)
class _Zones:
    """(MASK_SIZE, MASK_SIZE) weights from 0 to 1."""

    skin: Array
    """Cheeks and the bridge of the nose, which hair rarely covers."""
    hairline: Array
    """Forehead and temples, where another color is hair or a hat."""
    inner: Array
    """Eyes, nose and lips, whose creases are filled from the texels around them."""


def create_face_image(image: Array, vertices: Points, face: DetectedFace, fit: FaceFit) -> Array:
    """Return the (S, S, 3) uint8 face image of the fitted `vertices` from the RGB `image`."""
    hair_color = estimate_hair_color(image, vertices, fit.camera)
    pixels = project_vertices(vertices, face, fit)
    weights = compute_visibility(vertices, fit.camera)
    weights *= compute_outline_weights(pixels, face, fit.camera)
    weights *= ((pixels > 1) & (pixels < np.array(image.shape[1::-1]) - 1)).all(axis=1)
    if (scale := MAX_PIXELS_PER_MM / fit.camera.pixels_per_mm) < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        pixels = scale * pixels
    maps, is_covered = rasterize_values(
        get_built_in_template(), np.column_stack([pixels - 0.5, weights]), FACE_IMAGE_SIZE
    )
    colors = cv2.remap(
        image, maps[..., 0], maps[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    face_image = _complete_image(colors, _reduce_image(maps[..., 2] * is_covered).clip(0, 1))
    return face_image if hair_color is None else paint_hairline(face_image, hair_color)


def _complete_image(colors: Array, confidence: Array) -> Array:
    """Return `colors` evenly lit, with mirrored or filled texels where `confidence` is low."""
    small_colors = _reduce_image(colors).astype(np.float32)
    is_skin = _get_zones().skin * confidence > 0.5
    # A face that lies mostly outside the picture may show no cheek.
    is_skin = is_skin if is_skin.any() else confidence >= confidence.max() / 2
    skin_color = np.median(small_colors[is_skin], axis=0)
    distances = _compute_color_distances(small_colors, skin_color)
    confidence = _exclude_occluders(confidence, distances)

    gains = _compute_lighting_gains(small_colors, confidence / (1 + distances**4), skin_color)
    colors, known = _mirror_hidden_texels(_multiply_image(colors, gains), confidence, skin_color)
    return _fill_hidden_texels(colors, known, skin_color, _measure_grain(colors, is_skin))


def _exclude_occluders(confidence: Array, distances: Array) -> Array:
    """Return `confidence` without hair, hats and background, by color `distances` from the skin."""
    zones = _get_zones()
    distances = _blur_image(distances, 1) * (confidence > 0)
    borders = compute_ramp(_blur_image(confidence, 5), 0.95, 0.8) * (1 - zones.inner)
    sensitivities = np.maximum(zones.hairline, BORDER_SENSITIVITY * borders)
    is_occluded = distances * sensitivities > HAIR_DISTANCE
    # Where a fringe touches a brow, only the other side of the face tells the two apart.
    is_asymmetric = distances > 0.5 * HAIR_DISTANCE + maximum_filter(distances[:, ::-1], 5)
    is_asymmetric &= confidence[:, ::-1] > 0.5
    is_occluded |= is_asymmetric & (_blur_image(is_occluded, 4) > 0.05)
    confidence = confidence * compute_ramp(_blur_image(is_occluded, 3), 0.3, 0.02)
    return np.minimum(confidence, compute_ramp(_blur_image(confidence, 1.5), 0.3, 1))


def _mirror_hidden_texels(
    colors: Array, confidence: Array, skin_color: Array
) -> tuple[Array, Array]:
    """Return `colors` completed from the other side of the face, and their new confidence."""
    known = confidence + (1 - confidence) * confidence[:, ::-1]
    own_fractions = (confidence + 1e-6) / (known + 1e-6)
    # Each side takes on the other's shading as it approaches a mirrored part, which hides the seam.
    local_colors = skin_color + _average_locally(_reduce_image(colors) - skin_color, confidence, 3)
    nearness = compute_ramp(_blur_image(known - confidence, BAND_TEXELS), 0, 0.25)
    exponents = nearness * (1 - nearness[:, ::-1]) * _blur_image(confidence[:, ::-1], 2)
    ratios = (local_colors[:, ::-1] + BLACK_LEVEL) / (local_colors + BLACK_LEVEL)
    matched = _multiply_image(colors, ratios.clip(1 / MAX_GAIN, MAX_GAIN) ** exponents[..., None])
    return _blend_images(cv2.flip(matched, 1), matched, own_fractions), known


def _fill_hidden_texels(colors: Array, known: Array, skin_color: Array, grain: float) -> Array:
    """Return `colors` faded to plain skin with noise of deviation `grain` where `known` is 0."""
    inner = _get_zones().inner
    small_colors = _reduce_image(colors)
    skin_weights = known / (1 + _compute_color_distances(small_colors, skin_color) ** 4)
    offsets = _average_locally(small_colors - skin_color, skin_weights, FILL_WIDTH_TEXELS)
    fill = skin_color + _blur_image(known, FILL_WIDTH_TEXELS)[..., None] ** 0.3 * offsets
    fill += inner[..., None] * (fill_gaps(small_colors, known**2) - fill)

    # Shading converges to the fill over a wider band than detail does, which hides the border.
    interior = np.maximum(compute_ramp(_blur_image(known, BAND_TEXELS), 0.45, 0.95), inner)
    local_colors = skin_color + _average_locally(small_colors - skin_color, skin_weights, 3)
    gains = ((fill + BLACK_LEVEL) / (local_colors + BLACK_LEVEL)).clip(1 / MAX_GAIN, MAX_GAIN)
    colors = _multiply_image(colors, gains ** (1 - interior)[..., None])
    grains = _enlarge_image(MIN_GRAIN + grain * _blur_image(known, FILL_WIDTH_TEXELS) ** 0.4)
    factors = 1 + (grains * _get_noise())[..., None] * GRAIN_BY_CHANNEL
    return _blend_images(cv2.convertScaleAbs(_enlarge_image(fill) * factors), colors, known)


def _measure_grain(colors: Array, is_skin: Array) -> float:
    """Return the relative deviation of the fine detail in `colors`, where `is_skin` is true."""
    green = cv2.resize(colors[..., 1], is_skin.shape, interpolation=cv2.INTER_NEAREST)
    ratios = (green + BLACK_LEVEL) / (_blur_image(green, 1.5) + BLACK_LEVEL)
    return min(float(np.median(np.abs(ratios[is_skin] - 1))), MAX_GRAIN)


def _average_locally(values: Array, weights: Array, width_texels: float) -> Array:
    """Return the weighted Gaussian mean of (H, W, 3) `values`, which is 0 far from any weight."""
    totals = _blur_image(weights, width_texels)[..., None] + 1e-4
    return _blur_image(values * weights[..., None], width_texels) / totals


@cache
def _get_noise() -> Array:
    """Return (S, S) noise with features of 0.5 to 3 mm, and a deviation of 1."""
    rng = np.random.default_rng(0)
    noise = np.sum(
        [_enlarge_image(rng.normal(0, size**0.3, (size, size))) for size in (90, 220, 500)], axis=0
    )
    return noise / noise.std()


def _compute_color_distances(colors: Array, skin_color: Array) -> Array:
    red, green, blue = np.moveaxis(
        np.log((colors + BLACK_LEVEL) / (skin_color + BLACK_LEVEL)), -1, 0
    )
    differences = np.dstack([(red + green) / 2, red - green, blue - green])
    return np.linalg.norm(differences / COLOR_TOLERANCES, axis=2)


def _compute_lighting_gains(colors: Array, weights: Array, skin_color: Array) -> Array:
    """Return the factors that equalize the lighting of both sides, and partly flatten it."""
    ratios = np.log((colors + BLACK_LEVEL) / (skin_color + BLACK_LEVEL)) * weights[..., None]
    totals = _blur_image(weights, LIGHTING_WIDTH_TEXELS)[..., None] + 0.01
    shading = _blur_image(ratios, LIGHTING_WIDTH_TEXELS) / totals
    symmetric = (shading * totals + (shading * totals)[:, ::-1]) / (totals + totals[:, ::-1])
    return np.exp((1 - FLATTENING) * symmetric - shading).clip(1 / MAX_GAIN, MAX_GAIN)


@cache
def _get_zones() -> _Zones:
    template = get_built_in_template()
    landmarks = template.vertices[template.landmarks]
    x, y, _ = template.vertices.T
    x = np.abs(x)
    brow_y = landmarks[19, 1]
    eye_x, eye_y, _ = landmarks[45]
    nose_y = landmarks[33, 1]
    skin = (x < eye_x) & (y < eye_y - 14) & (y > nose_y + 6)
    above_brows = compute_ramp(y, brow_y + 3, brow_y + 10)
    temples = compute_ramp(x, eye_x + 10, eye_x + 17) * compute_ramp(y, nose_y - 5, nose_y + 10)
    feature_distances = KDTree(landmarks[INNER_LANDMARKS]).query(template.vertices)[0]
    inner = compute_ramp(feature_distances, 18, 7)
    values = np.column_stack([skin, np.maximum(above_brows, temples), inner])
    masks = rasterize_values(template, values, MASK_SIZE)[0].clip(0, 1)
    return _Zones(*np.moveaxis(masks, -1, 0))


def _multiply_image(image: Array, gains: Array) -> Array:
    return cv2.multiply(image, _enlarge_image(gains), dtype=cv2.CV_8U)


def _blend_images(first: Array, second: Array, fractions: Array) -> Array:
    """Return uint8 `first` mixed with `second` by its (MASK_SIZE, MASK_SIZE) `fractions`."""
    weights = _enlarge_image(fractions)
    return cv2.blendLinear(first, second, 1 - weights, weights)


def _blur_image(image: Array, width_texels: float) -> Array:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), width_texels)


def _reduce_image(image: Array) -> Array:
    return cv2.resize(image, (MASK_SIZE, MASK_SIZE), interpolation=cv2.INTER_AREA)


def _enlarge_image(image: Array) -> Array:
    return cv2.resize(image.astype(np.float32), (FACE_IMAGE_SIZE, FACE_IMAGE_SIZE))
