"""An identity descriptor of a registered face, invariant to expression, pose and size.

A linear model is fitted to the scanned surface, point to plane. Expression, the shape that an age,
sex or ancestry shares, and smooth scanner error have modes of their own, so the weights of the
identity modes hold only what is individual. The descriptor is those weights at unit length.
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import resources
from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Points
from core.mesh.normals import compute_vertex_normals
from core.template.template import Template

MODEL_PATH = resources.RESOURCE_DIRECTORY / "identity.npz"
SAME_PERSON_THRESHOLD = 0.6
"""Two faces whose similarity is at least this are classified as the same person."""
MIN_SCANNED_FRACTION = 0.4
"""Of the model's sample points. A face with fewer has no descriptor."""
MAX_MATCH_DISTANCE_MM = 6.0
ITERATION_COUNT = 2
WHITE_NOISE_MM = 0.3
SMOOTH_NOISE_MM = 0.8
SMOOTH_NOISE_WIDTH_MM = 11.0
EXPRESSION_NOISE_RATIO = 0.25
"""The fraction of the fitted expression's displacement that is allowed as further error."""
OUTLIER_SCALE_MM = 1.5
POSE_STD_MM = 10.0
MIN_CORRELATION = 1e-7
"""Smaller values lead to subnormal products, which are slow."""


@dataclass(frozen=True, eq=False)
class IdentityModel:
    """Modes are (K, N, 3) mm per standard deviation, at N sample points."""

    vertex_indices: Array
    """(N,) the sample points, as vertices of the built-in template."""
    mean: Points
    modes: Array
    identity_slice: slice
    expression_slice: slice
    noise_correlation: Array
    """(N, N) of smooth error along the normal."""

    @cached_property
    def modes_by_sample(self) -> Array:
        """(N, 3, K)"""
        return np.ascontiguousarray(self.modes.transpose(1, 2, 0))


@cache
def load_identity_model() -> IdentityModel:
    with np.load(MODEL_PATH) as stored:
        vertex_indices = stored["vertex_indices"]
        mean = stored["mean"]
        identity_modes = stored["identity"]
        expression_modes = stored["expression"]
        group_modes = stored["group"]
    centered = (mean - mean.mean(axis=0)) / 50
    axes = np.broadcast_to(np.eye(3)[:, None], (3, *mean.shape))
    pose_modes = POSE_STD_MM * np.concatenate([axes, np.cross(axes, centered), [centered]])
    modes = [identity_modes, expression_modes, group_modes, pose_modes]
    identity_end, expression_end = np.cumsum([len(identity_modes), len(expression_modes)])
    correlation = np.exp(-cdist(mean, mean, "sqeuclidean") / (2 * SMOOTH_NOISE_WIDTH_MM**2))
    return IdentityModel(
        vertex_indices=vertex_indices,
        mean=mean,
        modes=np.concatenate(modes, dtype=np.float32),
        identity_slice=slice(identity_end),
        expression_slice=slice(identity_end, expression_end),
        noise_correlation=correlation.clip(MIN_CORRELATION).astype(np.float32),
    )


def compute_identity_descriptor(vertices: Points, scanned: Array, template: Template) -> Array:
    """Return the (K,) unit descriptor of (V, 3) `vertices` on `template`, in any pose and unit.

    Vertices where (V,) `scanned` is false are ignored. If too little of the face was scanned, the
    result is all zeros, whose similarity to any descriptor is 0; test for that with `.any()`.
    """
    model = load_identity_model()
    weights = _fit_face(model, vertices, scanned, template)[model.identity_slice]
    return weights / np.linalg.norm(weights) if weights.any() else weights


def estimate_expression_offsets(vertices: Points, scanned: Array, template: Template) -> Points:
    """Return (N, 3) mm that expression contributes at the model's `vertex_indices`.

    They are 0 if too little of the face was scanned.
    """
    model = load_identity_model()
    weights = _fit_face(model, vertices, scanned, template)[model.expression_slice]
    return np.tensordot(weights, model.modes[model.expression_slice], 1)


