"""Algorithm 1's Gaussians, with covariances that do not span the training codes."""

import numpy as np

from core.datasets.dataset import Entry
from core.mesh.mesh import Array
from core.models.model import Gaussian
from core.models.protection.groups import group_by_label, scale_for_covariance
from core.models.protection.limits import MIN_SUBJECTS, count_low_rank_components, count_subjects


def fit_protected_gaussians(
    codes: Array, entries: list[Entry], mode_norms: Array
) -> tuple[Gaussian, dict[str, Gaussian]]:
    """Return the overall and the per-label Gaussians of (N, L) `codes`.

    Each covariance is a few principal components plus a diagonal. Components are ranked by how far
    they move the face, for which `mode_norms` (L,) scales each coordinate of a code.
    """
    if count_subjects(entries) < MIN_SUBJECTS:
        return Gaussian(np.zeros(codes.shape[1]), np.eye(codes.shape[1])), {}
    groups = group_by_label(entries)
    by_label = {
        label: _fit_gaussian(
            codes[indices], groups.weights[label] @ codes, [entries[i] for i in indices], mode_norms
        )
        for label, indices in groups.indices.items()
    }
    return _fit_gaussian(codes, groups.overall_weights @ codes, entries, mode_norms), by_label


def _fit_gaussian(codes: Array, mean: Array, entries: list[Entry], mode_norms: Array) -> Gaussian:
    deviations = ((codes - mean) * mode_norms).astype(float)
    scale_for_covariance(deviations, entries)
    _, singular_values, directions = np.linalg.svd(deviations, full_matrices=False)
    components = singular_values[:, None] * directions / mode_norms
    leading, remaining = np.split(components, [count_low_rank_components(count_subjects(entries))])
    variances, axes = np.linalg.eigh(leading.T @ leading + np.diag((remaining**2).sum(axis=0)))
    return Gaussian(mean, (axes * np.sqrt(variances.clip(0))).T[::-1])
