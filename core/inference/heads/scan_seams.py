"""Find the lines on a scan where closed lips or lids meet, and where open lips end."""

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d, maximum_filter1d

from core.inference.heads.scan_view import FrontView
from core.mesh.mesh import Array, Points, Scalars

SEARCH_RANGE_MM = 2.5
STEP_MM = 0.1
VALLEY_WIDTH_MM = 0.5
DEPTH_SCALE_MM = 0.25
LOG_BRIGHTNESS_SCALE = 0.08
"""A valley this dark counts as much as one DEPTH_SCALE_MM deep."""
LIP_EDGE_DEPTH_MM = 2.0
OFFSET_PENALTY = 0.08
SLOPE_PENALTY = 4.0
"""Per mm², against a score of 1 per column for a valley of either scale."""


def compute_seam_offsets(seam: Points, view: FrontView) -> Scalars:
    """Return the (C,) mm in y from the (C, 3) `seam` to a deep, dark and smooth line beside it."""
    padding = round(3 * VALLEY_WIDTH_MM / STEP_MM)
    step_count = round(SEARCH_RANGE_MM / STEP_MM) + padding
    offsets_mm = STEP_MM * np.arange(-step_count, step_count + 1)
    points = seam[:, None] + offsets_mm[:, None] * [0, 1, 0]
    scores = _score_valleys(view.get_depths(points) / DEPTH_SCALE_MM)
    if (colors := view.get_colors(points)) is not None:
        scores += _score_valleys(np.log(colors.mean(axis=2) + 10) / LOG_BRIGHTNESS_SCALE)
    offsets_mm = offsets_mm[padding:-padding]
    costs = OFFSET_PENALTY * offsets_mm**2 - scores[:, padding:-padding]
    path = _find_cheapest_path(costs, SLOPE_PENALTY * (offsets_mm - offsets_mm[:, None]) ** 2)
    return gaussian_filter1d(offsets_mm[path], 2.5, mode="nearest")


def compute_lip_insets(margin: Points, direction: int, view: FrontView) -> Scalars:
    """Return the (C,) mm along y, in `direction` 1 or -1, from `margin` to the lip's scanned edge.

    The edge is where the surface ends or falls LIP_EDGE_DEPTH_MM; without one the inset is 0.
    """
    insets_mm = np.arange(0, SEARCH_RANGE_MM, STEP_MM)
    depths = view.get_depths(margin[:, None] + insets_mm[:, None] * [0, direction, 0])
    is_lip = depths > depths[:, :1] - LIP_EDGE_DEPTH_MM
    edges_mm = insets_mm[is_lip.argmin(axis=1)]
    return gaussian_filter1d(maximum_filter1d(edges_mm, 5), 2, mode="nearest")


def _score_valleys(values: Array) -> Array:
    """Return how far (C, N) `values` lie below their neighbors in a row, saturating at 2."""
    sigma = VALLEY_WIDTH_MM / STEP_MM
    curvatures = gaussian_filter(values, sigma, order=2, axes=1, truncate=6) * sigma**2
    return 2 * np.tanh(np.nan_to_num(curvatures))


def _find_cheapest_path(costs: Array, transition_costs: Array) -> Array:
    """Return one index per row of (C, N) `costs`, by the Viterbi algorithm."""
    totals = costs[0]
    predecessors = []
    for row in costs[1:]:
        candidates = totals + transition_costs
        predecessors.append(candidates.argmin(axis=1))
        totals = row + candidates.min(axis=1)
    path = [totals.argmin()]
    for indices in reversed(predecessors):
        path.append(indices[path[-1]])
    return np.array(path[::-1])
