import subprocess
import sys

import igl
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from core.mesh.align import Transform, compute_procrustes_mean, fit_procrustes
from core.mesh.mesh import Mesh, Texture
from core.mesh.normals import (
    VertexNormalOperator,
    compute_vertex_areas,
    compute_vertex_normals,
    normalize_vectors,
)
from core.mesh.render_buffers import build_render_buffers
from core.mesh.smoothing import HeatSmoother
from core.mesh.spatial_query import MeshQuery
from core.mesh.subdivide import build_catmull_clark_matrix
from tests.support.scan_factories import create_sphere


def create_random_transform(rng, scale=1.0):
    return Transform(Rotation.random(rng=rng).as_matrix(), rng.normal(0, 100, 3), scale)


@given(st.integers(0, 10**6), st.floats(1e-3, 1e3))
def test_procrustes_recovers_known_transform(seed, scale):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(20, 3))
    expected = create_random_transform(rng, scale)
    actual = fit_procrustes(points, expected(points), allow_scaling=True)
    assert np.allclose(actual.rotation, expected.rotation)
    assert np.allclose(expected.compose_with(actual.invert())(points), points)


def test_procrustes_excludes_reflection_and_scaling(rng):
    points = rng.normal(size=(20, 3))
    actual = fit_procrustes(points, 3 * points * [-1, 1, 1])
    assert np.linalg.det(actual.rotation) == pytest.approx(1)
    assert actual.scale == 1


def test_procrustes_mean_recovers_shape_from_rigid_copies(rng):
    shape = rng.normal(0, 30, (50, 3))
    copies = [create_random_transform(rng)(shape) for _ in range(6)]
    mean = compute_procrustes_mean(lambda: copies, shape + rng.normal(0, 3, shape.shape))
    assert np.allclose(fit_procrustes(mean, shape)(mean), shape)


def test_sphere_normals_and_area_match_analytic_values():
    sphere_mesh = create_sphere()
    assert np.allclose(
        compute_vertex_normals(sphere_mesh.vertices, sphere_mesh.triangles),
        normalize_vectors(sphere_mesh.vertices),
        atol=0.01,
    )
    assert compute_vertex_areas(sphere_mesh.vertices, sphere_mesh.triangles).sum() == pytest.approx(
        4 * np.pi * 90**2, rel=0.01
    )


def test_sphere_queries_match_analytic_distances():
    sphere_mesh = create_sphere()
    surface = MeshQuery(sphere_mesh.vertices, sphere_mesh.triangles)
    distance, triangle = surface.cast_rays(
        np.array([[1.0, 2, 200], [95, 0, 200]]), np.array([0, 0, -1])
    )
    assert distance[0] == pytest.approx(110, abs=0.2)
    assert np.isnan(distance[1])
    assert triangle[1] == -1
    assert surface.find_closest_points(np.array([[0, 100, 0]])).distances == pytest.approx(
        [10], abs=0.2
    )


def test_catmull_clark_moves_cube_corner_to_five_ninths():
    corners = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
    quads = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    subdivision, fine_quads = build_catmull_clark_matrix(np.array(quads), 1)
    assert len(fine_quads) == 24
    assert np.allclose((subdivision @ corners)[:8], 5 / 9 * corners)


def test_heat_smoother_preserves_constants_and_fills_gaps():
    sphere_mesh = create_sphere()
    smoother = HeatSmoother(sphere_mesh.vertices, sphere_mesh.triangles, 10)
    values = np.full((len(sphere_mesh.vertices), 1), 7.0)
    assert np.allclose(smoother(values), 7)
    known = sphere_mesh.vertices[:, 2] < 88
    assert np.allclose(
        smoother.smooth_weighted(values * known[:, None], known, min_weight=1e-3), 7, atol=1e-3
    )


def test_render_buffers_preserve_corner_positions_and_uv(rng):
    vertices = rng.normal(size=(4, 3))
    triangles = np.array([[0, 1, 2], [0, 2, 3]])
    uv = rng.random((2, 3, 2)).astype(np.float32)
    result = build_render_buffers(
        Mesh(vertices, triangles, texture=Texture(np.zeros((2, 2, 3), np.uint8), uv))
    )
    assert np.array_equal(result.vertices[result.triangles], vertices[triangles])
    assert np.array_equal(result.uv[result.triangles], uv)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_closest_points_match_reference_implementation(rng, offset):
    vertices = rng.normal(size=(40, 3)) + offset
    triangles = rng.integers(40, size=(60, 3))
    triangles[:3] = [[1, 1, 1], [2, 2, 3], [4, 5, 5]]
    points = 2 * rng.normal(size=(300, 3)) + offset
    actual = MeshQuery(vertices, triangles).find_closest_points(points)
    squared = igl.point_mesh_squared_distance(points, vertices, triangles)[0]
    assert np.allclose(actual.distances, np.sqrt(squared), atol=1e-5)
    corners = vertices[triangles[actual.triangle_indices]]
    assert np.allclose(
        np.einsum("nc,ncd->nd", actual.barycentric_weights, corners), actual.points, rtol=1e-12
    )
    assert actual.barycentric_weights.min() > -1e-12


def test_mesh_query_alive_at_exit_prints_no_warning():
    code = """
import gc, numpy as np
from core.mesh.spatial_query import MeshQuery
cycle = [MeshQuery(np.eye(3), np.array([[0, 1, 2]]))]
cycle += [cycle, cycle[0].find_closest_points(np.zeros((1, 3)))]
gc.freeze()
"""
    completed_process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (completed_process.returncode, completed_process.stderr) == (0, "")


def test_normal_operator_matches_vertex_normals(template):
    operator = VertexNormalOperator(template.triangles, len(template.vertices))
    actual = operator.compute_normals(template.vertices.T.astype(np.float32)).T
    expected = compute_vertex_normals(template.vertices, template.triangles)
    assert np.allclose(actual, expected, atol=1e-3)
