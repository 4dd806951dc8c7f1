"""Align each subject's scans on the skin that did not change.

A least-squares fit spreads a local change over the whole face (the Pinocchio effect). A paired
test is precise enough to find that shift, so it would mark unchanged skin as significant.
"""

import numpy as np

from core.mesh.mesh import Array, Points
from core.morphometrics.statistics.design import Design
from core.morphometrics.statistics.sample import ShapeSample
from core.progress import Progress, ProgressGenerator

MAX_POINT_COUNT = 3000
ITERATION_COUNT = 8
OUTLIER_MEDIAN_COUNT = 3.0
"""A residual of this many medians has a quarter of the weight (Geman-McClure)."""


def fit_resistant_motions(
    sample: ShapeSample, design: Design, basis: Array, normals: Points
) -> ProgressGenerator[Array]:
    """Return (N, K) weights of `basis`: each scan's motion away from its subject's mean.

    They are an odd function of the deviations from that mean, so sign flips stay valid.
    """
    motions = np.zeros((len(sample.entries), basis.shape[2]))
    for subject in range(design.subject_count):
        yield Progress("Aligning each subject's scans", subject / design.subject_count)
        scans = design.cell_scans[np.flatnonzero(design.cell_subjects == subject)].indices
        shared = np.flatnonzero(sample.scanned[scans].all(axis=0))
        if not len(shared):
            continue
        indices = shared[:: 1 + len(shared) // MAX_POINT_COUNT]
        shapes = sample.coordinates[np.ix_(scans, indices)].astype(float)
        for scan, deviation in zip(scans, shapes - shapes.mean(axis=0), strict=True):
            motions[scan] = _fit_motion(deviation, basis[indices], normals[indices])
    return motions


def _fit_motion(deviation: Points, basis: Array, normals: Points) -> Array:
    matrix = basis.reshape(deviation.size, -1)
    motion = np.zeros(matrix.shape[1])
    for _ in range(ITERATION_COUNT):
        residuals = deviation - (matrix @ motion).reshape(-1, 3)
        heights = np.abs(np.einsum("vd,vd->v", residuals, normals))
        scale = OUTLIER_MEDIAN_COUNT * np.median(heights) + 1e-9
        weighted = matrix.T * np.repeat((1 + (heights / scale) ** 2) ** -2, 3)
        motion = np.linalg.lstsq(weighted @ matrix, weighted @ deviation.ravel())[0]
    return motion
