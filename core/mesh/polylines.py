"""Polylines in which rows of NaN separate strokes."""

import numpy as np

from core.mesh.mesh import Array


def split_strokes(points: Array) -> list[Array]:
    """Return the nonempty runs of finite rows in (N, D) `points`."""
    parts = np.split(points, np.flatnonzero(np.isnan(points[:, 0])))
    finite_parts = (part[~np.isnan(part[:, 0])] for part in parts)
    return [part for part in finite_parts if len(part)]
