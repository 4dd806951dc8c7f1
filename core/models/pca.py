"""Principal components of aligned faces."""

import numpy as np
from scipy.linalg import eigh, qr

from core.datasets.aligned_faces import MAX_SAMPLE_SHAPE_COUNT, AlignedShapes, subsample_indices
from core.mesh.mesh import Array
from core.models.surface_metric import SurfaceMetric

PRIOR_SUBJECT_COUNT = 20
"""The weight of another model's modes, as a number of subjects."""
MAX_DENSE_SIZE = 2048
SUBSPACE_ITERATION_COUNT = 6


def _load_scaled_offsets(shapes: AlignedShapes, indices: Array, extra_row_count: int = 0) -> Array:
    """Return (N + extra_row_count, V * 3) offsets X such that `X.T @ X` is the covariance."""
    indices = np.unique(indices)
    indices = indices[subsample_indices(len(indices), MAX_SAMPLE_SHAPE_COUNT)]
    offsets = np.zeros((len(indices) + extra_row_count, shapes.mean.size), np.float32)
    for row_index, index in enumerate(indices):
        vertices = shapes.load_batch([index])[0]
        offsets[row_index] = (vertices - shapes.mean).ravel() / len(indices) ** 0.5
    return offsets


def compute_principal_modes(
    shapes: AlignedShapes,
    indices: Array,
    mode_count: int,
    metric: SurfaceMetric,
    prior_modes: Array | None = None,
) -> Array:
    """Return (mode_count, V, 3) modes in mm per standard deviation, orthogonal in `metric`.

    Modes beyond the data's rank are zero. `prior_modes`, from other faces, are pooled into the
    covariance to compensate for a small number of subjects.
    """
    offsets = _load_scaled_offsets(shapes, indices, 0 if prior_modes is None else len(prior_modes))
    if prior_modes is not None:
        subject_count = len({shapes.entries[index].subject for index in indices})
        prior_weight = PRIOR_SUBJECT_COUNT / (PRIOR_SUBJECT_COUNT + subject_count)
        offsets *= (1 - prior_weight) ** 0.5
        offsets[-len(prior_modes) :] = prior_weight**0.5 * prior_modes.reshape(len(prior_modes), -1)
    return compute_modes(
        offsets, mode_count, metric.transform_array(offsets.reshape(len(offsets), -1, 3))
    )


def compute_modes(offsets: Array, mode_count: int, measured: Array | None = None) -> Array:
    """Return (mode_count, V, 3) modes of the covariance X.T @ X of N `offsets` X, of V * 3 values.

    Variance and orthogonality are those of `measured`, a linear function of each of the `offsets`
    such as a selection of vertices. It defaults to `offsets`.
    """
    offsets = offsets.reshape(len(offsets), -1)
    measured = offsets if measured is None else measured.reshape(len(offsets), -1)
    variances, eigenvectors = _compute_leading_eigenpairs(measured @ measured.T, mode_count)
    order = np.flatnonzero(variances > max(1e-7 * variances[-1], 1e-5))[::-1]
    modes = np.zeros((mode_count, offsets.shape[1]), np.float32)
    modes[: len(order)] = eigenvectors[:, order].T.astype(np.float32) @ offsets
    return modes.reshape(mode_count, -1, 3)


def _compute_leading_eigenpairs(gram: Array, count: int) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues, ascending, and their eigenvectors as columns.

    A large `gram` is first reduced by subspace iteration (Halko et al. 2011), with twice as many
    vectors as requested, since a dense solver takes cubic time.
    """
    if len(gram) <= max(MAX_DENSE_SIZE, 8 * count):
        index_range = (max(len(gram) - count, 0), len(gram) - 1)
        variances, eigenvectors = eigh(gram.astype(float), subset_by_index=index_range)
        return variances, eigenvectors
    basis = np.random.default_rng(0).standard_normal((len(gram), 2 * count), np.float32)
    for _ in range(SUBSPACE_ITERATION_COUNT):
        basis = qr(gram @ basis, mode="economic")[0]
    basis = basis.astype(float)
    variances, eigenvectors = eigh(basis.T @ gram @ basis, subset_by_index=(count, 2 * count - 1))
    return variances, basis @ eigenvectors


def count_components_for_variance(shapes: AlignedShapes, variance_fraction: float) -> int:
    """Return the number of components that explain `variance_fraction` of the variance."""
    offsets = _load_scaled_offsets(shapes, np.arange(len(shapes)))
    cumulative_variances = np.cumsum(np.linalg.eigvalsh(offsets @ offsets.T)[::-1])
    return int(np.argmax(cumulative_variances >= variance_fraction * cumulative_variances[-1])) + 1
