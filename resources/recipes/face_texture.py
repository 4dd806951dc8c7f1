"""Procedural face textures whose brows, lids and lips follow given landmarks."""

from enum import IntEnum

import cv2
import numpy as np
from scipy.interpolate import make_interp_spline

from core.inference.heads.skin import LOWER_LIP_CONTOUR, UPPER_LIP_CONTOUR
from core.mesh.mesh import Array, Points, Texture, Triangles

TILE_SIZE = 448
TEXEL_MM = 0.5
SKIN_TONES = np.array([[240, 205, 188], [218, 168, 138], [172, 120, 88], [92, 60, 46]])
IRIS_COLORS = np.array([[48, 30, 22], [84, 54, 32], [88, 98, 70], [92, 116, 138]])
LID_CONTOURS = (([36, 37, 38, 39], [39, 40, 41, 36]), ([45, 44, 43, 42], [42, 47, 46, 45]))
"""The upper lid from the outer corner and the lower lid from the inner corner, for each eye."""


class Material(IntEnum):
    """The value is the index of the material's tile in the texture."""

    SKIN = 0
    EYEBALL = 1
    TEETH = 2
    MUCOSA = 3


def create_face_texture(
    vertices: Points,
    triangles: Triangles,
    materials: Array,
    landmarks: Points,
    rng: np.random.Generator,
) -> Texture:
    """Return a random texture, projected along z, for a neutral face with open eyes.

    `vertices` and (68, 3) `landmarks` are in mm. `materials` has one Material per triangle.
    """
    center = landmarks[30, :2]
    points = landmarks[:, :2] - center
    tiles = [
        _create_skin_tile(points, rng),
        _create_eyeball_tile(points, rng),
        _create_tile(np.array([225, 212, 190]) * rng.uniform(0.7, 1.05)),
        _create_tile(np.array([140, 62, 62]) * rng.uniform(0.4, 1.1)),
    ]
    uv = (0.5 + (vertices[triangles, :2] - center) / (TILE_SIZE * TEXEL_MM)).clip(0.01, 0.99)
    uv[..., 0] = (uv[..., 0] + materials[:, None]) / len(tiles)
    return Texture(np.hstack(tiles).clip(0, 255).astype(np.uint8), uv)


