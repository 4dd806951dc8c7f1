"""Curves on the skin between landmarks."""

from itertools import pairwise

import numpy as np

from core.mesh.mesh import Array, Points
from core.mesh.normals import normalize_vectors
from core.mesh.spatial_query import MeshQuery

SEGMENT_COUNT = 32
RAY_START_RATIO = 0.6
"""Rays start this fraction of the chord's length in front of it, to pass no other feature."""


def trace_arc(points: Points, skin: MeshQuery, measurable: Array, anterior: Array) -> Points | None:
    """Return the curve on `skin` through `points` that is straight when seen from `anterior`.

    Return None if it leaves the vertices in the (V,) mask `measurable`.
    """
    curves = [points[:1]]
    for start, end in pairwise(points):
        chord = end - start
        along = normalize_vectors(chord)
        outward = normalize_vectors(anterior - along * (anterior @ along))
        length = float(np.linalg.norm(chord))
        if not length or not outward.any():
            return None
        origins = (
            np.linspace(start, end, SEGMENT_COUNT + 1)[1:-1] + RAY_START_RATIO * length * outward
        )
        depths, triangle_indices = skin.cast_rays(origins, -outward, 2 * RAY_START_RATIO * length)
        if (
            np.isnan(depths).any()
            or not measurable[skin.triangles[triangle_indices]].any(axis=1).all()
        ):
            return None
        curves += [origins - np.outer(depths, outward), end[None]]
    return np.concatenate(curves)
