"""A simulated range scanner that casts rays at a head from around a vertical axis."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from core.mesh.mesh import Array, Mesh, Points, Triangles
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import triangulate_grid
from core.synthetic.head_augmentation import (
    get_head_subdivision,
    sample_beard_coverage,
    sample_hair_coverage,
)
from core.synthetic.occluders import SurfaceClass, add_drape, add_headwear, add_object
from core.synthetic.population import get_built_in_population
from core.synthetic.teeth import place_teeth

AXIS_Z_MM = -55.0
FACE_RADIUS_MM = 85.0
RAY_LENGTH_MM = 330.0
OFF_HEAD_POSITION = (0.0, -400.0, 0.0)
MOUTH_DEPTH_MM = 25.0
EYE_CENTER_MM = (31.0, 20.5)
MIN_HAIR_MM = 2.0
"""Thinner hair or stubble is labelled as skin."""


@dataclass(frozen=True)
class ScannerQuality:
    step_mm: float
    blur_mm: float
    noise_mm: float
    warp_mm: float
    """The standard deviation of the low-frequency error."""
    hole_fraction: float
    """The approximate fraction of skin samples that are dropped."""
    depth_step_mm: float = 0.0
    """A depth camera quantizes distances from its lens to multiples of this."""
    edge_noise: float = 0.0
    """A depth camera's extra noise on steep surface, in mm per mm of step between samples."""


HIGH_QUALITY = ScannerQuality(
    step_mm=1.1, blur_mm=0.0, noise_mm=0.04, warp_mm=0.0, hole_fraction=0.002
)
"""Like a 3dMD stereo rig."""
LOW_QUALITY = ScannerQuality(
    step_mm=2.4,
    blur_mm=2.2,
    noise_mm=0.45,
    warp_mm=0.7,
    hole_fraction=0.015,
    depth_step_mm=0.5,
    edge_noise=0.06,
)
"""Like a Kinect."""
SCANNER_ERROR_RANGE = (0.4, 1.5)


def sample_low_quality(rng: np.random.Generator) -> ScannerQuality:
    """Return LOW_QUALITY with blur, noise and warp scaled by factors in SCANNER_ERROR_RANGE."""
    blur, noise, warp = rng.uniform(*SCANNER_ERROR_RANGE, 3)
    depth_step, edge_noise = rng.uniform(-1, 2, 2).clip(0)
    return replace(
        LOW_QUALITY,
        blur_mm=blur * LOW_QUALITY.blur_mm,
        noise_mm=noise * LOW_QUALITY.noise_mm,
        warp_mm=warp * LOW_QUALITY.warp_mm,
        depth_step_mm=depth_step * LOW_QUALITY.depth_step_mm,
        edge_noise=edge_noise * LOW_QUALITY.edge_noise,
    )


@dataclass(frozen=True)
class ScanConditions:
    """The occluders in a scan, and the extent of the head that it covers."""

    hair_mm: float = 0.0
    beard_mm: float = 0.0
    glasses: bool = False
    shoulders: bool = False
    crop_mm: float = np.inf
    """The approximate distance from the nose of an irregular crop boundary."""
    full_head: bool = False
    """Scan the entire head instead of a random angular range."""
    headwear: bool = False
    occluder: bool = False
    """A hand, mask, eye patch or other object in front of the face."""
    eye_holes: bool = False
    """The wet eyes reflect the scanner's light, and give no samples."""
    upward_radians: float = 0.35
    """How steeply the lowest rays look up, under the nose and the chin."""

    @staticmethod
    def sample_random(rng: np.random.Generator) -> "ScanConditions":
        return ScanConditions(
            hair_mm=(rng.random() < 0.8) * (2 + 40 * rng.random() ** 2),
            beard_mm=(rng.random() < 0.22) * (1.5 + 14 * rng.random() ** 2),
            glasses=rng.random() < 0.08,
            shoulders=rng.random() < 0.5,
            crop_mm=rng.uniform(75, 135) if rng.random() < 0.35 else np.inf,
        )


