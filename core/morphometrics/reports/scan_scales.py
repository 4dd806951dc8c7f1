"""The color scales and the z-score threshold that the scan report and the window share."""

import numpy as np

from core.mesh.mesh import Scalars
from core.reporting.color_scales import ColorScale, create_signed_scale
from core.reporting.colormaps import select_color_scale_mm

Z_SCORE_SCALE = create_signed_scale("z-score", 4)
Z_SCORE_THRESHOLD = 2


def is_extreme_z_score(z_score: float) -> bool:
    """Return True if `z_score`, printed with one decimal, reaches ±Z_SCORE_THRESHOLD."""
    return bool(round(abs(z_score), 1) >= Z_SCORE_THRESHOLD)


def create_asymmetry_scale(asymmetry_mm: Scalars) -> ColorScale:
    limit_mm = select_color_scale_mm(max(2, np.nanquantile(np.abs(asymmetry_mm), 0.95)))
    return create_signed_scale("Distance to the mirror image, mm", limit_mm)
