"""Fit identity, expression and camera to a face's 468 points, by Gauss-Newton on the posterior."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Points
from core.registration.photograph.camera import IMAGE_AXES, Camera
from core.registration.photograph.detection import DetectedFace
from core.registration.photograph.outline import Outline, find_outline
from core.registration.photograph.point_model import (
    IDENTITY_MODE_COUNT,
    PointModel,
    compute_displacements,
    compute_vertex_modes,
    compute_view_features,
)
from core.template.template import get_built_in_template

CAMERA_SIZE = 8
"""Parameters: a rotation (3), a translation (3), the log scale, and the inverse distance in 1/m."""
INVERSE_DISTANCE_PRIOR = (1e-3, 0.6e-3)
"""The mean and standard deviation in 1/mm, from a selfie to a telephoto portrait."""
INVERSE_DISTANCE_RANGE = (1 / 20_000, 1 / 200)
FOCAL_LENGTH_ERROR = 0.02
MAX_STRENGTH = 1.2
ITERATION_COUNT = 4
OUTLINE_ITERATION_COUNT = 3
OUTLIER_MM = 4.0
"""An edge at this distance from the silhouette has half its weight."""


@dataclass(frozen=True, eq=False)
class FaceFit:
    camera: Camera
    weights: Array
    """(K,) as in PointModel."""

    @property
    def identity(self) -> Array:
        return self.weights[:IDENTITY_MODE_COUNT]

    @property
    def strengths(self) -> Array:
        return self.weights[IDENTITY_MODE_COUNT:]

    def create_vertices(self) -> Points:
        """Return the (V, 3) face on the built-in template, in the frame that `camera` sees."""
        return get_built_in_template().vertices + compute_displacements(self.weights)


def fit_face(
    model: PointModel, image: Array, face: DetectedFace, focal_pixels: float | None = None
) -> FaceFit:
    """Return the most probable fit. `focal_pixels` is the camera's focal length, if it is known."""
    fit = initialize_fit(model, face)
    for _ in range(ITERATION_COUNT):
        fit = update_fit(model, face, fit, focal_pixels)
    for _ in range(OUTLINE_ITERATION_COUNT):
        outline = find_outline(image, fit.create_vertices(), fit.camera)
        fit = update_fit(model, face, fit, focal_pixels, outline)
    return fit


def initialize_fit(model: PointModel, face: DetectedFace) -> FaceFit:
    """Return the mean face, in the pose of `face`."""
    pose = fit_procrustes(model.mean, face.points * IMAGE_AXES, allow_scaling=True)
    center = (pose.translation * IMAGE_AXES)[:2]
    camera = Camera(pose.rotation, center, pose.scale, INVERSE_DISTANCE_PRIOR[0])
    return FaceFit(camera, np.zeros(len(model.modes)))


def predict_points(model: PointModel, fit: FaceFit) -> Points:
    """Return the (468, 3) points in the face's frame that the network is expected to find."""
    view_offsets = np.tensordot(compute_view_features(fit.camera.angles), model.view_modes, 1)
    return model.mean + view_offsets + np.tensordot(fit.weights.astype(np.float32), model.modes, 1)


def compute_residuals(face: DetectedFace, camera: Camera, points: Points) -> Points:
    """Return the (468, 3) mm from (468, 3) `points` to those of `face`, along the view's axes."""
    offsets = (face.points[:, :2] - camera.project_points(points)) * IMAGE_AXES[:2]
    heights = face.points[:, 2] / camera.pixels_per_mm - points @ camera.rotation[2]
    return np.column_stack([offsets / camera.pixels_per_mm, heights - heights.mean()])


def update_fit(
    model: PointModel,
    face: DetectedFace,
    fit: FaceFit,
    focal_pixels: float | None = None,
    outline: Outline | None = None,
    *,
    fixes_identity: bool = False,
) -> FaceFit:
    """Return `fit` after one step. With `fixes_identity`, only expression and camera change."""
    camera = fit.camera
    first_mode = IDENTITY_MODE_COUNT if fixes_identity else 0
    points = predict_points(model, fit)
    residuals = compute_residuals(face, camera, points)
    jacobian = _compute_jacobian(camera, points, model.modes[first_mode:])
    rows = np.concatenate([jacobian, residuals[None]], dtype=np.float32)
    products = _compute_whitened_products(model, rows, face.crop.angle)
    if outline:
        products += _compute_outline_products(outline, fit, first_mode)

    mean, deviation = INVERSE_DISTANCE_PRIOR
    if focal_pixels:
        mean = float(np.clip(camera.pixels_per_mm / focal_pixels, *INVERSE_DISTANCE_RANGE))
        deviation = FOCAL_LENGTH_ERROR * mean
    action_count = len(fit.strengths)
    precision = np.eye(len(jacobian))
    np.fill_diagonal(precision[:CAMERA_SIZE, :CAMERA_SIZE], 1e-6)
    precision[CAMERA_SIZE - 1, CAMERA_SIZE - 1] = (1e3 * deviation) ** -2
    precision[-action_count:, -action_count:] = model.action_precision
    prior_offsets = np.concatenate(
        [
            np.zeros(CAMERA_SIZE - 1),
            [1e3 * (mean - camera.inverse_distance)],
            -fit.identity[first_mode:],
            model.action_mean - fit.strengths,
        ]
    )
    step = _solve_with_bounds(
        products[:-1, :-1] + precision,
        products[:-1, -1] + precision @ prior_offsets,
        lower_bounds=-fit.strengths,
    )
    weights = fit.weights + np.pad(step[CAMERA_SIZE:], (first_mode, 0))
    weights[IDENTITY_MODE_COUNT:] = weights[IDENTITY_MODE_COUNT:].clip(0, MAX_STRENGTH)
    return FaceFit(_update_camera(camera, step[:CAMERA_SIZE]), weights)


