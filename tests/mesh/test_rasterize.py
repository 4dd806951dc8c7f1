import numpy as np
import pytest

from core.mesh import rasterize
from core.mesh.spatial_query import MeshQuery


@pytest.mark.parametrize("max_fragment_count", [300, rasterize.MAX_FRAGMENT_COUNT])
def test_rasterizer_finds_the_triangles_that_rays_hit(max_fragment_count, monkeypatch):
    monkeypatch.setattr(rasterize, "MAX_FRAGMENT_COUNT", max_fragment_count)
    size = 32
    rng = np.random.default_rng(0)
    points = (rng.uniform(-10, 42, (80, 1, 3)) + rng.uniform(-9, 9, (80, 3, 3))).reshape(-1, 3)
    triangles = np.vstack([np.arange(len(points)).reshape(-1, 3), [0, 1, 1]])
    rows, columns = np.indices((size, size)).reshape(2, -1)
    origins = np.column_stack([columns, rows, np.full(size**2, 100)])
    _, expected = MeshQuery(points, triangles).cast_rays(origins, np.array([0, 0, -1]))
    assert 0.1 < (expected >= 0).mean() < 0.9
    assert np.array_equal(rasterize.rasterize_triangles(points, triangles, size).ravel(), expected)