@dataclass(frozen=True, eq=False)
class HeadSurface:
    """An upright head of any topology, in mm, near the population's mean head."""

    vertices: Points
    triangles: Triangles
    canonical_positions: Points
    """(F, 3) the position of each triangle on the mean head."""
    scale: float
    """The head's height divided by the mean head's."""


def subdivide_head(head: Points, *, has_teeth: bool = True) -> HeadSurface:
    """Return the smooth surface of a (C, 3) coarse head of the population.

    Without teeth, a membrane closes the mouth, as when a scanner bridges parted lips.
    """
    population = get_built_in_population()
    subdivision, triangles, canonical = get_head_subdivision()
    scale = float(np.ptp(head[:, 1]) / np.ptp(population.mean[:, 1]))
    if not has_teeth:
        return HeadSurface(subdivision @ head, triangles, canonical, scale)
    teeth = population.teeth
    placed_teeth = place_teeth(head)
    hollow_head = head.copy()
    hollow_head[population.mouth_indices, 2] -= scale * MOUTH_DEPTH_MM
    return HeadSurface(
        np.concatenate([subdivision @ hollow_head, placed_teeth]),
        np.concatenate([triangles, teeth.triangles + subdivision.shape[0]]),
        np.concatenate([canonical, teeth.vertices[teeth.triangles[:, 0]]]),
        scale,
    )


def scan_head(
    head: Points, quality: ScannerQuality, conditions: ScanConditions, rng: np.random.Generator
) -> Mesh:
    """Return a scan of the (C, 3) coarse `head` in its frame, without per-vertex values."""
    return replace(simulate_scan(subdivide_head(head), quality, conditions, rng), values={})


def simulate_scan(
    head: HeadSurface, quality: ScannerQuality, conditions: ScanConditions, rng: np.random.Generator
) -> Mesh:
    """Return a scan in the head's frame, with each vertex's SurfaceClass as `surface_class`."""
    scale = head.scale
    surface, triangle_positions = _build_scene(head, rng, has_shoulders=conditions.shoulders)
    origins, directions = _sample_rays(quality.step_mm, scale, conditions, rng)
    ray_starts = origins + RAY_LENGTH_MM * directions
    distances, triangle_indices = surface.cast_rays(
        ray_starts.reshape(-1, 3), -directions.reshape(-1, 3)
    )
    radius = (RAY_LENGTH_MM - distances).reshape(directions.shape[:2])
    radius[radius < 15] = np.nan
    canonical = triangle_positions[triangle_indices].reshape(directions.shape)

    def sample_noise(width_mm: float) -> Array:
        white_noise = rng.standard_normal(radius.shape, np.float32)
        field = gaussian_filter(white_noise, width_mm / quality.step_mm, truncate=2.5)
        return field / field.std()

    coarse_noise = sample_noise(7)
    fine_noise = sample_noise(2)
    hair = sample_hair_coverage(canonical, coarse_noise, rng) * (conditions.hair_mm > 0)
    beard = sample_beard_coverage(canonical, rng) * (conditions.beard_mm > 0)
    radius += hair * conditions.hair_mm * (1 + rng.uniform(0, 0.2) * coarse_noise)
    radius += beard * conditions.beard_mm * (1 + 0.12 * coarse_noise)
    radius += np.maximum(hair * rng.uniform(0, 1.8), beard * rng.uniform(0.1, 0.7)) * fine_noise
    classes = np.full(radius.shape, SurfaceClass.SKIN, np.uint8)
    classes[beard * conditions.beard_mm > MIN_HAIR_MM] = SurfaceClass.BEARD
    classes[hair * conditions.hair_mm > MIN_HAIR_MM] = SurfaceClass.COVER

    def add_layer(outer_radius: Array, surface_class: SurfaceClass) -> Array:
        classes[np.nan_to_num(outer_radius) > np.nan_to_num(radius) + 0.3] = surface_class
        return outer_radius

    if conditions.headwear:
        radius = add_layer(add_headwear(radius, canonical, coarse_noise, rng), SurfaceClass.COVER)
    if conditions.glasses:
        glasses_radius = _add_glasses(radius, canonical, origins, directions, scale, rng)
        radius = add_layer(glasses_radius, SurfaceClass.GLASSES)
    if conditions.occluder and rng.random() < 0.35:
        radius = add_layer(add_drape(radius, canonical, quality.step_mm, rng), SurfaceClass.COVER)
    elif conditions.occluder:
        object_radius = add_object(radius, canonical, origins, directions, rng)
        radius = add_layer(object_radius, SurfaceClass.COVER)
    radius = _blur_radius(radius, quality.blur_mm / quality.step_mm)
    radius += quality.noise_mm * rng.normal(size=radius.shape) + quality.warp_mm * sample_noise(8)
    radius = _add_depth_camera_artifacts(radius, origins, directions, quality, rng)
    if conditions.eye_holes:
        x, y, z = np.moveaxis(canonical, -1, 0)
        eye_distances = np.hypot((np.abs(x) - EYE_CENTER_MM[0]) / 10, (y - EYE_CENTER_MM[1]) / 4)
        radius[(eye_distances + 0.3 * fine_noise < 1) & (z > -20)] = np.nan

    dropout_scores = sample_noise(4) + rng.uniform(0, 1.3) * hair + 0.3 * beard
    radius[dropout_scores > np.quantile(dropout_scores - 0.5 * hair, 1 - quality.hole_fraction)] = (
        np.nan
    )
    nose_distances_mm = np.linalg.norm(canonical - [0, -5, 25], axis=2)
    radius[nose_distances_mm + rng.uniform(0, 5) * coarse_noise > conditions.crop_mm] = np.nan
    max_jump_mm = rng.uniform(7, 25) + 2 * quality.step_mm
    points = origins + radius[..., None] * directions
    return triangulate_grid(points, radius, max_jump_mm, surface_class=classes)