def _fit_face(model: IdentityModel, vertices: Points, scanned: Array, template: Template) -> Array:
    """Return the weights of all modes, or zeros below MIN_SCANNED_FRACTION."""
    # A vertex normal depends on the adjacent vertices, so those must be scanned too.
    is_reliable = scanned.astype(bool)
    is_reliable[template.triangles[~is_reliable.take(template.triangles.T).all(axis=0)]] = False
    matches = model.vertex_indices
    distances = np.zeros(len(matches))
    if template.guide is not None:
        distances, matches = KDTree(template.vertices).query(template.guide[matches])
    is_valid = is_reliable[matches] & (distances < MAX_MATCH_DISTANCE_MM)
    if is_valid.mean() < MIN_SCANNED_FRACTION:
        return np.zeros(len(model.modes), np.float32)
    vertices = fit_procrustes(vertices[matches], model.mean, is_valid, allow_scaling=True)(vertices)
    return _fit_model(
        model,
        np.flatnonzero(is_valid),
        vertices[is_reliable],
        compute_vertex_normals(vertices, template.triangles)[is_reliable],
        vertices[matches[is_valid]],
    )


def compute_similarity(first: Array, second: Array) -> Array:
    """Return the cosines between descriptors: a scalar for (K,) and (K,), (A, B) for two stacks."""
    return first @ second.T


def _fit_model(
    model: IdentityModel, samples: Array, points: Points, normals: Points, initial_points: Points
) -> Array:
    """Return the posterior mean of the mode weights, given the surface at `points`.

    Each iteration matches the model's `samples` to their closest points again and measures along
    the surface's normals, so it does not matter where on the surface a registration put a vertex.
    """
    mean = model.mean[samples]
    modes = model.modes_by_sample[samples]
    tree = KDTree(points, leafsize=32, compact_nodes=False, balanced_tree=False)
    fitted = initial_points
    noise_factor = _factorize_initial_noise(model, samples.tobytes())
    for iteration in range(1, ITERATION_COUNT + 1):
        closest = tree.query(fitted)[1]
        design = (normals[closest, None].astype(np.float32) @ modes)[:, 0]
        heights = np.sum((points[closest] - mean) * normals[closest], axis=1)
        weights = _solve_weights(design, heights, noise_factor)
        if iteration == ITERATION_COUNT:
            break
        flat_modes = modes.reshape(-1, len(weights))
        fitted = mean + (flat_modes @ weights).reshape(-1, 3)
        # Glasses, a beard or a swelling leave residuals, which lower those samples' influence.
        residuals = heights - design @ weights
        white_variance = WHITE_NOISE_MM**2 * (1 + (residuals / OUTLIER_SCALE_MM) ** 2) ** 2
        expression_offsets = flat_modes[:, model.expression_slice] @ weights[model.expression_slice]
        expression_mm = np.linalg.norm(expression_offsets.reshape(-1, 3), axis=1)
        smooth_noise_mm = np.hypot(SMOOTH_NOISE_MM, EXPRESSION_NOISE_RATIO * expression_mm)
        noise_factor = _factorize_noise(model, samples, smooth_noise_mm, white_variance)
    return weights


def _solve_weights(design: Array, heights: Array, noise_factor: Array) -> Array:
    """Return the (K,) posterior mean under a unit normal prior, for (N, K) `design`.

    `noise_factor` is the lower Cholesky factor of the noise covariance of (N,) `heights`.
    """
    columns = np.concatenate([design, heights[:, None]], axis=1, dtype=np.float32)
    whitened = blas.strsm(1, noise_factor, columns.T, side=1, lower=1, trans_a=1, overwrite_b=1)
    products = blas.ssyrk(1, whitened).astype(float)
    precision = products[:-1, :-1] + np.eye(design.shape[1])
    return cho_solve(cho_factor(precision), products[:-1, -1]).astype(np.float32)


def _factorize_noise(
    model: IdentityModel, samples: Array, smooth_noise_mm: Array, white_variance: Array
) -> Array:
    """Return the float32 Cholesky factor of the noise covariance, in the lower triangle."""
    covariance = model.noise_correlation.take(samples, axis=0)
    if len(samples) < len(model.mean):
        covariance = covariance.take(samples, axis=1)
    scales = smooth_noise_mm.astype(np.float32)
    covariance *= scales
    covariance *= scales[:, None]
    covariance[np.diag_indices(len(samples))] += white_variance
    return lapack.spotrf(covariance.T, lower=1, clean=0, overwrite_a=1)[0]


@lru_cache(maxsize=1)
def _factorize_initial_noise(model: IdentityModel, sample_bytes: bytes) -> Array:
    """Cached, because complete faces all have the same samples."""
    samples = np.frombuffer(sample_bytes, np.intp)
    ones = np.ones(len(samples))
    return _factorize_noise(model, samples, SMOOTH_NOISE_MM * ones, OUTLIER_SCALE_MM**2 * ones)
