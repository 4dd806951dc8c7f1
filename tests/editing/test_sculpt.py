import numpy as np
import pytest

from core.editing import clean
from core.editing.sculpt import Brush, Plane, Sculptor
from core.mesh.normals import compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from tests.editing.factories import compute_radii, create_sphere


def test_mirrored_brushes_are_local_and_symmetric_and_update_normals():
    sphere = create_sphere()
    brush = Brush(15, 1, Plane(np.zeros(3), np.array([1.0, 0, 0])))
    center = np.array([30.0, 0, 40])
    sculptor = Sculptor(clean.flip_winding(sphere))
    for _ in range(4):
        sculptor.inflate_region(center, brush, 10 * center)
    peak_radius = compute_radii(sculptor.build_mesh()).max()
    assert peak_radius == pytest.approx(50 + 4 * 0.03 * 15, abs=0.2)

    sculptor.smooth_region(center, brush)
    assert 50 < compute_radii(sculptor.build_mesh()).max() < peak_radius

    sculptor.begin_drag(center, brush)
    sculptor.update_drag(np.array([2.0, 1, 0]))
    result = sculptor.build_mesh()
    reflected_vertices = result.vertices * [-1, 1, 1]
    assert (
        MeshQuery(result.vertices, result.triangles)
        .find_closest_points(reflected_vertices)
        .distances.max()
        < 1e-6
    )
    is_displaced = (result.vertices != sphere.vertices).any(axis=1)
    assert np.array_equal(is_displaced, result.values["sculpted"])
    assert not result.values["sculpted"][sphere.vertices[:, 2] < 25].any()
    assert np.allclose(sculptor.normals, compute_vertex_normals(result.vertices, result.triangles))
