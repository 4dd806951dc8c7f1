"""Generalised Procrustes analysis (Gower 1975) of shapes with missing points."""

from dataclasses import dataclass, replace

import numpy as np

from core.mesh.align import Transform, fit_procrustes
from core.mesh.mesh import Array, Points
from core.morphometrics.statistics.symmetry import Mirror
from core.progress import Progress, ProgressGenerator

MAX_ITERATION_COUNT = 30
TOLERANCE = 1e-5
"""The change of the mean in one iteration, relative to its centroid size, that ends the loop."""
PROGRESS_INTERVAL = 100


@dataclass(frozen=True, eq=False)
class Superimposition:
    transforms: list[Transform]
    centroid_sizes: Array
    """(N,) before scaling. A shape with missing points gets the mean's, times their size ratio."""


def compute_centroid_size(points: Points) -> float:
    """Return the root of the summed squared distances of (V, 3) `points` from their centroid."""
    centroid = np.ones(len(points)) @ points / len(points)
    return float(np.linalg.norm(points - centroid))


def superimpose_shapes(
    shapes: Array,
    observed: Array,
    initial_mean: Points,
    remove_size: bool = False,
    mirror: Mirror | None = None,
) -> ProgressGenerator[Superimposition]:
    """Fit each of (N, V, 3) `shapes` to their mean, using only its (N, V) `observed` points.

    With `remove_size`, all get the centroid size of `initial_mean`: a partial Procrustes fit.
    With `mirror`, the mean is symmetric about x = 0, as if the mirror images were included.
    """
    observed_counts = observed.sum(axis=0)
    is_used = observed_counts > 0
    target_size = compute_centroid_size(initial_mean[is_used])
    mean = initial_mean.astype(float)
    for iteration in range(MAX_ITERATION_COUNT):
        total = np.zeros_like(mean)
        transforms = []
        size_ratios = np.empty(len(shapes))
        for index, (shape, mask) in enumerate(zip(shapes, observed, strict=True)):
            if index % PROGRESS_INTERVAL == 0:
                yield Progress("Aligning the shapes", 1 - 0.6 ** (iteration + index / len(shapes)))
            transform, size_ratios[index] = _fit_shape(shape, mean, mask, remove_size)
            transforms.append(transform)
            total += transform(shape) * mask[:, None]
        previous = mean
        mean = previous.copy()
        mean[is_used] = total[is_used] / observed_counts[is_used, None]
        if mirror:
            mean[is_used] = (mean + mirror.reflect_points(mean))[is_used] / 2
        if remove_size:
            mean *= target_size / compute_centroid_size(mean[is_used])
        # With missing points the mean's pose can drift, which is no change of shape.
        change = fit_procrustes(mean, previous, is_used)(mean) - previous
        if np.linalg.norm(change[is_used]) < TOLERANCE * target_size:
            break
    return Superimposition(transforms, size_ratios * compute_centroid_size(previous[is_used]))


def _fit_shape(
    shape: Points, mean: Points, mask: Array, remove_size: bool
) -> tuple[Transform, float]:
    """Return the transform of `shape` onto `mean`, and the ratio of their sizes within `mask`."""
    source = shape.compress(mask, axis=0).astype(float)
    target = mean.compress(mask, axis=0)
    size_ratio = compute_centroid_size(source) / compute_centroid_size(target)
    scale = 1 / size_ratio if remove_size else 1.0
    return replace(fit_procrustes(scale * source, target), scale=scale), size_ratio
