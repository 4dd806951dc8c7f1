from dataclasses import replace

import numpy as np
import pytest

from core.editing import clean
from core.editing.holes import fill_holes
from core.editing.measure import create_measurement
from core.editing.selection import select_in_lasso, select_in_sphere
from core.errors import StudioError
from core.mesh.graph import find_boundary_edges
from core.mesh.mesh import Mesh
from core.mesh.normals import compute_area_vectors
from tests.editing.factories import EQUATOR_POINT, POLE, Z_AXIS, compute_radii, create_sphere


def test_vertex_selection_preserves_colors_and_texture_coordinates():
    sphere = create_sphere()
    polygon = np.array([[0.001, -1], [1, -1], [1, 1], [0.001, 1]])
    keep_mask = select_in_lasso(sphere.vertices[:, :2] / 60, polygon)
    hemisphere = clean.select_vertices(sphere, keep_mask)
    assert hemisphere.vertices[:, 0].min() >= 0
    assert np.array_equal(hemisphere.colors, sphere.colors[keep_mask])
    triangle_mask = keep_mask[sphere.triangles].all(axis=1)
    assert np.array_equal(hemisphere.texture.corner_uv, sphere.texture.corner_uv[triangle_mask])


def test_empty_vertex_selection_raises():
    sphere = create_sphere()
    with pytest.raises(StudioError, match="would remove all 2,562 vertices"):
        clean.select_vertices(sphere, np.zeros(len(sphere.vertices), bool))


def test_hole_filling_follows_curvature_marks_patch_and_keeps_outer_boundary():
    sphere = create_sphere()
    keep_mask = ~select_in_sphere(sphere.vertices, POLE, 12) & (sphere.vertices[:, 2] > 0)
    hemisphere = clean.select_vertices(sphere, keep_mask)
    result = fill_holes(hemisphere, max_diameter=1000)
    is_patch = ~result.values["scanned"]
    assert np.array_equal(result.vertices[~is_patch], hemisphere.vertices)
    assert np.abs(compute_radii(result)[is_patch] - 50).max() < 0.7
    assert result.vertices[find_boundary_edges(result.triangles), 2].max() < 10
    normals = compute_area_vectors(result.vertices, result.triangles)
    assert (np.sum(normals * result.vertices[result.triangles[:, 0]], axis=1) > 0).all()
    assert fill_holes(hemisphere, max_diameter=10) is hemisphere
    measurement = create_measurement("distance", np.array([POLE, EQUATOR_POINT]), result, Z_AXIS)
    assert measurement.surface_kind == "edited scan"


def test_small_components_are_removed():
    sphere = create_sphere()
    two_spheres = Mesh(
        np.vstack([sphere.vertices, sphere.vertices / 10 + 90]),
        np.vstack([sphere.triangles, sphere.triangles + len(sphere.vertices)]),
    )
    assert np.array_equal(clean.remove_small_components(two_spheres).vertices, sphere.vertices)


def test_smoothing_reduces_noise_without_shrinkage(rng):
    sphere = create_sphere()
    radial_noise = rng.normal(1, 0.01, (len(sphere.vertices), 1))
    noisy_sphere = replace(sphere, vertices=sphere.vertices * radial_noise)
    radii = compute_radii(clean.smooth_mesh(noisy_sphere))
    assert radii.mean() == pytest.approx(50, abs=0.1)
    assert radii.std() < 0.5 * compute_radii(noisy_sphere).std()


def test_decimation_preserves_shape_and_is_scale_invariant():
    sphere = create_sphere()
    result = clean.decimate_mesh(sphere)
    assert len(result.triangles) == pytest.approx(len(sphere.triangles) / 2, rel=0.02)
    assert np.abs(compute_radii(result) - 50).max() < 0.3
    scaled_result = clean.decimate_mesh(Mesh(sphere.vertices / 1024, sphere.triangles))
    assert np.allclose(1024 * scaled_result.vertices, result.vertices)


def test_decimation_rejects_disconnected_triangles():
    sphere = create_sphere()
    triangles = np.arange(sphere.triangles.size).reshape(-1, 3)
    with pytest.raises(StudioError, match="joined"):
        clean.decimate_mesh(Mesh(sphere.vertices[sphere.triangles.ravel()], triangles))


def test_flipping_winding_negates_normals():
    sphere = create_sphere()
    assert np.allclose(
        compute_area_vectors(sphere.vertices, clean.flip_winding(sphere).triangles),
        -compute_area_vectors(sphere.vertices, sphere.triangles),
    )