def _build_scene(
    head: HeadSurface, rng: np.random.Generator, *, has_shoulders: bool
) -> tuple[MeshQuery, Points]:
    """Return the surface to scan, and the (F + 1, 3) mean-head positions of its triangles."""
    vertices = head.vertices
    triangles = head.triangles
    if has_shoulders:
        heights = np.array([-85, -130, -150, -175, -215, -300]) * rng.uniform(0.9, 1.15)
        widths = np.array([45, 52, 100, 175, 205, 205]) * rng.uniform(0.9, 1.1)
        depths = np.array([42, 50, 66, 85, 105, 120]) * rng.uniform(0.9, 1.2)
        angle = np.linspace(0, 2 * np.pi, 48)[:, None]
        rings = np.broadcast_arrays(widths * np.sin(angle), heights, depths * np.cos(angle) - 85)
        torso = triangulate_grid(head.scale * np.stack(rings, axis=2), np.zeros(rings[0].shape), 1)
        triangles = np.concatenate([triangles, torso.triangles + len(vertices)])
        vertices = np.concatenate([vertices, torso.vertices])
    # The extra last row is selected by the triangle index -1 of a ray that misses.
    off_head = np.tile(OFF_HEAD_POSITION, (len(triangles) - len(head.canonical_positions) + 1, 1))
    return MeshQuery(vertices, triangles), np.concatenate([head.canonical_positions, off_head])


