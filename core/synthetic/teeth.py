"""ICT-FaceKit's teeth and gums, placed in a head of the population."""

import numpy as np

from core.mesh.align import fit_procrustes
from core.mesh.mesh import Array, Points
from core.synthetic.population import get_built_in_population


def place_teeth(head: Points) -> Points:
    """Return the (T, 3) vertices of the population's teeth in the (C, 3) coarse `head`."""
    population = get_built_in_population()
    x, y, z = population.mean.T

    def select_band(bottom_mm: float, top_mm: float, half_width_mm: float) -> Array:
        return (np.abs(x) < half_width_mm) & (z > 0) & (y > bottom_mm) & (y < top_mm)

    is_skull = select_band(-30, 12, 45)
    skull_pose = fit_procrustes(population.mean[is_skull], head[is_skull], allow_scaling=True)
    offsets = head - skull_pose(population.mean)
    upper_offset = np.zeros(3)
    lower_offset = offsets[select_band(-88, -68, 25)].mean(axis=0)
    # Each arch recedes as far as any skin in front of it, so that it never shows through.
    upper_offset[2] = offsets[select_band(-44, -30, 18), 2].min()
    lower_offset[2] = min(offsets[select_band(-66, -49, 18), 2].min(), upper_offset[2])
    teeth = population.teeth
    return skull_pose(teeth.vertices) + np.where(
        teeth.is_lower[:, None], lower_offset, upper_offset
    )
