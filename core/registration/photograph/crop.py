"""A rotated square region of an image, as the input of a network."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from core.mesh.mesh import Array

MAX_SUPERSAMPLING = 4


@dataclass(frozen=True, eq=False)
class Crop:
    """Positions are x to the right and y down, in pixels from the image's top left corner."""

    center: Array
    side: float
    angle: float = 0.0
    """Of the crop's x axis, in radians clockwise from the image's."""

    @property
    def axes(self) -> Array:
        """(2, 2) the crop's x and y axes as unit rows."""
        cosine = math.cos(self.angle)
        sine = math.sin(self.angle)
        return np.array([[cosine, sine], [-sine, cosine]])

    def convert_to_image(self, points: Array) -> Array:
        """Return the image positions of (..., 2) `points`, which span the crop from 0 to 1."""
        return self.center + self.side * (points - 0.5) @ self.axes

    def sample_image(self, image: Array, size: int) -> Array:
        """Return (size, size, 3) antialiased pixels of `image`, which is black outside."""
        sample_count = size * min(max(round(self.side / size), 1), MAX_SUPERSAMPLING)
        # OpenCV's integer coordinates are pixel centers.
        origin = self.convert_to_image(np.full(2, 0.5 / sample_count)) - 0.5
        matrix = np.column_stack([self.axes.T * self.side / sample_count, origin])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        samples = cv2.warpAffine(image, matrix, (sample_count, sample_count), flags=flags)
        return cv2.resize(samples, (size, size), interpolation=cv2.INTER_AREA)