def _create_skin_tile(points: Array, rng: np.random.Generator) -> Array:
    tone = rng.uniform(0, len(SKIN_TONES) - 1)
    skin = make_interp_spline(range(len(SKIN_TONES)), SKIN_TONES, k=1)(tone)
    skin *= rng.normal(1, 0.025, 3)
    hair = np.array([60, 44, 34]) * rng.uniform(0.3, 2.2 - 0.5 * tone)
    tile = _create_tile(skin)
    if rng.random() < 0.3:
        stubble = np.vstack([points[2:15], points[33] - [0, 3]])
        _blend_shape(tile, stubble, hair, opacity=rng.uniform(0.1, 0.5), blur_mm=4)
    if rng.random() < 0.7:
        hairline = np.array([[-85, 0], [-68, 40], [0, 60], [68, 40], [85, 0]])
        hairline = _interpolate_contour(hairline + np.array([0, points[27, 1]]))
        scalp = np.vstack([hairline, [[150, 0], [150, 150], [-150, 150], [-150, 0]]])
        _blend_shape(tile, scalp + np.array([0, rng.uniform(-10, 10)]), hair, blur_mm=2)

    # A brow's height varies between people independently of the surface under it.
    brow_offsets = rng.normal(0, [0.7, 1.2]) + rng.normal(0, 0.5, (5, 2))
    brow_width_mm = rng.uniform(4, 9)
    brow_opacity = rng.uniform(0.45, 0.95)
    for brow in (points[17:22] + brow_offsets, points[26:21:-1] + brow_offsets * [-1, 1]):
        half_widths = np.outer([0.3, 0.75, 1, 1, 0.8], [0, brow_width_mm / 2])
        edges = [_interpolate_contour(brow + sign * half_widths) for sign in (1, -1)]
        outline = np.vstack([edges[0], edges[1][::-1]])
        _blend_shape(tile, outline, hair, opacity=brow_opacity, blur_mm=1.1)

    lash_width_mm = rng.uniform(1, 2.2)
    shadow_opacity = rng.uniform(0, 0.5)
    for upper_indices, lower_indices in LID_CONTOURS:
        upper = _interpolate_contour(points[upper_indices])
        lower = _interpolate_contour(points[lower_indices])
        _blend_shape(tile, upper, 0.65 * skin, shadow_opacity, blur_mm=3, width_mm=12)
        _blend_shape(tile, lower, skin * [0.7, 0.55, 0.55], 0.6, blur_mm=0.6, width_mm=1.2)
        _blend_shape(tile, upper, 0.4 * hair, 0.9, blur_mm=0.5, width_mm=lash_width_mm)

    lips = skin * (1 - rng.uniform(0.5, 1.4) * np.array([0.1, 0.3, 0.22]))
    outline = np.vstack(
        [_interpolate_contour(points[edge]) for edge in (UPPER_LIP_CONTOUR, LOWER_LIP_CONTOUR)]
    )
    _blend_shape(tile, outline, lips, blur_mm=rng.uniform(0.4, 1))
    _blend_shape(tile, _interpolate_contour(points[60:65]), 0.45 * lips, 0.7, width_mm=1)
    for cell_count in (12, 50, 200):
        shape = (cell_count, cell_count)
        noise = rng.normal(1, 0.02, (*shape, 1)) + rng.normal(0, 0.015, (*shape, 3))
        tile *= cv2.resize(noise.astype(np.float32), tile.shape[:2], interpolation=cv2.INTER_CUBIC)
    return tile


def _create_eyeball_tile(points: Array, rng: np.random.Generator) -> Array:
    tile = _create_tile(np.array([225, 212, 205]) * rng.uniform(0.6, 1))
    iris = rng.choice(IRIS_COLORS)
    gaze_offset_mm = rng.normal([0, 0.8], [1, 0.5])
    angles = np.linspace(0, 2 * np.pi, 32)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for lid_indices in ([37, 38, 40, 41], [43, 44, 46, 47]):
        center = points[lid_indices].mean(axis=0) + gaze_offset_mm
        for radius_mm, color in ((6, 0.6 * iris), (5.2, iris), (2, np.full(3, 12))):
            _blend_shape(tile, center + radius_mm * circle, color)
    return tile


def _create_tile(color: Array) -> Array:
    return np.full((TILE_SIZE, TILE_SIZE, 3), color, np.float32)


def _interpolate_contour(points: Array) -> Array:
    """Return 40 points on a quadratic spline through (N, 2) `points`."""
    return make_interp_spline(np.linspace(0, 1, len(points)), points, k=2)(np.linspace(0, 1, 40))


def _blend_shape(
    tile: Array,
    contour: Array,
    color: Array,
    opacity: float = 1.0,
    blur_mm: float = 0.4,
    width_mm: float | None = None,
) -> None:
    """Fill (N, 2) `contour` in mm on `tile`, in place, or stroke it if `width_mm` is given."""
    fraction_bits = 4
    texels = contour * [1, -1] / TEXEL_MM + (TILE_SIZE - 1) / 2
    polygons = [(texels * 2**fraction_bits).round().astype(np.int32)]
    mask = np.zeros(tile.shape[:2], np.float32)
    if width_mm is None:
        cv2.fillPoly(mask, polygons, (opacity,), shift=fraction_bits)
    else:
        thickness = round(width_mm / TEXEL_MM)
        cv2.polylines(mask, polygons, False, (opacity,), thickness, shift=fraction_bits)
    alpha = cv2.GaussianBlur(mask, (0, 0), blur_mm / TEXEL_MM)
    is_covered = alpha > 0
    tile[is_covered] += alpha[is_covered, None] * (color - tile[is_covered])
