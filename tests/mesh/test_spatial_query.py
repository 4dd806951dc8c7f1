import numpy as np

from core.mesh import spatial_query


def test_rays_hit_the_same_points_on_any_number_of_threads(template, monkeypatch):
    origins = np.tile(template.vertices, (2, 1))[1:] + np.array([3, 0, 50])
    results = []
    for thread_count in (1, 3):
        monkeypatch.setattr(spatial_query, "count_compute_threads", lambda n=thread_count: n)
        query = spatial_query.MeshQuery(template.vertices, template.triangles)
        results.append(query.cast_rays(origins, np.array([0, 0, -1])))
    assert 0.5 < (results[0][1] >= 0).mean() < 1
    np.testing.assert_array_equal(*results)
