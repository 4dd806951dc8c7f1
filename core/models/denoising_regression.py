"""The linear part of enhancement: filters that read every vertex of a low-quality face."""

import numpy as np
from scipy.linalg import eigh

from core.datasets.examples import Examples
from core.mesh.mesh import Array
from core.mesh.normals import compute_vertex_normals
from core.models.ridge import fit_ridge

MAX_PAIRS = 3072
MAX_DIRECTIONS = 1200
REFIT_TANGENTIAL_WEIGHT = 0.3
"""A scan constrains a vertex along its normal, but only weakly in the tangent plane."""
MAX_TUNING_PAIRS = 256
TANGENTIAL_WEIGHTS = (1.0, 0.3, 0.1, 0.03)
NOISE_VARIANCES = tuple(np.logspace(-1, 3, 13))
"""In mm². Noise is correlated between vertices, so the best exceeds the variance of one vertex."""


def fit_wiener_filter(examples: Examples, modes: Array, projection: Array) -> Array:
    """Return the (K, V * 3) matrix from a source's offsets in mm to its target's coefficients.

    It gives the posterior mean of unit normal coefficients of the (K, V, 3) `modes` under
    independent noise. The pairs only select two noise parameters, so the matrix contains no
    training face. `projection` (K, V * 3) maps a face's offsets to its own coefficients.
    """
    subset = examples.limit_count(MAX_TUNING_PAIRS)
    shapes = examples.shapes
    sources, scanned = shapes.load_batch(subset.sources)
    source_offsets = (sources - shapes.mean).reshape(len(subset), -1)
    target_offsets = (shapes.load_batch(subset.targets)[0] - shapes.mean).reshape(len(subset), -1)
    target_coefficients = target_offsets @ projection.T
    normals = compute_vertex_normals(shapes.mean, shapes.dataset.template.triangles).astype(
        np.float32
    )
    normal_modes = normals * np.einsum("kvd,vd->kv", modes, normals)[..., None]
    vertex_precision = scanned.mean(axis=0, dtype=np.float32) * (shapes.vertex_weights > 0)
    flat_modes = modes.reshape(len(modes), -1)
    variances = np.einsum("kd,kd->k", flat_modes, flat_modes)
    best_error = np.inf
    for tangential_weight in TANGENTIAL_WEIGHTS:
        weighted_modes = tangential_weight * modes + (1 - tangential_weight) * normal_modes
        weighted_modes = (weighted_modes * vertex_precision[:, None]).reshape(len(modes), -1)
        gram = (weighted_modes @ flat_modes.T).astype(float)
        moments = source_offsets @ weighted_modes.T
        for noise_variance in NOISE_VARIANCES:
            inverse = np.linalg.inv(gram + noise_variance * np.eye(len(modes))).astype(np.float32)
            error = np.sqrt((moments @ inverse.T - target_coefficients) ** 2 @ variances).mean()
            if error < best_error:
                best_error = error
                best_inverse = inverse
                best_weighted_modes = weighted_modes
    return best_inverse @ best_weighted_modes


def refit_filter(examples: Examples, current_filter: Array, projection: Array) -> Array:
    """Return `current_filter` plus a ridge fit of its residual on `examples`.

    Both matrices are (K, V * 3) and read offsets in mm. `current_filter` estimates the target's
    coefficients from a source; `projection` gives a face's own coefficients.
    """
    subset = examples.limit_count(MAX_PAIRS)
    shapes = examples.shapes
    normals = compute_vertex_normals(shapes.mean, shapes.dataset.template.triangles).astype(
        np.float32
    )
    offsets = np.empty((len(subset), *normals.shape), np.float32)
    scanned_fraction = np.zeros(len(normals), np.float32)
    residuals = np.empty((len(subset), len(current_filter)), np.float32)
    for batch_indices in np.array_split(np.arange(len(subset)), 1 + len(subset) // 64):
        sources, scanned = shapes.load_batch(subset.sources[batch_indices])
        targets, _ = shapes.load_batch(subset.targets[batch_indices])
        offsets[batch_indices] = sources - shapes.mean
        scanned_fraction = scanned_fraction + scanned.sum(axis=0) / len(subset)
        target_offsets = (targets - shapes.mean).reshape(len(batch_indices), -1)
        residuals[batch_indices] = target_offsets @ projection.T
        residuals[batch_indices] -= (
            offsets[batch_indices].reshape(len(batch_indices), -1) @ current_filter.T
        )

    def apply_weights(fields: Array) -> Array:
        """Scale (N, V, 3) `fields` in place and return them as (N, V * 3).

        Tangential components and rarely scanned vertices are attenuated.
        """
        for field in fields:
            normal_component = normals * np.einsum("vd,vd->v", field, normals)[:, None]
            field[:] = (
                REFIT_TANGENTIAL_WEIGHT * field + (1 - REFIT_TANGENTIAL_WEIGHT) * normal_component
            ) * scanned_fraction[:, None] ** 4
        return fields.reshape(len(fields), -1)

    inputs = apply_weights(offsets)
    variances, eigenvectors = eigh(inputs @ inputs.T, driver="evd")
    component_indices = np.flatnonzero(variances > 1e-7 * variances[-1])[-MAX_DIRECTIONS:]
    singular_values = np.sqrt(variances[component_indices])
    eigenvectors = eigenvectors[:, component_indices]
    subjects = np.array([shapes.entries[index].subject for index in subset.sources])
    coefficients = fit_ridge(eigenvectors * singular_values, residuals, subjects)[:-1].astype(
        np.float32
    )
    correction = ((eigenvectors / singular_values) @ coefficients).T @ inputs
    return current_filter + apply_weights(correction.reshape(len(current_filter), -1, 3))
