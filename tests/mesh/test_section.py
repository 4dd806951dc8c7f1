import numpy as np
import pytest
from scipy.spatial import ConvexHull

from core.mesh.normals import normalize_vectors
from core.mesh.section import compute_plane_section

UP = np.array([0.0, 1.0, 0.0])


@pytest.fixture
def sphere(rng):
    vertices = 10 * normalize_vectors(rng.normal(size=(3000, 3)))
    return vertices, ConvexHull(vertices).simplices


def compute_length(polyline):
    return np.linalg.norm(np.diff(polyline, axis=0), axis=1).sum()


def test_sphere_section_is_one_closed_circle(sphere):
    (circle,) = compute_plane_section(*sphere, 6 * UP, UP)
    assert np.allclose(circle[:, 1], 6)
    assert np.array_equal(circle[0], circle[-1])
    assert compute_length(circle) == pytest.approx(2 * np.pi * 8, rel=0.01)


def test_gap_splits_section_into_open_polylines(sphere):
    vertices, triangles = sphere
    is_beside_gap = np.abs(vertices[triangles, 0].mean(axis=1)) > 5
    arcs = compute_plane_section(vertices, triangles[is_beside_gap], 0 * UP, UP)
    assert list(map(compute_length, arcs)) == pytest.approx([20 * np.pi / 3] * 2, rel=0.08)


def test_plane_outside_mesh_has_no_section(sphere):
    assert compute_plane_section(*sphere, 11 * UP, UP) == []
