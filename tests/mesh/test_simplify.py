from dataclasses import replace

import numpy as np
import pytest

from core.mesh.colors import interpolate_colors
from core.mesh.graph import find_boundary_edges
from core.mesh.mesh import Mesh
from core.mesh.simplify import simplify_mesh
from core.mesh.spatial_query import MeshQuery
from tests.support.textured_meshes import apply_pattern_texture, compute_pattern_colors


# The pattern changes by up to 33 levels per mm. A triangle across a seam shifts it by its own size.
@pytest.mark.parametrize(("keep_boundary", "max_error"), [(True, 60), (False, 100)])
def test_simplified_mesh_keeps_its_colors_on_both_sides_of_a_seam(
    template, keep_boundary, max_error
):
    mesh = apply_pattern_texture(template.vertices, template.triangles)
    result = simplify_mesh(mesh, 0.3, keep_boundary)
    assert len(result.triangles) == pytest.approx(0.3 * len(mesh.triangles), rel=0.05)
    assert result.texture.image is mesh.texture.image
    indices = np.arange(len(result.triangles))
    colors = interpolate_colors(result, indices, np.full((len(indices), 3), 1 / 3))
    expected = compute_pattern_colors(result.vertices[result.triangles].mean(axis=1))
    errors = np.abs(colors.astype(int) - expected).max(axis=1)
    assert errors.mean() < 8
    assert errors.max() < max_error
    assert len(find_boundary_edges(result.triangles)) <= len(find_boundary_edges(mesh.triangles))


def test_simplification_drops_non_finite_vertices_and_keeps_values(template):
    vertices = template.vertices.copy()
    vertices[0] = np.nan
    mesh = apply_pattern_texture(vertices, template.triangles)
    result = simplify_mesh(replace(mesh, values={"height": vertices[:, 1]}), 0.5)
    assert np.isfinite(result.texture.corner_uv).all()
    assert np.abs(result.values["height"] - result.vertices[:, 1]).max() < 3


def test_strong_simplification_reaches_its_target_and_stays_on_the_surface(template):
    result = simplify_mesh(Mesh(template.vertices, template.triangles), 0.05, keep_boundary=False)
    assert len(result.triangles) == pytest.approx(0.05 * len(template.triangles), rel=0.05)
    centroids = result.vertices[result.triangles].mean(axis=1)
    closest = MeshQuery(template.vertices, template.triangles).find_closest_points(centroids)
    assert closest.distances.mean() < 0.3
