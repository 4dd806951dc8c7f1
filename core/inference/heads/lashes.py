"""Eyelashes as thin curved blades, which follow the lid margins."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from core.inference.heads.generated_parts import add_mirrored_triangles
from core.inference.heads.head_model import get_head_model
from core.mesh.align import Transform
from core.mesh.mesh import Array, Points, Scalars, Triangles
from core.mesh.normals import normalize_vectors

LASH_COLOR = (30, 22, 20)
LASH_COUNT = 70
MAX_LENGTH_MM = 6.0
HALF_WIDTHS_MM = (0.13, -0.13, 0.08, -0.08, 0)
LENGTH_FRACTIONS = (0, 0, 0.55, 0.55, 1)
"""Each lash has two vertices at its root, two in its middle and one at its tip."""


@dataclass(frozen=True, eq=False)
class _LashLayout:
    root_weights: Array
    """(LASH_COUNT, N) interpolates the vertices of a rim."""
    lengths_mm: Scalars
    direction_noise: Points


def get_lash_triangles() -> Triangles:
    first_indices = len(LENGTH_FRACTIONS) * np.arange(LASH_COUNT)[:, None, None]
    return add_mirrored_triangles(
        (first_indices + np.array([[0, 2, 1], [1, 2, 3], [2, 4, 3]])).reshape(-1, 3)
    )


def compute_lash_vertices(rims: Array, eyeballs: list[Transform]) -> Points:
    """Return the upper lashes for (2, N, 3) lid margins `rims` and the two `eyeballs`."""
    layout = _get_layout()
    fractions = np.array(LENGTH_FRACTIONS)[:, None]
    vertices = []
    for side, rim, eyeball in zip((-1, 1), rims, eyeballs, strict=True):
        roots = layout.root_weights @ eyeball.invert()(rim) * [side, 1, 1]
        normals = normalize_vectors(roots)
        # A lash turns further than its lid, so that it points down when the eye is closed.
        directions = normalize_vectors(
            normals * [0.8, 1.9, 1] - [0, 0.5, 0] + layout.direction_noise
        )
        curves = fractions * directions[:, None] + fractions**2 * [0.12, 0.42, -0.08]
        blades = (roots + 0.35 * normals)[:, None] + layout.lengths_mm[:, None, None] * curves
        blades[..., 0] += HALF_WIDTHS_MM
        vertices.append(eyeball(blades.reshape(-1, 3) * [side, 1, 1]))
    return np.vstack(vertices)


@cache
def _get_layout() -> _LashLayout:
    rng = np.random.default_rng(0)
    model = get_head_model()
    rim_x = model.skin_vertices[model.rim_indices[1], 0]
    upper_x = np.maximum.accumulate(rim_x[: rim_x.argmax() + 1])
    fractions = np.linspace(0.16, 0.96, LASH_COUNT) + rng.normal(0, 0.004, LASH_COUNT)
    positions = np.interp(upper_x[0] + fractions * np.ptp(upper_x), upper_x, range(len(upper_x)))
    weights = (1 - np.abs(positions[:, None] - np.arange(len(rim_x)))).clip(0)
    lengths_mm = MAX_LENGTH_MM * np.interp(fractions, [0.15, 0.45, 0.8, 1], [0.35, 0.85, 1, 0.7])
    return _LashLayout(
        weights,
        lengths_mm * rng.uniform(0.7, 1, LASH_COUNT),
        rng.normal(0, [0.1, 0.13, 0], (LASH_COUNT, 3)),
    )
