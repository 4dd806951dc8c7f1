"""Cluster bootstrap confidence intervals, for several faces per subject."""

import numpy as np

from core.mesh.mesh import Array, Scalars

RESAMPLE_COUNT = 2000


def compute_confidence_interval(
    values: Scalars, weights: Scalars, subjects: Array
) -> tuple[float, float] | None:
    """Return the 95% percentile interval of the weighted mean, resampling `subjects`.

    All arguments are (N,). Return None for fewer than 2 distinct subjects.
    """
    subject_indices = np.unique(subjects, return_inverse=True)[1]
    value_sums = np.bincount(subject_indices, values * weights)
    weight_sums = np.bincount(subject_indices, weights)
    subject_count = len(value_sums)
    if subject_count < 2:
        return None
    resamples = np.random.default_rng(0).integers(
        subject_count, size=(RESAMPLE_COUNT, subject_count)
    )
    means = value_sums[resamples].sum(axis=1) / weight_sums[resamples].sum(axis=1)
    lower, upper = np.quantile(means, [0.025, 0.975])
    return float(lower), float(upper)
