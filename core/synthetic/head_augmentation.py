"""Random hair and beards that make synthetic heads resemble scanned ones.

`canonical` is (..., 3): the position of each point on the mean head, in mm.
"""

from functools import cache

import numpy as np
from scipy import sparse

from core.mesh.mesh import Array, Points, Triangles
from core.mesh.subdivide import build_catmull_clark_matrix, triangulate_quads
from core.synthetic.population import get_built_in_population


@cache
def get_head_subdivision() -> tuple[sparse.csr_array, Triangles, Points]:
    """Return the (V, C) subdivision matrix, (F, 3) triangles and their mean-head centroids."""
    population = get_built_in_population()
    subdivision, quads = build_catmull_clark_matrix(population.quads, 2)
    triangles = triangulate_quads(quads)
    return subdivision, triangles, (subdivision @ population.mean)[triangles].mean(axis=1)


def _apply_smoothstep(values: Array) -> Array:
    clipped = values.clip(0, 1)
    return clipped**2 * (3 - 2 * clipped)


def sample_hair_coverage(canonical: Array, noise: Array, rng: np.random.Generator) -> Array:
    """Return coverage from 0 (skin) to 1 (hair). `noise` perturbs the random hairline."""
    x, y, z = np.moveaxis(canonical, -1, 0)
    front_mm = (
        y - rng.uniform(48, 100) + rng.normal(0, 0.12) * x - rng.uniform(0, 0.5) * z.clip(max=0)
    )
    sides_mm = np.minimum(-z - rng.uniform(35, 95), y - rng.uniform(-120, 40))
    hairline_mm = np.maximum(front_mm, sides_mm) + rng.uniform(0, 5) * noise
    return _apply_smoothstep(hairline_mm / rng.uniform(3, 25))


def sample_beard_coverage(canonical: Array, rng: np.random.Generator) -> Array:
    """Return coverage from 0 (skin) to 1 (full beard)."""
    x, y, z = np.moveaxis(canonical, -1, 0)
    below_cheeks_mm = rng.uniform(-30, -23) + 0.5 * (np.abs(x) - 25).clip(0) - y
    outside_lips_mm = 9 * (np.hypot(x / 25, (y + 47) / 8) - rng.uniform(0.6, 1.1))
    inside_jaw_mm = np.minimum(np.minimum(z + 62, y + 115), rng.uniform(35, 110) - np.abs(x))
    fullness = np.interp(y, [-75, -40], [1, 0.45])
    inside_mm = np.minimum(np.minimum(below_cheeks_mm, outside_lips_mm), inside_jaw_mm / 2)
    return _apply_smoothstep(inside_mm / rng.uniform(6, 20)) * fullness
