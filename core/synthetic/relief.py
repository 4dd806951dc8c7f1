"""Skin relief that is too fine for the population's coarse head."""

from dataclasses import dataclass

import numpy as np

from core.mesh.mesh import Array, Points
from core.mesh.normals import normalize_vectors
from core.template.point_sampling import VIEWPOINT

RELIEF_BANDS = [(8.0, 0.1), (3.5, 0.07), (1.8, 0.025)]
"""The correlation length and the typical height of each band, in mm."""
WAVES_PER_BAND = 16


@dataclass(frozen=True, eq=False)
class Relief:
    """A random function of position, so it displaces any mesh of one head alike."""

    frequencies: Array
    """(3, K) radians per mm."""
    phases: Array
    amplitudes_mm: Array

    def displace_points(self, points: Points) -> Points:
        """Return (N, 3) `points` of an upright head, displaced away from its center."""
        waves = np.sin(points.astype(np.float32) @ self.frequencies + self.phases)
        outward = normalize_vectors(points - np.array(VIEWPOINT))
        return points + (waves @ self.amplitudes_mm)[:, None] * outward


def sample_relief(rng: np.random.Generator) -> Relief:
    """Return the relief of one person, from smooth to deeply lined."""
    lengths_mm, heights_mm = np.repeat(RELIEF_BANDS, WAVES_PER_BAND, axis=0).T
    gain = rng.lognormal(-0.1, 0.5)
    return Relief(
        frequencies=rng.normal(0, 0.7 / lengths_mm, (3, len(lengths_mm))).astype(np.float32),
        phases=rng.uniform(0, 2 * np.pi, len(lengths_mm)).astype(np.float32),
        amplitudes_mm=(gain * heights_mm * (2 / WAVES_PER_BAND) ** 0.5).astype(np.float32),
    )
