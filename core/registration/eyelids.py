"""Join the lids of a closed eye, which a linear model leaves crossed or cracked."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from core.mesh.mesh import Array, Points
from core.mesh.spatial_query import MeshQuery
from core.template.template import get_built_in_template

UPPER_LIDS = [[37, 38], [43, 44]]
LOWER_LIDS = [[41, 40], [47, 46]]
EYE_CORNERS = [[36, 39], [42, 45]]
"""Landmarks of the right and the left eye, in the order of increasing x."""
CLOSED_EYE_MM = 2.0
LID_MARGIN_MM = 1.5
"""The seam includes this much of each lid."""
MIN_SEAM_HEIGHT_MM = 1.0


@dataclass(frozen=True, eq=False)
class _Seam:
    """The N vertices between two lids. Each lies between one anchor point on either lid."""

    vertex_indices: Array
    anchor_corners: Array
    anchor_weights: Array
    """(2, N, 3), like `anchor_corners`: barycentric points on the upper and the lower lid."""
    heights: Array
    """(N, 1) from -0.5 at the lower anchor to 0.5 at the upper one."""


@cache
def _get_seam(eye_index: int) -> _Seam:
    from scipy.interpolate import PchipInterpolator  # slow to import, and most eyes are open

    template = get_built_in_template()
    first, last = EYE_CORNERS[eye_index]
    upper = template.landmarks[[first, *UPPER_LIDS[eye_index], last]]
    lower = template.landmarks[[first, *LOWER_LIDS[eye_index], last]]
    u, v = template.uv.T
    margin = LID_MARGIN_MM * np.ptp(u[upper]) / np.ptp(template.vertices[upper, 0])
    # v increases downwards.
    top = PchipInterpolator(u[upper], v[upper], extrapolate=False)(u) - margin
    bottom = PchipInterpolator(u[lower], v[lower], extrapolate=False)(u) + margin
    indices = np.flatnonzero((v > top) & (v < bottom))
    anchors = np.column_stack([np.tile(u[indices], 2), np.append(top[indices], bottom[indices])])
    layout = MeshQuery(np.pad(template.uv, [(0, 0), (0, 1)]), template.triangles)
    closest = layout.find_closest_points(np.pad(anchors, [(0, 0), (0, 1)]))
    heights = ((bottom + top - 2 * v) / (bottom - top))[indices, None]
    return _Seam(
        indices,
        template.triangles[closest.triangle_indices].reshape(2, -1, 3),
        closest.barycentric_weights.reshape(2, -1, 3),
        # The eyeball takes little of the seam's height, so that the lid margins nearly touch.
        0.15 * heights + 0.35 * heights**5,
    )


def compute_lid_gaps_mm(landmarks: Points) -> Array:
    """Return (2,) the openings of the right and the left eye, for (68, 3) upright `landmarks`."""
    return (landmarks[UPPER_LIDS, 1] - landmarks[LOWER_LIDS, 1]).mean(axis=1)


def join_closed_eyelids(vertices: Points) -> Points:
    """Return upright built-in template `vertices` with each closed eye as one unfolded strip."""
    gaps_mm = compute_lid_gaps_mm(vertices[get_built_in_template().landmarks])
    vertices = vertices.copy()
    for eye_index in np.flatnonzero(gaps_mm < CLOSED_EYE_MM).tolist():
        seam = _get_seam(eye_index)
        upper, lower = np.einsum(
            "snc,sncd->snd", seam.anchor_weights, vertices[seam.anchor_corners]
        )
        spans = upper - lower
        spans[:, 1] = spans[:, 1].clip(MIN_SEAM_HEIGHT_MM)
        vertices[seam.vertex_indices] = (upper + lower) / 2 + seam.heights * spans
    return vertices
