import numpy as np

from core.mesh.spatial_query import MeshQuery
from core.synthetic.head_augmentation import get_head_subdivision
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import subdivide_head


def measure_visible_teeth_mm2(head):
    surface = subdivide_head(head)
    x, y = np.mgrid[-40:40, -90:-15].reshape(2, -1)
    origins = np.column_stack([x, y, np.full(len(x), 100.0)])
    query = MeshQuery(surface.vertices, surface.triangles)
    _, triangle_indices = query.cast_rays(origins, np.array([0, 0, -1.0]))
    return np.sum(triangle_indices >= len(get_head_subdivision()[1]))


def test_teeth_show_only_between_parted_lips(rng):
    population = get_built_in_population()
    parted = population.get_action_strengths(
        {"jawOpen": 0.15, "mouthUpperUp": 0.5, "mouthLowerDown": 0.5}
    )
    people = [population.sample_person(rng) for _ in range(12)]
    closed_mm2, parted_mm2 = (
        [measure_visible_teeth_mm2(population.create_head(person, strengths)) for person in people]
        for strengths in (0 * parted, parted)
    )
    assert max(closed_mm2) < 10
    assert np.median(parted_mm2) > 60
