"""Continue a face image over the scalp, ears and neck, in one texture atlas."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import scipy

from core.inference.heads.head_model import get_head_model
from core.mesh.graph import find_boundary_edges
from core.mesh.mesh import Array
from core.template.hairline import FADE_RANGE_MM, HAIR_COVERAGE, compute_hair_depths
from core.template.template import get_built_in_template

TILE_SIZE = 1024
FIELD_STRIDE = 4
"""Smooth colors are computed at every FIELD_STRIDE-th texel of `HeadModel.atlas_positions`."""
SAMPLE_IMAGE_SIZE = 128
SAMPLE_INSET_MM = 6.0
FEATHER_WIDTH_MM = 9.0
BORDER_COLOR_DECAY_MM = 25.0
UNIT_GAIN = 232
"""The value of a uint8 gain image that leaves a color unchanged."""
SHIRT_COLOR = (58, 66, 82)
OCCLUSION_EXPONENTS = (0.46, 0.64, 0.7)
"""Per channel: red light scatters furthest in skin, so creases are reddish."""


@dataclass(frozen=True, eq=False)
class _AtlasLayers:
    sample_texels: tuple[Array, Array]
    """Rows and columns of K points inside the face's border, at SAMPLE_IMAGE_SIZE."""
    sample_coverage: Array
    """(K,) the hair coverage at those points."""
    border_weights: Array
    """(h, 2h, K) the influence of each point. The remainder to 1 is that of the mean color."""
    skin_gain: Array
    hair_gain: Array
    face_gain: Array
    shirt: Array
    """These four are uint8 images that are combined as in `create_head_atlas`."""


def estimate_skin_color(face_image: Array) -> Array:
    """Return the (3,) median color of the cheeks and the forehead in `face_image`."""
    template = get_built_in_template()
    x, y, _ = np.abs(template.vertices - [0, 25, 0]).T
    is_bare = (x > 20) & (x < 58) & (y > 27) & (y < 45)
    columns, rows = (template.uv[is_bare] * len(face_image)).astype(int).T
    return np.median(face_image[rows, columns], axis=0)


