import numpy as np
import trimesh

from core.mesh.pick import pick_point
from core.mesh.spatial_query import MeshQuery


def test_picked_point_matches_embree_ray_cast(rng):
    sphere = trimesh.creation.icosphere(4, radius=50)
    vertices = np.array(sphere.vertices)
    triangles = np.array(sphere.faces)
    query = MeshQuery(vertices, triangles)
    origin = np.array([30.0, -20, 300])
    for direction in rng.normal([0, 0, -300], 40, (30, 3)):
        (depth,), _ = query.cast_rays(origin[None], direction)
        point = pick_point(vertices, triangles, origin, direction)
        if np.isnan(depth):
            assert point is None
        else:
            assert np.allclose(point, origin + depth * direction, atol=1e-3)
