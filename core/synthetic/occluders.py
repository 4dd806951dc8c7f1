"""Headwear and other objects that hide skin from the simulated scanner.

`radius` is (H, W) mm along each ray from the scanner's axis, NaN for a miss. `canonical` is
(H, W, 3): the position of each ray's hit on the mean head. Each function returns a new `radius`.
"""

from enum import IntEnum

import numpy as np
from scipy.ndimage import gaussian_filter, grey_dilation
from scipy.spatial.transform import Rotation

from core.mesh.mesh import Array, Points

FEATURE_CENTERS = np.array([[31, 20, 12], [-31, 20, 12], [0, -46, 27], [0, -46, 27], [0, -10, 35]])
"""Eyes, mouth and nose of the mean head. The mouth is listed twice, to be covered as often."""


class SurfaceClass(IntEnum):
    SKIN = 0
    COVER = 1
    """Scalp hair, headwear, a mask, a hand or any other object."""
    BEARD = 2
    GLASSES = 3


def add_headwear(radius: Array, canonical: Array, folds: Array, rng: np.random.Generator) -> Array:
    """Add a cap, hat, headband or hood. `folds` is (H, W) smooth noise of unit variance."""
    x, y, z = np.moveaxis(canonical, -1, 0)
    past_edge_mm = (
        y - rng.uniform(40, 80) - rng.uniform(0, 0.7) * (z - 20) + rng.normal(0, 0.06) * x
    )
    style = rng.choice(["cap", "band", "hood"], p=[0.65, 0.1, 0.25])
    if style == "band":
        past_edge_mm = np.minimum(past_edge_mm, rng.uniform(15, 50) - past_edge_mm)
    elif style == "hood":
        behind_mm = -z - rng.uniform(15, 50) + 0.5 * (-70 - y).clip(0)
        past_edge_mm = np.maximum(past_edge_mm, behind_mm)
    inside_mm = past_edge_mm.clip(0, 60)
    thickness_mm = 0.6 + 12 * rng.random() ** 3 + 0.9 * rng.random() ** 2 * inside_mm
    thickness_mm += rng.random() ** 3 * folds + 0.6 * rng.random() ** 3 * np.sin(inside_mm / 2)
    return radius + (inside_mm / rng.uniform(0.5, 4)).clip(max=1) * thickness_mm.clip(0.6)


def add_drape(radius: Array, canonical: Array, step_mm: float, rng: np.random.Generator) -> Array:
    """Add a face mask, eye patch or dressing: a sheet that bridges the features under it."""
    center = _sample_center(rng)
    half_axes = rng.uniform(16, 40, 2)
    if center[1] < 0 and rng.random() < 0.5:
        center = np.array([0, -45, 0])
        half_axes = rng.uniform([50, 30], [80, 60])
    exponent = rng.uniform(2, 5)
    distances = (np.abs((canonical[..., :2] - center[:2]) / half_axes) ** exponent).sum(axis=2)
    is_covered = (distances < 1) & (canonical[..., 2] > -55)
    span = rng.uniform(10, 30) / step_mm
    filled = np.where(np.isnan(radius), np.nanmedian(radius), radius)
    drape_radius = gaussian_filter(grey_dilation(filled, int(span) // 2 + 1), span / 2.5)
    return np.where(is_covered, np.fmax(radius + 1, drape_radius + rng.uniform(1, 6)), radius)


def add_object(
    radius: Array, canonical: Array, origins: Points, directions: Points, rng: np.random.Generator
) -> Array:
    """Add a hand or a rounded object. Ray (i, j) is `origins[i, 0] + radius * directions[i, j]`."""
    distances = np.linalg.norm(canonical - _sample_center(rng), axis=2) + 1e3 * np.isnan(radius)
    row, column = np.unravel_index(distances.argmin(), radius.shape)
    outward = directions[row, column]
    center = origins[row, 0] + (np.nan_to_num(radius[row, column]) + rng.uniform(-4, 14)) * outward
    facing = Rotation.align_vectors(outward + np.array([0, 0, rng.uniform(0, 3)]), [0, 0, 1])[0]
    axes = (facing * Rotation.from_rotvec(rng.normal(0, [0.2, 0.2, 2]))).as_matrix()
    if rng.random() < 0.5:
        ellipsoids: list[tuple[Array, Array]] = [
            (np.zeros(3), rng.uniform([14, 14, 5], [60, 40, 22]))
        ]
    else:
        spacing_mm = rng.uniform(15, 22)
        finger = np.array([rng.uniform(35, 55), 9, 9])
        ellipsoids = [(np.array([65, 0, 4]), np.array([48, 42, 14]))] + [
            (np.array([0, index * spacing_mm, 6]) + rng.normal(0, [6, 1, 2]), finger)
            for index in np.arange(4)[: rng.choice([1, 2, 4, 4, 4])] - 1.5
        ]
    for offset, half_axes in ellipsoids:
        starts = ((origins - center) @ axes - offset) / half_axes
        radius = np.fmax(radius, _intersect_unit_sphere(starts, directions @ axes / half_axes))
    return radius


def _sample_center(rng: np.random.Generator) -> Array:
    spread_mm = 25 if rng.random() < 0.3 else 7
    return rng.choice(FEATURE_CENTERS) + rng.normal(0, spread_mm, 3) * [1, 1, 0]


def _intersect_unit_sphere(starts: Array, steps: Array) -> Array:
    """Return the largest t with |starts + t * steps| = 1, or NaN where there is none."""
    squared_step = (steps**2).sum(axis=-1)
    closest_t = -(starts * steps).sum(axis=-1) / squared_step
    with np.errstate(invalid="ignore"):
        return closest_t + np.sqrt(closest_t**2 - ((starts**2).sum(axis=-1) - 1) / squared_step)