def _sample_rays(
    step_mm: float, scale: float, conditions: ScanConditions, rng: np.random.Generator
) -> tuple[Points, Points]:
    """Return (H, 1, 3) ray origins on a nearly vertical axis, and (H, W, 3) outward directions.

    Low rows see the underside of the nose and chin, and high rows the crown.
    """
    is_cropped = np.isfinite(conditions.crop_mm)
    bottom = -230 if conditions.shoulders and not is_cropped else rng.uniform(-150, -105)
    top = 120 if is_cropped else rng.uniform(85, 175)
    if is_cropped:
        left_angle = right_angle = 1.7
    else:
        left_angle, right_angle = rng.uniform(1.1, 4, 2).clip(0, np.pi)
    if conditions.full_head:
        top = 178
        left_angle = np.pi
        right_angle = np.pi + 0.01
    row_positions = np.arange(bottom, top, step_mm / scale)
    height = scale * np.interp(row_positions, [-300, -60, 30], [-270, -30, 30])
    elevations = [-conditions.upward_radians, 0, 1.55]
    elevation = np.interp(row_positions, [-60, 30, 175], elevations)[:, None]
    angle = np.arange(-left_angle, right_angle, step_mm / scale / FACE_RADIUS_MM)
    horizontal = np.cos(elevation)
    directions = np.broadcast_arrays(
        horizontal * np.sin(angle), np.sin(elevation), horizontal * np.cos(angle)
    )
    origins = np.stack(np.broadcast_arrays(0, height, scale * AXIS_Z_MM), axis=1)[:, None]
    tilt = Rotation.from_rotvec(rng.normal(0, 0.08, 3)).as_matrix()
    return origins @ tilt, np.stack(directions, axis=2) @ tilt


def _add_glasses(
    radius: Array,
    canonical: Array,
    origins: Points,
    directions: Points,
    scale: float,
    rng: np.random.Generator,
) -> Array:
    """Return `radius` with a glasses frame. The lenses are transparent, or produce holes."""
    is_nose_bridge = np.linalg.norm(canonical - [0, 20, 23], axis=2) < 8
    if not is_nose_bridge.any():
        return radius
    bridge_center = np.nanmean((origins + radius[..., None] * directions)[is_nose_bridge], axis=0)
    plane_radius = (bridge_center[2] + 5 - origins[..., 2]) / directions[..., 2].clip(0.1)
    plane_points = origins + plane_radius[..., None] * directions
    x, y, _ = np.moveaxis((plane_points - bridge_center) / scale, 2, 0)
    lens_x = (np.abs(x) - 33) / 26
    lens_y = (y + 3) / rng.uniform(13, 21)
    lens_distance = (np.abs(lens_x) ** 3 + np.abs(lens_y) ** 3) ** 0.33
    is_rim = np.abs(lens_distance - 1) < rng.uniform(0.06, 0.15)
    is_frame = is_rim | ((np.abs(x) < 9) & (np.abs(y - 2) < 2))
    visible_radius = np.where((lens_distance < 1) & (rng.random() < 0.3), np.nan, radius)
    return np.where(is_frame, np.fmax(radius, plane_radius), visible_radius)


def _add_depth_camera_artifacts(
    radius: Array,
    origins: Points,
    directions: Points,
    quality: ScannerQuality,
    rng: np.random.Generator,
) -> Array:
    """Return `radius` with flying pixels at steep edges, and terraces from quantized depth."""
    if quality.edge_noise:
        steps_mm = np.nan_to_num(np.hypot(*np.gradient(radius)))
        radius = radius + quality.edge_noise * steps_mm * rng.standard_t(3, radius.shape)
    if quality.depth_step_mm:
        depth = origins[..., 2] + radius * directions[..., 2]
        rounding_mm = quality.depth_step_mm * np.round(depth / quality.depth_step_mm) - depth
        radius = radius + rounding_mm * directions[..., 2]
    return radius


def _blur_radius(radius: Array, sigma_pixels: float) -> Array:
    """Return `radius` after a Gaussian blur that ignores and preserves NaN."""
    is_valid = np.isfinite(radius)
    weighted_sum = gaussian_filter(np.nan_to_num(radius), sigma_pixels)
    total_weight = gaussian_filter(is_valid * 1.0, sigma_pixels)
    return np.where(is_valid, weighted_sum / total_weight.clip(1e-9), np.nan)
