"""Topology-independent surface distances, for the paper's 3DRMSE (section 4.5.2)."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from core.mesh.align import Transform, create_scaling
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import (
    compute_area_vectors,
    compute_lengths,
    compute_vertex_normals,
    normalize_vectors,
)
from core.mesh.spatial_query import MeshQuery
from core.template.template import Template

NOSE_TIP_LANDMARK = 30
OUTER_EYE_LANDMARKS = [36, 45]
CROP_RADIUS_MM = 150
NORMAL_STD_RATIO = 0.05
"""A point's standard deviation along its normal, relative to that in its tangent plane."""
MAX_ICP_POINT_COUNT = 1000
ICP_NEIGHBOR_COUNT = 4
MAX_ICP_ITERATIONS = 20
ICP_TOLERANCE_MM = 0.02
OUTLIER_DISTANCE_MM = 3.0


@dataclass(frozen=True, eq=False)
class SurfaceErrors:
    distances_mm: Scalars
    """(N,) from each target point to the tangent plane at the prediction's closest point."""
    angles_degrees: Scalars
    """(N,) between the normals at those two points."""


def compute_interocular_mm(shape: Points, template: Template) -> float:
    return float(np.linalg.norm(np.diff(shape[template.landmarks[OUTER_EYE_LANDMARKS]], axis=0)))


def select_near_nose(shape: Points, template: Template) -> Array:
    """Return a (V,) mask of the vertices within CROP_RADIUS_MM of the nose tip."""
    nose_tip = shape[template.landmarks[NOSE_TIP_LANDMARK]]
    return np.linalg.norm(shape - nose_tip, axis=1) <= CROP_RADIUS_MM


def compute_angles_degrees(first: Points, second: Points) -> Scalars:
    """Return (N,) angles between unit vectors. Unlike arccos, this is accurate near 0."""
    return np.arcsin((compute_lengths(first - second) / 2).clip(0, 1)) * (360 / np.pi)


def _compute_precision_axes(first_normals: Points, second_normals: Points) -> Array:
    """Return (..., 2, 3) u and v such that (I + uu' + vv') / 2 inverts the sum of two covariances.

    Each covariance is I - k nn', so their sum has the eigenvectors n1 + n2 and n1 - n2.
    """
    axes = np.stack([first_normals + second_normals, first_normals - second_normals], axis=-2)
    k = 1 - NORMAL_STD_RATIO**2
    return axes * np.sqrt(k / (4 - k * np.einsum("...d,...d", axes, axes)))[..., None]


def fit_anisotropic_icp(
    points: Points, normals: Points, target_points: Points, target_normals: Points
) -> Transform:
    """Return the rigid transform of `points` onto nearby `target_points` (Maier-Hein et al. 2011).

    Each point is a Gaussian flattened along its normal, in both matching and minimization.
    """
    tree = KDTree(target_points)
    transform = create_scaling(1)
    point_indices = np.arange(len(points))
    for _ in range(MAX_ICP_ITERATIONS):
        transformed = transform(points)
        neighbors = tree.query(transformed, list(range(1, ICP_NEIGHBOR_COUNT + 1)))[1]
        offsets = target_points[neighbors] - transformed[:, None]
        rotated_normals = normals @ transform.rotation.T
        axes = _compute_precision_axes(rotated_normals[:, None], target_normals[neighbors])
        projections = np.einsum("nkad,nkd->nka", axes, offsets)
        best_neighbors = ((offsets**2).sum(axis=2) + (projections**2).sum(axis=2)).argmin(axis=1)
        residuals = offsets[point_indices, best_neighbors]
        best_axes = axes[point_indices, best_neighbors]
        precisions = np.eye(3) + best_axes.transpose(0, 2, 1) @ best_axes
        # Down-weight outliers, so that regions missing from the target do not bias the fit.
        outlier_factors = 1 + (np.linalg.norm(residuals, axis=1) / OUTLIER_DISTANCE_MM) ** 4
        precisions = precisions / outlier_factors[:, None, None]
        rotation_jacobian = np.cross(np.eye(3), transformed[:, None]).transpose(0, 2, 1)
        translation_jacobian = np.broadcast_to(np.eye(3), rotation_jacobian.shape)
        jacobian = np.concatenate([rotation_jacobian, translation_jacobian], axis=2)
        weighted_jacobian = (precisions @ jacobian).reshape(-1, 6).T
        step = np.linalg.lstsq(
            weighted_jacobian @ jacobian.reshape(-1, 6), weighted_jacobian @ residuals.ravel()
        )[0]
        transform = transform.compose_with(
            Transform(Rotation.from_rotvec(step[:3]).as_matrix(), step[3:])
        )
        if np.abs(jacobian @ step).max() < ICP_TOLERANCE_MM:
            break
    return transform


def compute_surface_errors(
    points: Points, normals: Points, vertices: Points, triangles: Triangles
) -> SurfaceErrors:
    """Return the errors from (N, 3) target `points` to a coarsely aligned mesh, after ICP."""
    referenced_indices = np.unique(triangles)
    mesh_normals = compute_vertex_normals(vertices, triangles)
    stride = 1 + len(points) // MAX_ICP_POINT_COUNT
    transform = fit_anisotropic_icp(
        points[::stride],
        normals[::stride],
        vertices[referenced_indices],
        mesh_normals[referenced_indices],
    )
    points = transform(points)
    normals = normals @ transform.rotation.T
    closest = MeshQuery(vertices, triangles).find_closest_points(points)
    corners = triangles[closest.triangle_indices]
    plane_normals = normalize_vectors(compute_area_vectors(vertices, corners))
    interpolated_normals = normalize_vectors(
        np.einsum("nc,ncd->nd", closest.barycentric_weights, mesh_normals[corners])
    )
    # An external tool may use the opposite winding order.
    interpolated_normals *= np.sign(np.sum(interpolated_normals * normals))
    plane_distances = np.abs(np.sum((points - closest.points) * plane_normals, axis=1))
    # Beyond the mesh's boundary, the point-to-plane distance would hide a missing region.
    is_outside = closest.distances - plane_distances > OUTLIER_DISTANCE_MM
    distances_mm = np.where(is_outside, closest.distances, plane_distances)
    return SurfaceErrors(distances_mm, compute_angles_degrees(interpolated_normals, normals))
