"""Remove rigid head motion from a change of expression."""

import numpy as np

from core.mesh.align import fit_procrustes
from core.mesh.mesh import Points
from core.template.template import REGIONS, Template

RIGID_REGIONS = ("forehead", "nose", "eyes")
ROBUST_SCALE_MM = 0.3
ITERATION_COUNT = 4


def stabilize_head(vertices: Points, reference: Points, template: Template) -> Points:
    """Return (V, 3) `vertices` rigidly aligned to `reference` on RIGID_REGIONS.

    Alignment to the mean face raises the skull when the jaw opens; this undoes that motion.
    """
    region_indices = [REGIONS.index(name) for name in RIGID_REGIONS]
    rigid_areas = template.areas * np.isin(template.regions, region_indices)
    weights = rigid_areas
    for _ in range(ITERATION_COUNT):
        vertices = fit_procrustes(vertices, reference, weights)(vertices)
        weights = rigid_areas / (ROBUST_SCALE_MM**2 + ((vertices - reference) ** 2).sum(axis=1))
    return vertices