def create_head_atlas(face_image: Array) -> Array:
    """Return an (S, 2S, 3) uint8 atlas for (S, S, 3) `face_image`, for `HeadModel.skin_uv`.

    The scalp takes the color of the hairline and the temples, so it is bald if they are bare.
    """
    size = len(face_image)
    layers = _get_layers(size)
    small_image = cv2.resize(face_image, (SAMPLE_IMAGE_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    skin_color = estimate_skin_color(face_image)
    offsets = small_image[layers.sample_texels] - skin_color
    is_hair = layers.sample_coverage > 0.75 * HAIR_COVERAGE
    hair_offset = np.median(offsets[is_hair] / layers.sample_coverage[is_hair, None], axis=0)
    hair_contrast = np.abs(hair_offset / skin_color.clip(30)).max()
    hair_opacity = compute_smoothstep(hair_contrast, 0.12, 0.3)
    # Hair, a collar or the background at the border must not spread over the skin.
    offsets *= 1 - hair_opacity * (layers.sample_coverage > 0.1)[:, None]
    offsets *= np.exp(-np.square(offsets / skin_color.clip(30)).mean(axis=1, keepdims=True) / 0.3)
    skin_field = skin_color + layers.border_weights @ offsets.astype(np.float32)
    hair_field = skin_field + hair_opacity * (skin_color + hair_offset - skin_field)
    skin, hair = (
        cv2.resize(field.clip(0, 255).round().astype(np.uint8), (2 * size, size))
        for field in (skin_field, hair_field)
    )
    atlas = cv2.add(
        cv2.multiply(skin, layers.skin_gain, scale=1 / UNIT_GAIN),
        cv2.multiply(hair, layers.hair_gain, scale=1 / UNIT_GAIN),
    )
    atlas = cv2.add(atlas, layers.shirt)
    atlas[:, :size] = cv2.add(
        atlas[:, :size], cv2.multiply(face_image, layers.face_gain, scale=1 / UNIT_GAIN)
    )
    return atlas


def compute_smoothstep(values: Array, start: float, end: float) -> Array:
    """Return a cubic step that is 0 where `values` equal `start` and 1 where they equal `end`."""
    fractions = ((values - start) / (end - start)).clip(0, 1)
    return fractions * fractions * (3 - 2 * fractions)


def sample_noise(rng: np.random.Generator, shape: tuple[int, int], cell_size: float) -> Array:
    """Return a float32 image of smooth noise with about unit variance; `cell_size` is in texels."""
    cells = rng.standard_normal([round(length / cell_size) for length in shape], np.float32)
    return cv2.resize(cells, shape[::-1], interpolation=cv2.INTER_CUBIC)


def resize_atlas_map(atlas_map: Array, size: int = TILE_SIZE) -> Array:
    """Return `atlas_map` as a float32 image of (size, 2 * size) texels."""
    return cv2.resize(atlas_map.astype(np.float32), (2 * size, size))


def compute_occlusion_gain(exposure: Array) -> Array:
    """Return (..., 3) color factors for uint8 ambient `exposure`."""
    gains = np.linspace(0.04, 1, 256, dtype=np.float32)[:, None] ** np.float32(OCCLUSION_EXPONENTS)
    return gains.take(exposure.astype(np.uint8), axis=0)


@cache
def get_hair_coverage() -> Array:
    """Return the (TILE_SIZE, 2 * TILE_SIZE) fraction of the skin that close-cropped hair hides."""
    model = get_head_model()
    rng = np.random.default_rng(0)
    depths_mm = compute_hair_depths(model.atlas_positions)
    shape = (TILE_SIZE, 2 * TILE_SIZE)
    grain = sample_noise(rng, shape, 1.6)
    depths_mm = resize_atlas_map(depths_mm) + 0.8 * grain + 0.5 * sample_noise(rng, shape, 9)
    clumps = sample_noise(rng, shape, 5)
    density = (HAIR_COVERAGE + 0.045 * grain + 0.022 * clumps).clip(0, 1)
    coverage = compute_smoothstep(depths_mm, *FADE_RANGE_MM) * density
    return coverage * (1 - resize_atlas_map(model.atlas_ear_mask) / 255)


def _compute_border_weights(positions: Array, sample_positions: Array) -> Array:
    """Return the (N, K) float32 influence of (K, 3) `sample_positions` at (N, 3) `positions`."""
    distances_mm = scipy.spatial.distance.cdist(positions, sample_positions)
    weights = 1 / (distances_mm**2 + 8**2) ** 2
    decay = np.exp(-((distances_mm.min(axis=1, keepdims=True) / BORDER_COLOR_DECAY_MM) ** 2))
    return (weights * (decay / weights.sum(axis=1, keepdims=True))).astype(np.float32)


@cache
def _get_layers(size: int) -> _AtlasLayers:
    model = get_head_model()
    template = get_built_in_template()
    rng = np.random.default_rng(1)
    border = np.setdiff1d(find_boundary_edges(template.triangles), template.lips)
    border_tree = scipy.spatial.KDTree(template.vertices[border])
    insets_mm = border_tree.query(template.vertices)[0]
    sample_indices = np.flatnonzero(np.abs(insets_mm - SAMPLE_INSET_MM) < 1)
    columns, rows = (template.uv[sample_indices] * SAMPLE_IMAGE_SIZE).astype(int).T
    coverage = get_hair_coverage()
    small_coverage = cv2.resize(
        coverage[:, :TILE_SIZE], (SAMPLE_IMAGE_SIZE,) * 2, interpolation=cv2.INTER_AREA
    )

    field_size = len(model.atlas_positions) // FIELD_STRIDE
    border_weights = np.stack(
        [
            _compute_border_weights(row_positions, template.vertices[sample_indices])
            for row_positions in resize_atlas_map(model.atlas_positions, field_size)
        ]
    )

    face_positions = model.atlas_positions[:, : len(model.atlas_positions)]
    face_insets_mm = cv2.resize(
        border_tree.query(face_positions)[0].astype(np.float32), (size, size)
    )
    face_gain = compute_smoothstep(face_insets_mm, 1.5, FEATHER_WIDTH_MM)
    completion_gain = np.hstack([1 - face_gain, np.ones_like(face_gain)])

    x, y, z = cv2.split(resize_atlas_map(model.atlas_positions, size))
    collar_depths_mm = -132 - 0.36 * (z + 75) + 0.0012 * x**2 - y
    is_shirt = compute_smoothstep(collar_depths_mm, 0, 0.8)
    shirt_shade = 1 - 0.25 * np.exp(-(((collar_depths_mm - 9) / 0.9) ** 2))
    completion_gain *= (1 - is_shirt) * (1 - 0.3 * compute_smoothstep(collar_depths_mm, -3, 1))
    coverage = resize_atlas_map(coverage, size)
    shape = (size, 2 * size)
    pores = 1 + 0.016 * sample_noise(rng, shape, 2) + 0.008 * sample_noise(rng, shape, 14)
    ear_tint = 1 - resize_atlas_map(model.atlas_ear_mask, size)[..., None] / 255 * np.float32(
        [0.01, 0.06, 0.05]
    )
    skin_gain = (completion_gain * (1 - coverage) * pores)[..., None] * ear_tint
    skin_gain *= compute_occlusion_gain(resize_atlas_map(model.atlas_exposure, size))
    hair_gain = completion_gain * coverage * pores
    return _AtlasLayers(
        (rows, columns),
        small_coverage[rows, columns],
        border_weights,
        cv2.convertScaleAbs(skin_gain, alpha=UNIT_GAIN),
        cv2.convertScaleAbs(cv2.merge([hair_gain] * 3), alpha=UNIT_GAIN),
        cv2.convertScaleAbs(cv2.merge([face_gain] * 3), alpha=UNIT_GAIN),
        cv2.convertScaleAbs((is_shirt * shirt_shade)[..., None] * np.float32(SHIRT_COLOR)),
    )
