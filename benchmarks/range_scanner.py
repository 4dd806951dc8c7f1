"""A cheap cylindrical range scanner for any mesh, independent of the product's simulator."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from core.mesh.mesh import Array, Mesh
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import triangulate_grid

STEP_MM = 2.5
BLUR_SAMPLES = 1.0
NOISE_MM = 0.5
BIAS_MM = 0.8
BIAS_WIDTH_MM = 8.0
HOLE_WIDTH_MM = 5.0
HOLE_THRESHOLD = 2.2
"""In standard deviations of a smooth random field."""
AXIS_DEPTH_MM = 110.0
"""From the nose tip back to the scanner's axis."""
FACE_RADIUS_MM = 95.0
RAY_LENGTH_MM = 300.0
MAX_DEPTH_STEP_MM = 11.0
TILT_RADIANS = 0.06


def rescan_surface(surface: MeshQuery, nose_tip: Array, rng: np.random.Generator) -> Mesh:
    """Return a low-quality scan of the upright `surface` in mm, in the same frame."""
    heights = np.arange(rng.uniform(-190, -100), rng.uniform(100, 150), STEP_MM)
    angles = np.arange(-rng.uniform(1.1, 2.4), rng.uniform(1.1, 2.4), STEP_MM / FACE_RADIUS_MM)
    height, angle = np.meshgrid(heights, angles, indexing="ij")
    zeros = np.zeros(height.shape)
    tilt = Rotation.from_rotvec(rng.normal(0, TILT_RADIANS, 3)).as_matrix()
    directions = np.stack([np.sin(angle), zeros, np.cos(angle)], axis=2) @ tilt
    origins = nose_tip + np.stack([zeros, height, zeros - AXIS_DEPTH_MM], axis=2) @ tilt
    distances, _ = surface.cast_rays(
        (origins + RAY_LENGTH_MM * directions).reshape(-1, 3), -directions.reshape(-1, 3)
    )
    radius = RAY_LENGTH_MM - distances.reshape(height.shape)
    is_hit = radius > 5

    def sample_field(width_mm: float) -> Array:
        field = gaussian_filter(rng.normal(size=height.shape), width_mm / STEP_MM)
        return field / field.std()

    radius = gaussian_filter(np.where(is_hit, radius, 0), BLUR_SAMPLES)
    radius /= gaussian_filter(is_hit * 1.0, BLUR_SAMPLES).clip(1e-6)
    radius += NOISE_MM * rng.normal(size=height.shape) + BIAS_MM * sample_field(BIAS_WIDTH_MM)
    radius[~is_hit | (sample_field(HOLE_WIDTH_MM) > HOLE_THRESHOLD)] = np.nan
    return triangulate_grid(origins + radius[..., None] * directions, radius, MAX_DEPTH_STEP_MM)
