"""Blend images or vertex colors."""

from collections.abc import Sequence

import numpy as np

from core.mesh.mesh import Array


def blend_colors(arrays: Sequence[Array], weights: Sequence[float]) -> Array:
    """Return the weighted mean of uint8 `arrays` of one shape. `weights[0]` is positive."""
    import cv2

    mean = arrays[0]
    fractions = weights / np.cumsum(weights)
    for array, fraction in zip(arrays[1:], fractions[1:], strict=True):
        mean = cv2.addWeighted(mean, 1 - fraction, array, fraction, 0)
    return mean
