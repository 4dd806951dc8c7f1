"""The sample scan that the window shows at start-up."""

from dataclasses import replace

import numpy as np

from core.mesh.mesh import Mesh
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import HIGH_QUALITY, ScanConditions, ScannerQuality, scan_head

SEED = 5


def create_sample_scan(seed: int = SEED, quality: ScannerQuality = HIGH_QUALITY) -> Mesh:
    """Return a simulated scan of a slightly smiling person from the built-in population."""
    rng = np.random.default_rng(seed)
    population = get_built_in_population()
    person = population.sample_person(rng, std_scale=0.8)
    head = population.create_head(
        person, population.get_action_strengths({"mouthSmile": 0.25, "cheekSquint": 0.1})
    )
    return scan_head(head, replace(quality, hole_fraction=0), ScanConditions(full_head=True), rng)
