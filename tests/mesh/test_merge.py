import numpy as np

from core.mesh.colors import interpolate_colors
from core.mesh.merge import merge_meshes
from core.mesh.mesh import Mesh, Texture
from tests.support.textured_meshes import apply_pattern_texture


def sample_triangle_colors(mesh):
    triangle_count = len(mesh.triangles)
    weights = np.tile([0.2, 0.3, 0.5], (triangle_count, 1))
    return interpolate_colors(mesh, np.arange(triangle_count), weights).astype(int)


def test_merged_mesh_keeps_each_triangle_color_and_position(template, rng):
    corners = rng.normal(size=(900, 3))
    triangles = np.arange(900).reshape(-1, 3)
    small_texture = Texture(
        rng.integers(256, size=(8, 6, 3), dtype=np.uint8), rng.random((300, 3, 2))
    )
    colors = rng.integers(256, size=(300, 3), dtype=np.uint8).repeat(3, axis=0)
    meshes = [
        apply_pattern_texture(template.vertices, template.triangles),
        Mesh(corners, triangles, colors, values={"scanned": np.zeros(900)}),
        Mesh(corners + 1, triangles, texture=small_texture),
    ]
    merged = merge_meshes(meshes, {"scanned": 1})
    expected_colors = np.concatenate([sample_triangle_colors(mesh) for mesh in meshes])
    assert np.abs(sample_triangle_colors(merged) - expected_colors).mean() < 0.01
    expected_corners = np.concatenate([mesh.vertices[mesh.triangles] for mesh in meshes])
    assert np.array_equal(merged.vertices[merged.triangles], expected_corners)
    assert (merged.values["scanned"] == 0).sum() == 900
