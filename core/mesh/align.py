"""Rigid and similarity alignment, without reflection."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy

from core.mesh.mesh import Array, Mesh, Points, Scalars


@dataclass(frozen=True, eq=False)
class Transform:
    """x -> scale * rotation @ x + translation."""

    rotation: Array
    translation: Array
    scale: float = 1.0

    def __call__(self, points: Points) -> Points:
        return points @ (self.scale * self.rotation.T) + self.translation

    def invert(self) -> "Transform":
        inverse_rotation = self.rotation.T
        return Transform(
            inverse_rotation, -inverse_rotation @ self.translation / self.scale, 1 / self.scale
        )

    def compose_with(self, outer: "Transform") -> "Transform":
        """Return the transform that applies `self` and then `outer`."""
        rotation = outer.rotation @ self.rotation
        return Transform(rotation, outer(self.translation), outer.scale * self.scale)


IDENTITY = Transform(np.eye(3), np.zeros(3))


def transform_mesh(mesh: Mesh, transform: Transform) -> Mesh:
    offsets = mesh.normal_offsets
    return replace(
        mesh,
        vertices=transform(mesh.vertices),
        normal_offsets=None if offsets is None else offsets @ transform.rotation.T,
    )


def create_scaling(factor: float) -> Transform:
    return Transform(np.eye(3), np.zeros(3), factor)


def create_motion_basis(points: Points, allow_scaling: bool, center: Array | None = None) -> Array:
    """Return (V, 3, K) displacements of small translations, rotations and optionally scaling."""
    centered = points - (points.mean(axis=0) if center is None else center)
    fields = [np.broadcast_to(axis, points.shape) for axis in np.eye(3)]
    fields += [np.cross(axis, centered) for axis in np.eye(3)]
    return np.stack(fields + [centered] * allow_scaling, axis=2)


def find_nearest_rotation(matrix: Array) -> Array:
    """The proper rotation closest to a (3, 3) matrix."""
    left, _, right = np.linalg.svd(matrix)
    return (left * [1, 1, np.sign(np.linalg.det(left @ right))]) @ right


class ProcrustesTarget:
    """Caches the terms of a (V, 3) `target` and (V,) `weights`, to align many sources to it."""

    def __init__(self, target: Points, weights: Scalars | None = None) -> None:
        weights = np.ones(len(target)) if weights is None else weights.astype(float)
        self._weights = weights / weights.sum()
        self._center = self._weights @ target
        weighted_offsets = (target - self._center).T * self._weights
        self._moment_matrix = np.vstack([weighted_offsets, self._weights])

    def fit_transform(self, source: Points, *, allow_scaling: bool = False) -> Transform:
        """Return the least-squares transform from `source` to the target (Umeyama 1991)."""
        source = np.asarray(source, float)
        # The weighted offsets sum to 0, so the covariance needs no centered `source`.
        moments = self._moment_matrix @ source
        covariance = moments[:3]
        source_center = moments[3]
        rotation = find_nearest_rotation(covariance)
        factor = 1.0
        if allow_scaling:
            centered = source - source_center
            factor = float((rotation * covariance).sum() / (self._weights @ centered**2).sum())
        return Transform(rotation, self._center - factor * rotation @ source_center, factor)


def fit_procrustes(
    source: Points, target: Points, weights: Scalars | None = None, *, allow_scaling: bool = False
) -> Transform:
    """Return the least-squares transform from `source` to `target`."""
    return ProcrustesTarget(target, weights).fit_transform(source, allow_scaling=allow_scaling)


def compute_procrustes_mean(
    shapes: Callable[[], Iterable[Points]], initial_mean: Points, weights: Scalars | None = None
) -> Points:
    """Return the generalized Procrustes mean (Gower 1975), in the frame of `initial_mean`.

    `shapes` is called once per iteration, so the shapes can be streamed from disk.
    """
    mean = initial_mean
    for _ in range(10):
        total = np.zeros(initial_mean.shape)
        shape_count = 0
        target = ProcrustesTarget(mean, weights)
        for shape in shapes():
            total += target.fit_transform(shape)(shape)
            shape_count += 1
        previous = mean
        mean = total / shape_count
        if np.abs(mean - previous).max() < 0.01:
            break
    return mean


def align_point_to_plane(
    source: Points, target: Points, normals: Points, weights: Scalars
) -> Transform:
    """Return the small rigid transform that minimizes point-to-plane distances to `target`."""
    transform = create_scaling(1)
    sqrt_weights = np.sqrt(weights)
    for _ in range(2):
        transformed = transform(source)
        jacobian = np.hstack([np.cross(transformed, normals), normals]) * sqrt_weights[:, None]
        residuals = np.sum((target - transformed) * normals, axis=1) * sqrt_weights
        rotation_vector, translation = np.split(np.linalg.lstsq(jacobian, residuals)[0], 2)
        transform = transform.compose_with(
            Transform(
                scipy.spatial.transform.Rotation.from_rotvec(rotation_vector).as_matrix(),
                translation,
            )
        )
    return transform
