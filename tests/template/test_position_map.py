import numpy as np
import pytest
from scipy.spatial import KDTree

from core.template.position_map import BoundingCube, MapLayout
from tests.support.scan_factories import simulate_scan


@pytest.mark.parametrize("size", [256, 512])
def test_position_map_round_trip_is_lossless(template, size):
    vertices = simulate_scan(1, "surprise").ground_truth
    layout = MapLayout(template, size)
    bounds = BoundingCube.from_points(vertices)
    normalized_vertices = bounds.normalize_points(vertices)
    image = layout.create_map(normalized_vertices).astype(np.float32)
    assert image.shape == (size, size, 3)
    assert np.abs(image).max() <= 1
    assert (
        np.abs(layout.sample_map(image) - normalized_vertices).max() * bounds.half_extent_mm < 0.001
    )


def test_unassigned_texels_store_nearest_vertex(template):
    layout = MapLayout(template)
    vertex_texels = np.stack(np.divmod(layout.texels, 256), axis=1)
    all_texels = np.indices((256, 256)).reshape(2, -1).T
    distances = np.linalg.norm(
        all_texels - vertex_texels[layout.nearest_vertex_indices.ravel()], axis=1
    )
    assert np.allclose(distances, KDTree(vertex_texels).query(all_texels)[0])
