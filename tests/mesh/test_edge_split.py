from dataclasses import replace

import numpy as np
import pytest

from core.mesh.edge_split import create_refinement, merge_refinement, separate_corners, split_edges
from core.mesh.graph import find_boundary_edges
from core.mesh.mesh import Texture
from core.mesh.normals import compute_vertex_areas
from tests.support.scan_factories import create_sphere


def test_splitting_keeps_the_surface_closed_and_interpolates_its_texture():
    sphere = create_sphere()
    corner_uv = sphere.vertices[sphere.triangles, :2] / 200 + 0.5
    sphere = replace(sphere, texture=Texture(np.zeros((2, 2, 3), np.uint8), corner_uv))
    refinement = create_refinement(sphere, np.arange(len(sphere.triangles)))
    starts, ends = refinement.get_edge_endpoints()
    # The choice depends on the midpoint, so that triangles have from 0 to 3 split edges.
    is_split = np.sin((starts + ends) @ [3.1, 5.7, 7.3]) > 0

    mesh = merge_refinement(sphere, split_edges(refinement, np.where(is_split, 0.5, np.nan)))

    assert set(is_split.sum(axis=1)) == {0, 1, 2, 3}
    assert len(mesh.triangles) == len(sphere.triangles) + is_split.sum()
    assert np.array_equal(mesh.vertices[: len(sphere.vertices)], sphere.vertices)
    assert not len(find_boundary_edges(mesh.triangles))
    assert compute_vertex_areas(mesh.vertices, mesh.triangles).sum() == pytest.approx(
        compute_vertex_areas(sphere.vertices, sphere.triangles).sum()
    )
    expected_uv = mesh.vertices[mesh.triangles, :2] / 200 + 0.5
    assert np.allclose(mesh.texture.corner_uv, expected_uv, atol=1e-6)


def test_separated_corners_share_no_vertex_across_labels():
    sphere = create_sphere()
    labels = (sphere.vertices[sphere.triangles, 1].mean(axis=1) > 10)[:, None].repeat(3, axis=1)
    refinement = create_refinement(sphere, np.arange(len(sphere.triangles)))

    separated, vertex_labels = separate_corners(refinement, labels.astype(int))

    assert np.array_equal(vertex_labels[separated.triangles], labels)
    assert np.array_equal(
        separated.vertices[separated.triangles], sphere.vertices[sphere.triangles]
    )
