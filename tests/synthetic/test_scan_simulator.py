import numpy as np

from core.mesh.mesh import Mesh
from core.mesh.spatial_query import MeshQuery
from core.synthetic.scan_simulator import HIGH_QUALITY, LOW_QUALITY, ScanConditions
from tests.support.scan_factories import simulate_scan


def compute_distances_mm(mesh: Mesh, points):
    return MeshQuery(mesh.vertices, mesh.triangles).find_closest_points(points).distances


def test_low_quality_scan_has_fewer_vertices_and_larger_error():
    high = simulate_scan(2, quality=HIGH_QUALITY, conditions=ScanConditions())
    low = simulate_scan(2, quality=LOW_QUALITY, conditions=ScanConditions())
    assert len(high.mesh.vertices) > 3 * len(low.mesh.vertices)
    assert np.median(compute_distances_mm(high.mesh, high.ground_truth)) < 0.1
    assert 0.3 < np.median(compute_distances_mm(low.mesh, low.ground_truth)) < 1.5


def test_beard_and_crop_affect_only_their_regions(template):
    def measure_landmark_distances_mm(conditions):
        """Return the distances to the scan from the true nose tip, chin and upper jawline."""
        scan = simulate_scan(3, conditions=conditions)
        return compute_distances_mm(scan.mesh, scan.ground_truth[template.landmarks[[30, 8, 0]]])

    assert measure_landmark_distances_mm(ScanConditions()).max() < 0.5
    nose_mm, chin_mm, _ = measure_landmark_distances_mm(ScanConditions(beard_mm=10))
    assert nose_mm < 0.5
    assert chin_mm > 3
    nose_mm, _, jawline_mm = measure_landmark_distances_mm(ScanConditions(crop_mm=80))
    assert nose_mm < 0.5
    assert jawline_mm > 5


def test_hair_increases_scan_height():
    bald = simulate_scan(3, conditions=ScanConditions()).mesh
    with_hair = simulate_scan(3, conditions=ScanConditions(hair_mm=20)).mesh
    assert with_hair.vertices[:, 1].max() > bald.vertices[:, 1].max() + 3
