"""Procedural face images: skin, lips, brows, irises and a hairline, in the template's UV layout."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import scipy
from numpy.typing import ArrayLike

from core.inference.heads.eye_texture import IRIS_RADIUS_MM, PUPIL_POSITION_MM, SCLERA_COLOR
from core.inference.heads.eyes import get_eye_rims
from core.inference.heads.head_model import check_head_support, get_head_model
from core.inference.heads.head_texture import (
    TILE_SIZE,
    compute_occlusion_gain,
    compute_smoothstep,
    get_hair_coverage,
    resize_atlas_map,
    sample_noise,
)
from core.mesh.mesh import Array
from core.template.template import Template, get_built_in_template

SKIN_COLORS = ((236, 197, 176), (224, 176, 152), (198, 146, 118), (156, 106, 82), (100, 66, 53))
"""From the lightest tone, 0, to the darkest, 1."""
LIP_COLORS = ((204, 132, 128), (192, 122, 114), (168, 106, 94), (130, 80, 70), (92, 56, 52))
HAIR_COLORS = ((22, 19, 19), (44, 32, 27), (84, 58, 40), (140, 106, 70))
IRIS_COLORS = ((58, 38, 28), (92, 58, 34), (116, 96, 56), (88, 100, 80), (88, 108, 128))
LAYER_GAINS = ((1, -0.01, -0.16), (1, -0.11, -0.19), (1, -0.1, -0.19))
"""Rows are color channels; columns are the base color, redness and pigment."""
UPPER_LIP_CONTOUR = np.r_[48:55]
LOWER_LIP_CONTOUR = np.r_[54:60, 48]
GOLDEN_FRACTION = 0.618034
BROW_HAIR_COUNT = 520
BROW_TEXEL_MM = 0.08
BROW_CANVAS_MM = (68, 30)
BROW_CANVAS_BOTTOM_MM = 25
BROW_CURVE_MM = ((10.5, 36), (22, 39), (36, 41), (47, 39.8), (56, 34.5))
# Gaussian spots: |x| and y of the center, the radii, all in mm, and the weight.
REDNESS_SPOTS = (
    (40, -10, 20, 16, 0.8),
    (0, -10, 13, 13, 0.9),
    (15, -18, 7, 6, 0.5),
    (0, -76, 16, 10, 0.4),
    (31, 22, 16, 9, 0.5),
    (0, 42, 14, 12, 0.25),
)
PIGMENT_SPOTS = (
    (31, 27, 16, 6, 0.8),
    (17, 19, 7, 9, 0.8),
    (28, 12, 13, 4.5, 0.6),
    (27, -48, 7, 7, 0.5),
    (0, -31, 20, 5, 0.25),
    (0, -63, 15, 4, 0.35),
    (0, 58, 34, 18, -0.3),
    (42, 3, 14, 8, -0.3),
    (0, 6, 5, 18, -0.25),
)


@dataclass(frozen=True, eq=False)
class _FaceMaps:
    """(TILE_SIZE, TILE_SIZE) float32 images that do not depend on the person."""

    x: Array
    y: Array
    """mm on the template."""
    redness: Array
    pigment: Array
    lips: Array
    lash_line: Array
    eye_opening: Array
    iris: Array
    shade: Array
    """Three channels."""


def generate_face_image(template: Template, seed: int) -> Array:
    """Return a (TILE_SIZE, TILE_SIZE, 3) uint8 face image. Consecutive seeds differ widely in tone.

    Raises StudioError unless `supports_heads(template)`.
    """
    check_head_support(template)
    rng = np.random.default_rng(seed)
    maps = _get_face_maps()
    tone = (0.3 + GOLDEN_FRACTION * seed) % 1
    fairness = max(1 - tone / 0.55, 0)
    undertone = rng.normal(1, [0.004, 0.005, 0.012])
    skin_color = _interpolate_color(SKIN_COLORS, tone) * undertone
    hair_color = _interpolate_color(HAIR_COLORS, rng.uniform(0.2, 1) * (0.2 + 0.8 * fairness))
    iris_color = _interpolate_color(IRIS_COLORS, rng.uniform(0.4, 1.3) * (0.15 + fairness))

    def create_noise(cell_size: float) -> Array:
        return sample_noise(rng, maps.x.shape, cell_size)

    pores = create_noise(2.2)
    redness = rng.uniform(0.6, 1.2) * maps.redness + 0.1 * create_noise(40) + 0.1 * create_noise(9)
    freckles = (create_noise(6) - 1.5).clip(0) * (0.3 + maps.redness) * rng.uniform(0, 1) ** 3
    pigment = rng.uniform(0.7, 1.2) * maps.pigment + 1.5 * fairness * freckles
    pigment += 1.6 * tone * maps.pigment.clip(max=0)  # sheen shows more on dark skin
    pigment += 0.05 * create_noise(60) + 0.06 * create_noise(10) + 0.11 * pores
    layers = cv2.merge([np.ones_like(pigment), redness, pigment])
    image = cv2.transform(layers, skin_color[:, None] * np.array(LAYER_GAINS))

    lip_grooves = cv2.resize(rng.standard_normal((40, 400), np.float32), maps.x.shape)
    lip_shade = 1 + 0.03 * lip_grooves - 0.1 * compute_smoothstep(maps.y, -47, -45)
    lip_color = _interpolate_color(LIP_COLORS, tone) * undertone
    _blend_color(image, lip_color, rng.uniform(0.75, 1) * maps.lips, lip_shade)
    _blend_color(image, 0.85 * hair_color, _draw_brows(maps, rng))
    _blend_color(image, 0.5 * hair_color, maps.lash_line)
    image *= maps.shade
    _blend_color(image, hair_color, get_hair_coverage()[:, :TILE_SIZE])
    _blend_color(image, SCLERA_COLOR, maps.eye_opening)
    _blend_color(image, iris_color, maps.iris)
    return cv2.convertScaleAbs(image)


def _interpolate_color(colors: ArrayLike, fraction: float) -> Array:
    """Return the (3,) color at `fraction`, from 0 to 1, along the sequence `colors`."""
    channels = np.transpose(colors)
    return np.array([np.interp(fraction, np.linspace(0, 1, len(c)), c) for c in channels])


def _blend_color(
    image: Array, color: ArrayLike, opacity: Array, shade: Array | None = None
) -> None:
    """Blend `color`, times the image `shade`, into `image` in place."""
    mask = opacity > 0.002
    colors = np.asarray(color) if shade is None else shade[mask, None] * color
    image[mask] += opacity[mask, None] * (colors - image[mask])


def _draw_brows(maps: _FaceMaps, rng: np.random.Generator) -> Array:
    """Return the opacity of both brows, from single hairs on a frontal canvas."""
    control_points = BROW_CURVE_MM + rng.normal(0, [0.8, 0.5], (5, 2)) + [0, rng.normal(0, 0.7)]
    curve = scipy.interpolate.make_interp_spline(np.linspace(0, 1, 5), control_points)
    half_width_mm = rng.uniform(2.5, 4.2)
    fractions = rng.beta(1.45, 2.1, BROW_HAIR_COUNT)
    offsets = rng.triangular(-1.25, 0, 1.25, BROW_HAIR_COUNT)
    widths_mm = half_width_mm * np.interp(fractions, [0, 0.2, 0.65, 1], [0.9, 1.1, 0.9, 0.5])
    roots = curve(0.96 * fractions) @ [1, 1j] + 1j * offsets * widths_mm
    # Hairs stand upright at the nose, then lie along the brow and converge on its middle.
    angles = np.angle(curve(fractions, 1) @ [1, 1j]) + rng.normal(0, 0.13, BROW_HAIR_COUNT)
    angles += np.interp(fractions, [0, 0.2, 0.6], [1.1, 0.35, 0.1]) - 0.3 * offsets
    steps = np.exp(1j * angles) * rng.uniform(1.3, 2.6, BROW_HAIR_COUNT)
    hairs = roots[:, None] + steps[:, None] * np.array([-0.5, 0.5, 1.45 - 0.3j])
    texels = np.stack([hairs.real, hairs.imag - BROW_CANVAS_BOTTOM_MM], axis=2) / BROW_TEXEL_MM
    canvas = np.zeros([round(length / BROW_TEXEL_MM) for length in BROW_CANVAS_MM[::-1]], np.uint8)
    cv2.polylines(canvas, list(texels.round().astype(np.int32)), False, (255,))
    density = canvas.astype(np.float32) / 255
    density = 1.8 * cv2.GaussianBlur(density, (0, 0), 1) + 1.5 * cv2.GaussianBlur(
        density, (0, 0), 9
    )
    opacity = 1 - np.exp(-rng.uniform(0.55, 0.95) * density)
    columns = np.abs(maps.x) / BROW_TEXEL_MM
    rows = (maps.y - BROW_CANVAS_BOTTOM_MM) / BROW_TEXEL_MM
    return cv2.remap(opacity, columns, rows, cv2.INTER_LINEAR)


def _compute_outline_distances(outlines: Array) -> Array:
    """Return each texel's distance in mm from (K, N, 2) UV `outlines`, negative inside them."""
    template = get_built_in_template()
    eye_corners = template.landmarks[[42, 45]]
    texel_mm = (
        np.ptp(template.vertices[eye_corners, 0]) / np.ptp(template.uv[eye_corners, 0]) / TILE_SIZE
    )
    mask = np.zeros((TILE_SIZE, TILE_SIZE), np.uint8)
    cv2.fillPoly(mask, list((outlines * TILE_SIZE - 0.5).round().astype(np.int32)), (1,))
    outside, inside = (cv2.distanceTransform(m, cv2.DIST_L2, 5) for m in (1 - mask, mask))
    return cv2.GaussianBlur(outside - inside, (0, 0), 1) * float(texel_mm)


