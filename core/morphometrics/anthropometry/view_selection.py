"""Select the standard view that shows a measurement best."""

import numpy as np

from core.mesh.mesh import Points, get_finite_mask

FRONTAL_KINDS = ("deviation", "deflection", "tilt")
"""The kinds of measurement that are defined in the frontal view."""


def select_view_name(polyline: Points, kind: str) -> str:
    """Return the view that foreshortens (N, 3) `polyline` least, with a preference for frontal.

    `polyline` is in the midsagittal frame.
    """
    points = polyline[get_finite_mask(polyline)]
    if kind in FRONTAL_KINDS or not len(points):
        return "frontal"
    width, height, depth = np.ptp(points, axis=0)
    is_straight = len(points) == 2
    if width < 0.3 * max(height, depth) and depth > (0.45 if is_straight else 0.1) * height:
        return "left_lateral" if points[:, 0].mean() > 10 else "right_lateral"
    return "submental" if depth > max(1.5 * height, 0.3 * width) else "frontal"
