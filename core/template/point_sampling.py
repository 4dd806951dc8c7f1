"""Sample a point cloud from the face in a coarsely aligned scan: the input of `rawscan`.

Points are (N, 6) float32: a position in mm and an unoriented unit normal. They are in the coarse
frame, in which landmarks 17 to 67 are rigidly aligned to the built-in template's.
"""

from functools import cache

import numpy as np
from scipy.ndimage import distance_transform_edt

from core.errors import NoFaceError
from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import compute_area_vectors, normalize_vectors
from core.template.template import INNER_LANDMARKS, get_built_in_template

VIEWPOINT = (0.0, 0.0, -55.0)
"""A point inside the head, in mm. Skin that is visible to a scanner faces away from it."""
VOXEL_SIZE_MM = 4.0
GRID_SIZE = 72
FACE_SCALES = (0.9, 1.15)
CROP_DISTANCE_MM = 20.0
"""The maximum distance of a sample from the mean face at one of FACE_SCALES."""
FEATURE_RADIUS_MM = 20.0
FEATURE_DENSITY = 2.5
"""The relative sampling density within FEATURE_RADIUS_MM of an inner landmark."""


def fit_coarse_alignment(landmarks: Points) -> Transform:
    """Return the rigid transform that takes (68, 3) `landmarks` in mm to the coarse frame."""
    template = get_built_in_template()
    return fit_procrustes(
        landmarks[INNER_LANDMARKS], template.vertices[template.landmarks[INNER_LANDMARKS]]
    )


def _compute_voxel_indices(points: Points) -> Array:
    x, y, z = (points / VOXEL_SIZE_MM + GRID_SIZE / 2).clip(0, GRID_SIZE - 1).astype(np.intp).T
    return (x * GRID_SIZE + y) * GRID_SIZE + z


@cache
def _get_density_grid() -> Array:
    def compute_proximity_mask(points: Points, max_distance_mm: float) -> Array:
        is_empty = np.ones(GRID_SIZE**3, bool)
        is_empty[_compute_voxel_indices(points)] = False
        distances_mm = distance_transform_edt(is_empty.reshape((GRID_SIZE,) * 3), VOXEL_SIZE_MM)
        return distances_mm.ravel() <= max_distance_mm

    template = get_built_in_template()
    scaled_vertices = np.concatenate([scale * template.vertices for scale in FACE_SCALES])
    landmarks = template.vertices[template.landmarks[INNER_LANDMARKS]]
    is_feature = compute_proximity_mask(landmarks, FEATURE_RADIUS_MM)
    return np.where(
        is_feature, FEATURE_DENSITY, compute_proximity_mask(scaled_vertices, CROP_DISTANCE_MM)
    )


def get_sampling_density(points: Points) -> Scalars:
    """Return the (N,) relative sampling density at `points`; 0 outside the crop."""
    return _get_density_grid()[_compute_voxel_indices(points)]


def sample_weighted_indices(weights: Scalars, sample_count: int, rng: np.random.Generator) -> Array:
    """Return `sample_count` indices in proportion to `weights`, by systematic sampling."""
    cumulative_weights = weights.cumsum(dtype=float)
    if not cumulative_weights[-1] > 0:
        raise NoFaceError("no surface lies where the face should be")
    return cumulative_weights.searchsorted(
        (np.arange(sample_count) + rng.random()) / sample_count * cumulative_weights[-1]
    )


def sample_triangle_points(
    vertices: Points, triangles: Triangles, rng: np.random.Generator
) -> Array:
    """Return (F, 6): a uniform random point on each triangle, and the triangle's area vector."""
    a, b, c = (vertices.take(corner, axis=0) for corner in triangles.T)
    u, v = rng.random((2, len(triangles), 1), np.float32)
    positions = a + np.sqrt(u) * (b - a + v * (c - b))
    return np.hstack([positions, compute_area_vectors(vertices, triangles)], dtype=np.float32)


def sample_face_points(
    vertices: Points,
    triangles: Triangles,
    areas: Scalars,
    sample_count: int,
    rng: np.random.Generator,
) -> Array:
    """Return (sample_count, 6) shuffled points of a mesh in the coarse frame; `areas` is (F,)."""
    weights = areas * get_sampling_density(vertices)[triangles[:, 0]]
    triangle_indices = rng.permutation(sample_weighted_indices(weights, sample_count, rng))
    points = sample_triangle_points(vertices, triangles[triangle_indices], rng)
    points[:, 3:] = normalize_vectors(points[:, 3:])
    return points