def _compute_jacobian(camera: Camera, points: Points, modes: Array) -> Array:
    """Return the (CAMERA_SIZE + K, 468, 3) derivatives of the projected `points`, in mm."""
    view_points = points @ camera.rotation.T
    heights = view_points[:, 2:]
    magnifications = 1 / (1 - camera.inverse_distance * heights)
    is_projected = np.array([True, True, False])
    scales = np.where(is_projected, magnifications, 1)
    projected = view_points * scales
    parallax = projected * magnifications * is_projected
    motions = np.concatenate(
        [np.cross(np.eye(3)[:, None], view_points), modes @ camera.rotation.T.astype(np.float32)],
        dtype=np.float32,
    )
    by_motion = motions * scales.astype(np.float32)
    by_motion += motions[..., 2:] * (camera.inverse_distance * parallax).astype(np.float32)
    by_translation = np.broadcast_to(np.eye(3)[:, None], (3, *points.shape))
    by_lens = [projected, 1e-3 * heights * parallax]
    return np.concatenate([by_motion[:3], by_translation, by_lens, by_motion[3:]], dtype=np.float32)


def _compute_whitened_products(model: PointModel, rows: Array, roll: float) -> Array:
    """Return the (N, N) inner products of (N, 468, 3) `rows` under the noise's precision.

    The noise is defined in the network's crop, which is rotated by `roll` radians.
    """
    to_crop = Rotation.from_euler("z", roll).as_matrix().T / model.noise_mm
    scaled = (rows @ to_crop.astype(np.float32)).reshape(len(rows), -1)
    factors = model.noise_factors
    variances = np.vecdot(factors, factors)
    # Subtracting before the product, and not after it, keeps single precision sufficient.
    gains = (1 - (1 + variances) ** -0.5) / variances
    whitened = scaled - (scaled @ factors.T * gains) @ factors
    return (whitened @ whitened.T).astype(float)


def _compute_outline_products(outline: Outline, fit: FaceFit, first_mode: int) -> Array:
    """Like `_compute_whitened_products`, for the distances from the silhouette to `outline`."""
    camera = fit.camera
    points = fit.create_vertices()[outline.vertex_indices]
    modes = compute_vertex_modes(outline.vertex_indices)[first_mode:]
    jacobian = _compute_jacobian(camera, points, modes)[..., :2] * IMAGE_AXES[:2]
    offsets_mm = (outline.pixels - camera.project_points(points)) / camera.pixels_per_mm
    rows = np.vecdot(np.concatenate([jacobian, offsets_mm[None]]), outline.normals)
    return rows * outline.weights / (1 + (rows[-1] / OUTLIER_MM) ** 2) @ rows.T


def _solve_with_bounds(hessian: Array, gradient: Array, lower_bounds: Array) -> Array:
    """Minimize x'Hx / 2 - g'x, where the last N values of x are at least (N,) `lower_bounds`."""
    factor = cholesky(hessian)
    targets = solve_triangular(factor, gradient, trans="T")
    free_count = len(gradient) - len(lower_bounds)
    block = factor[free_count:, free_count:]
    bounded = lower_bounds + nnls(block, targets[free_count:] - block @ lower_bounds)[0]
    targets[free_count:] = block @ bounded
    return solve_triangular(factor, targets)


def _update_camera(camera: Camera, step: Array) -> Camera:
    inverse_distance = camera.inverse_distance + 1e-3 * step[7]
    return Camera(
        rotation=Rotation.from_rotvec(step[:3]).as_matrix() @ camera.rotation,
        center=camera.center + camera.pixels_per_mm * step[3:5] * IMAGE_AXES[:2],
        pixels_per_mm=camera.pixels_per_mm * float(np.exp(step[6])),
        inverse_distance=float(np.clip(inverse_distance, *INVERSE_DISTANCE_RANGE)),
    )