@cache
def _get_face_maps() -> _FaceMaps:
    model = get_head_model()
    template = get_built_in_template()
    x, y, _ = cv2.split(resize_atlas_map(model.atlas_positions)[:, :TILE_SIZE])

    def sum_spots(spots: tuple[tuple[float, ...], ...]) -> Array:
        small_x, small_y = (cv2.resize(image, (128, 128)) for image in (np.abs(x), y))
        layers = [
            weight * np.exp(-(((small_x - cx) / rx) ** 2) - ((small_y - cy) / ry) ** 2)
            for cx, cy, rx, ry, weight in spots
        ]
        return cv2.resize(np.sum(layers, axis=0), x.shape, interpolation=cv2.INTER_CUBIC)

    lip_edges = [
        scipy.interpolate.make_interp_spline(
            range(7), template.uv[template.landmarks[indices]], k=2
        )(np.linspace(0, 6, 40))
        for indices in (UPPER_LIP_CONTOUR, LOWER_LIP_CONTOUR)
    ]
    lip_distances_mm = _compute_outline_distances(np.vstack(lip_edges)[None])
    lid_distances_mm = _compute_outline_distances(get_eye_rims(template.uv))
    eye_x = np.abs(x) - PUPIL_POSITION_MM[0]
    eye_y = y - PUPIL_POSITION_MM[1]
    is_upper_lid = compute_smoothstep(eye_y, -2.5, 0)
    lash_line = compute_smoothstep(lid_distances_mm, 1.7, 0.4) * (0.3 + 0.55 * is_upper_lid)
    lash_line *= compute_smoothstep(eye_x, -13, -5)
    eye_opening = compute_smoothstep(lid_distances_mm, -0.6, -1)
    exposure = resize_atlas_map(model.atlas_exposure)[:, :TILE_SIZE]
    return _FaceMaps(
        x,
        y,
        sum_spots(REDNESS_SPOTS),
        sum_spots(PIGMENT_SPOTS),
        compute_smoothstep(lip_distances_mm, 0.7, -1),
        lash_line,
        eye_opening,
        eye_opening * (np.hypot(eye_x, eye_y) < IRIS_RADIUS_MM),
        compute_occlusion_gain(exposure),
    )
