"""A perspective camera that looks at a face."""

from dataclasses import dataclass

import numpy as np

from core.mesh.mesh import Array, Points

IMAGE_AXES = np.array([1.0, -1.0, 1.0])
"""Multiplies a vector to convert between y up and y down."""


@dataclass(frozen=True, eq=False)
class Camera:
    """Its optical axis passes through the origin of the face's frame."""

    rotation: Array
    """(3, 3) from the face's frame to the view's: x right, y up and z toward the camera."""
    center: Array
    """(2,) the origin's position in pixels from the image's top left corner."""
    pixels_per_mm: float
    """At the depth of the origin."""
    inverse_distance: float
    """1 / mm from the camera to the origin."""

    @property
    def position(self) -> Array:
        """(3,) in the face's frame."""
        return self.rotation[2] / self.inverse_distance

    @property
    def angles(self) -> Array:
        """The face's (yaw, pitch) in radians, whatever its roll."""
        x, y, z = self.rotation[2]
        return np.array([np.arctan2(-x, z), np.arcsin(y)])

    def project_points(self, points: Points) -> Array:
        """Return the (N, 2) pixel positions of (N, 3) `points` in the face's frame."""
        view_points = points @ self.rotation.T
        scales = self.pixels_per_mm / (1 - self.inverse_distance * view_points[:, 2:])
        return self.center + (view_points * IMAGE_AXES)[:, :2] * scales
