from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from core.mesh.normals import compute_vertex_normals
from core.registration.register import register
from core.synthetic.population import get_built_in_population
from core.template.identity import (
    SAME_PERSON_THRESHOLD,
    compute_identity_descriptor,
    compute_similarity,
)
from core.template.template import Template, get_built_in_template
from tests.support.scan_factories import simulate_scan


def create_face(seed, label="neutral", max_age_years=100):
    population = get_built_in_population()
    rng = np.random.default_rng([7, seed])
    person = population.sample_person(rng)
    while person.attributes["age_years"] > max_age_years:
        person = population.sample_person(rng)
    head = population.create_head(person, population.sample_expression(person, label, rng))
    return get_built_in_template().subdivision @ head


def compute_descriptor(vertices, scanned=None, template=None):
    scanned = np.ones(len(vertices), bool) if scanned is None else scanned
    return compute_identity_descriptor(vertices, scanned, template or get_built_in_template())


@pytest.mark.parametrize("max_age_years", [4, 100])
def test_descriptor_separates_people_across_expressions(max_age_years):
    def compute_descriptors(label):
        return np.array(
            [compute_descriptor(create_face(seed, label, max_age_years)) for seed in range(8)]
        )

    neutral = compute_descriptors("neutral")
    smiling = compute_descriptors("happiness")
    is_match = compute_similarity(neutral, smiling) >= SAME_PERSON_THRESHOLD
    assert np.array_equal(is_match, np.eye(8))


def test_registered_scans_match_only_same_subject():
    registrations = [
        register(simulate_scan(seed, label).mesh)
        for seed, label in [(50, "neutral"), (50, "surprise"), (51, "neutral")]
    ]
    first, second, other = (
        compute_descriptor(registration.vertices, registration.scanned)
        for registration in registrations
    )
    assert compute_similarity(first, second) > SAME_PERSON_THRESHOLD
    assert compute_similarity(first, other) < SAME_PERSON_THRESHOLD


def test_descriptor_ignores_pose_unit_and_tangential_sliding(template: Template):
    face = create_face(0)
    expected = compute_descriptor(face)
    transformed = Rotation.from_rotvec([1, 2, 0.5]).apply(face) / 1000 + 3
    assert compute_descriptor(transformed) == pytest.approx(expected, abs=0.01)
    displaced = face + np.cross(compute_vertex_normals(face, template.triangles), [1, 0, 0])
    assert compute_similarity(compute_descriptor(displaced), expected) > 0.95


def test_descriptor_ignores_filled_vertices(template):
    face = create_face(0)
    scanned = template.vertices[:, 1] > -40
    filled = np.where(scanned[:, None], face, create_face(1) + 5)
    assert compute_descriptor(filled, scanned) == pytest.approx(
        compute_descriptor(face, scanned), abs=1e-4
    )
    assert not compute_descriptor(face, template.vertices[:, 1] > 40).any()


def test_descriptor_is_invariant_to_template_topology(template: Template, rng):
    order = rng.permutation(len(template.vertices))
    custom = replace(
        template,
        vertices=template.vertices[order],
        triangles=order.argsort()[template.triangles][:, ::-1],
        guide=template.vertices,
    )
    face = create_face(0)
    actual = compute_descriptor(face[order], template=custom)
    assert compute_similarity(actual, compute_descriptor(face)) > 0.99
