"""Open the eyes of a scan that was taken with them shut.

Expression models keep shut eyes shut under every label, so raised brows open them instead.
"""

from functools import cache

import numpy as np

from core.inference.heads.scan_apertures import COLUMN_COUNT, Aperture
from core.mesh.mesh import Points
from core.registration.eyelids import EYE_CORNERS
from core.synthetic.population import get_built_in_population
from core.template.template import get_built_in_template

BROW_RISE_RANGE_MM = (1.5, 6.0)
"""Over this rise of the outer brow, the eye goes from shut to OPEN_EYE_MM.

On simulated scans, the starter's `surprise` gives 5.4 mm or more, and other labels 1.4 mm or less.
"""
OUTER_BROWS = ([17, 18, 19], [24, 25, 26])
OPEN_EYE_MM = 8.5
BLINK_ACTIONS = ("eyeBlinkRight", "eyeBlinkLeft")


@cache
def _get_opening_displacements(eye_index: int) -> Points:
    """Return the (V, 3) displacements of the template that reverse the blink of one eye."""
    population = get_built_in_population()
    (blink,) = population.actions[population.action_names == BLINK_ACTIONS[eye_index]]
    return -(get_built_in_template().subdivision @ blink)


def open_shut_eye(face_displacements: Points, aperture: Aperture, eye_index: int) -> Points:
    """Return (V, 3) `face_displacements` with the lids at `aperture` parted as its brow rises."""
    opening_displacements = _get_opening_displacements(eye_index)
    middle = slice(COLUMN_COUNT // 3, -COLUMN_COUNT // 3)
    parting_mm, blink_mm = (
        np.subtract(*aperture.sample_margins(displacements)[:, middle, 1]).mean()
        for displacements in (face_displacements, opening_displacements)
    )
    rises_mm = face_displacements[get_built_in_template().landmarks, 1]
    brow_rise_mm = rises_mm[OUTER_BROWS[eye_index]].mean() - rises_mm[EYE_CORNERS[eye_index]].mean()
    expected_mm = np.interp(brow_rise_mm, BROW_RISE_RANGE_MM, [0, OPEN_EYE_MM])
    strength = max(expected_mm - max(parting_mm, 0), 0) / blink_mm
    return face_displacements + strength * opening_displacements
