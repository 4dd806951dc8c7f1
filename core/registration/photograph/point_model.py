"""A linear model of where the face mesh network puts its 468 points on a face of the population.

It includes the network's systematic errors, such as outline points that slide as the head turns,
and the covariance of its other errors. resources/recipes/photo_points.py estimates both.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

import resources
from core.mesh.mesh import Array, Points
from core.synthetic.population import get_built_in_population
from core.template.template import get_built_in_template

POINT_MODEL_PATH = resources.RESOURCE_DIRECTORY / "photo_points.npz"
IDENTITY_MODE_COUNT = 80


@dataclass(frozen=True, eq=False)
class PointModel:
    """Its K weights are IDENTITY_MODE_COUNT identity weights, then the actions' strengths."""

    vertex_indices: Array
    """(468,) the template vertex that each point follows."""
    mean: Points
    """(468, 3) mm, on the mean face from the front."""
    modes: Array
    """(K, 468, 3) mm per weight."""
    view_modes: Array
    """(N, 468, 3) mm per value of `compute_view_features`."""
    noise_mm: Array
    """(3,) the standard deviation of a point's independent error, along the view's axes."""
    noise_factors: Array
    """(R, 468 * 3) orthogonal rows F. In units of `noise_mm`, the errors' covariance is I + F'F."""
    action_mean: Array
    action_precision: Array
    """(A,) and (A, A): the Gaussian prior of the strengths."""


@cache
def get_point_model() -> PointModel:
    with np.load(POINT_MODEL_PATH) as stored:
        arrays = {name: stored[name].astype(np.float32) for name in stored}
    return PointModel(**arrays | {"vertex_indices": arrays["vertex_indices"].astype(int)})


def compute_view_features(angles: Array) -> Array:
    """Return the regressors of the network's bias at `angles`, the yaw and pitch in radians."""
    yaw, pitch = angles
    return np.array([yaw, pitch, yaw**2, pitch**2, yaw * pitch])


@cache
def get_head_modes() -> Array:
    """Return the (K, C, 3) modes of the coarse head that match a PointModel's weights."""
    population = get_built_in_population()
    return np.concatenate([population.identity[:IDENTITY_MODE_COUNT], population.actions])


def compute_vertex_modes(vertex_indices: Array) -> Array:
    """Return the (K, N, 3) modes at N vertices of the built-in template."""
    subdivision = get_built_in_template().subdivision[vertex_indices]
    return subdivision.toarray().astype(np.float32) @ get_head_modes()


def compute_displacements(weights: Array) -> Points:
    """Return the (V, 3) offsets in mm from the built-in template for (K,) `weights`."""
    offsets = np.tensordot(weights.astype(np.float32), get_head_modes(), 1)
    return get_built_in_template().subdivision @ offsets
