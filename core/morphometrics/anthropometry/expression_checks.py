"""Detect departures from the rest position that Farkas's landmarks assume."""

from dataclasses import dataclass

import numpy as np

from core.mesh.align import Transform
from core.morphometrics.anthropometry.face_surface import FaceSurface
from core.morphometrics.anthropometry.landmark_definitions import SIDE_NAMES
from core.morphometrics.anthropometry.landmark_search import INNER_LIP_MIDPOINTS
from core.registration.eyelids import compute_lid_gaps_mm
from core.template.identity import estimate_expression_offsets, load_identity_model
from core.template.template import REGIONS, get_built_in_template

MIN_OPEN_EYE_MM = 3.0
MAX_CLOSED_LIP_GAP_MM = 2.0
MAX_NEUTRAL_MOUTH_MM = 4.3
"""Bounds the root mean square of the mouth's estimated expression; a slight smile stays below."""
MOUTH_LANDMARKS = (
    *("ls", "sto", "li", "sl"),
    *(f"{stem}_{side}" for stem in ("al", "ac", "sbal", "cph", "ch") for side in SIDE_NAMES),
)


@dataclass(frozen=True)
class ExpressionEffect:
    reason: str
    undefined_landmarks: tuple[str, ...] = ()
    displaced_landmarks: tuple[str, ...] = ()


def find_shut_eyes_and_parted_lips(
    surface: FaceSurface, to_midsagittal: Transform
) -> list[ExpressionEffect]:
    """Return an effect for each shut eye, and one for parted lips."""
    ibug_points = to_midsagittal(surface.vertices[get_built_in_template().landmarks])
    effects = [
        ExpressionEffect(f"the {SIDE_NAMES[side]} eye is shut", (f"ps_{side}", f"pi_{side}"))
        for side, gap_mm in zip(SIDE_NAMES, compute_lid_gaps_mm(ibug_points), strict=True)
        if gap_mm < MIN_OPEN_EYE_MM
    ]
    upper_y, lower_y = ibug_points[INNER_LIP_MIDPOINTS, 1]
    if upper_y - lower_y > MAX_CLOSED_LIP_GAP_MM:
        effects.append(ExpressionEffect("the lips are parted", ("sto",), ("li", "sl", "pg", "gn")))
    return effects


def find_mouth_expression(surface: FaceSurface) -> list[ExpressionEffect]:
    """Return one effect if the mouth has a marked expression, such as a smile, or else none."""
    template = get_built_in_template()
    is_mouth = template.regions[load_identity_model().vertex_indices] == REGIONS.index("mouth")
    offsets = estimate_expression_offsets(surface.vertices, surface.scanned, template)[is_mouth]
    if np.sqrt(np.vecdot(offsets, offsets).mean()) <= MAX_NEUTRAL_MOUTH_MM:
        return []
    return [ExpressionEffect("the mouth does not look at rest", (), MOUTH_LANDMARKS)]
