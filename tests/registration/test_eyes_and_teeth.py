import numpy as np
import pytest

from core.mesh.normals import compute_area_vectors
from core.registration.eyelids import compute_lid_gaps_mm, join_closed_eyelids
from core.registration.register import register
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import ScanConditions, scan_head
from tests.support.scan_factories import COARSE_QUALITY, simulate_scan


def measure_backward_eye_area_mm2(vertices, template):
    """Return the frontal area of the triangles around the eyes that face into the head."""
    centers = template.vertices[template.landmarks[36:48]].reshape(2, 6, 3).mean(axis=1)
    offsets = template.vertices[template.triangles[:, 0], None, :2] - centers[:, :2]
    is_near = (np.linalg.norm(offsets / [15, 7], axis=2) < 1).any(axis=1)
    return -compute_area_vectors(vertices, template.triangles[is_near])[:, 2].clip(max=0).sum()


def test_crossed_lids_are_joined_and_an_open_eye_is_unchanged(template):
    population = get_built_in_population()
    blink = population.actions[population.action_names == "eyeBlinkLeft"][0]
    winking = template.subdivision @ (population.mean + 1.15 * blink)

    joined = join_closed_eyelids(winking)

    is_right = template.vertices[:, 0] < 0
    assert np.array_equal(joined[is_right], winking[is_right])
    assert compute_lid_gaps_mm(winking[template.landmarks])[1] < 0
    assert 0 < compute_lid_gaps_mm(joined[template.landmarks])[1] < 1.5
    before_mm2 = measure_backward_eye_area_mm2(winking, template)
    assert measure_backward_eye_area_mm2(joined, template) < 0.4 * before_mm2


@pytest.mark.parametrize(("label", "min_mm", "max_mm"), [("asleep", 0, 2), ("neutral", 4, 12)])
def test_lid_gap_follows_the_scan(label, min_mm, max_mm):
    gaps_mm = compute_lid_gaps_mm(register(simulate_scan(7, label).mesh).landmarks)
    assert min_mm < gaps_mm.min()
    assert gaps_mm.max() < max_mm


def test_teeth_are_not_taken_for_lips(template, rng):
    population = get_built_in_population()
    actions = {"mouthSmile": 0.7, "mouthUpperUp": 0.5, "mouthLowerDown": 0.5}
    head = population.create_head(
        population.sample_person(rng), population.get_action_strengths(actions)
    )
    expected = (template.subdivision @ head)[template.landmarks[[62, 66]]]

    registration = register(scan_head(head, COARSE_QUALITY, ScanConditions(), rng))

    actual = registration.to_scan(registration.landmarks)[[62, 66]]
    assert np.ptp(expected[:, 1]) > 5
    assert np.linalg.norm(actual - expected, axis=1).max() < 2
