from dataclasses import replace

import numpy as np
import pytest

from core.errors import NoFaceError
from core.io.meshes import read_mesh
from core.mesh.mesh import Mesh
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import extract_submesh
from core.models.bundle import load_model
from core.registration.register import RegistrationOptions, register
from core.synthetic.scan_simulator import LOW_QUALITY, ScanConditions
from core.tasks.reconstruct import reconstruct
from tests.support.scan_factories import create_box, create_sphere, simulate_scan

SCAN_VARIANTS = {
    "plain": {},
    "turned, in metres": {"random_pose": True, "mm_per_unit": 1000},
    "smiling, in centimetres": {"random_pose": True, "mm_per_unit": 10, "label": "happiness"},
    "open mouth, in micrometres": {"random_pose": True, "mm_per_unit": 0.001, "label": "surprise"},
    "shut eyes": {"label": "asleep"},
    "low quality": {"random_pose": True, "quality": LOW_QUALITY},
    "bearded, with shoulders": {
        "random_pose": True,
        "conditions": ScanConditions(20, 5, shoulders=True),
    },
    "glasses": {"conditions": ScanConditions(glasses=True)},
    "ragged crop": {"random_pose": True, "conditions": ScanConditions(crop_mm=85)},
    "an infant": {"random_pose": True, "age_range_years": (0.5, 2)},
}


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(SCAN_VARIANTS)))
def test_registration_recovers_unit_and_landmarks(seed, kind):
    scan = simulate_scan(seed, **SCAN_VARIANTS[kind])
    result = register(scan.mesh)
    assert result.unit.mm == scan.mm_per_unit
    assert scan.compute_landmark_error_mm(result.to_scan(result.landmarks)) < 2
    assert result.surface_mm < 0.4
    assert np.linalg.det(result.to_scan.rotation) > 0


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(20, conditions=ScanConditions(hair_mm=12))


@pytest.fixture(scope="module")
def baseline(scan):
    return register(scan.mesh)


def compute_mean_displacement_mm(result, baseline):
    offsets = result.to_scan(result.vertices) - baseline.to_scan(baseline.vertices)
    return np.average(np.linalg.norm(offsets, axis=1), weights=baseline.weights)


def test_clean_scan_is_ok_and_matches_ground_truth(scan, baseline):
    assert (baseline.status, baseline.reason) == ("ok", "")
    errors = np.linalg.norm(baseline.to_scan(baseline.vertices) - scan.ground_truth, axis=1)
    assert np.average(errors, weights=baseline.weights) < 2


def test_arbitrary_scale_gives_unknown_unit_unless_specified(scan):
    scaled_mesh = Mesh(scan.mesh.vertices / 47, scan.mesh.triangles)
    auto_unit_result = register(scaled_mesh)
    assert auto_unit_result.unit.name == "unknown"
    assert auto_unit_result.unit.mm == pytest.approx(47, rel=0.15)
    assert np.ptp(register(scaled_mesh, RegistrationOptions(unit="cm")).vertices) == pytest.approx(
        np.ptp(scan.ground_truth) / 4.7, rel=0.1
    )


@pytest.mark.parametrize("damage", ["reversed", "mixed", "not finite", "zero area", "points"])
def test_registration_is_robust_to_mesh_defects(scan, baseline, rng, damage):
    vertices = scan.mesh.vertices.copy()
    triangles = scan.mesh.triangles.copy()
    if damage == "reversed":
        triangles = triangles[:, ::-1]
    elif damage == "mixed":
        triangles = np.where(rng.random((len(triangles), 1)) < 0.5, triangles, triangles[:, ::-1])
    elif damage == "not finite":
        vertices[::500] = np.nan
        vertices[1::500] = np.inf
    elif damage == "zero area":
        triangles = np.concatenate([triangles, triangles[::3, [0, 0, 1]]])
    else:
        vertices = vertices + rng.normal(0, 0.3, vertices.shape)
        triangles = triangles[:0]
    assert compute_mean_displacement_mm(register(Mesh(vertices, triangles)), baseline) < (
        1.2 if damage == "points" else 0.3
    )


def test_swelling_is_preserved(scan, template):
    cheek = scan.ground_truth[template.landmarks[[46, 35, 13]]].mean(axis=0)
    center = (
        MeshQuery(scan.mesh.vertices, scan.mesh.triangles)
        .find_closest_points(cheek[None])
        .points[0]
    )
    swelling = np.exp(-np.sum((scan.mesh.vertices - center) ** 2, axis=1) / (2 * 8**2))
    outward = 6 * np.array([0.6, 0, 0.8])
    result = register(Mesh(scan.mesh.vertices + swelling[:, None] * outward, scan.mesh.triangles))
    peak = MeshQuery(result.to_scan(result.vertices), template.triangles).find_closest_points(
        (center + outward)[None]
    )
    assert peak.distances[0] < 0.25
    assert result.scanned[template.triangles[peak.triangle_indices]].all()


def test_cleft_is_preserved(scan, template):
    lip = scan.ground_truth[template.landmarks[[34, 52]]].mean(axis=0)
    floor = (
        MeshQuery(scan.mesh.vertices, scan.mesh.triangles).find_closest_points(lip[None]).points[0]
    )
    groove = np.exp(-np.sum(((scan.mesh.vertices - floor) / [3.5, 9, 20]) ** 2, axis=1))
    result = register(Mesh(scan.mesh.vertices - groove[:, None] * [0, 0, 5], scan.mesh.triangles))
    surface = MeshQuery(result.to_scan(result.vertices), template.triangles)
    assert surface.find_closest_points((floor - [0, 0, 5])[None]).distances[0] < 0.7


def test_hole_is_interpolated_and_excluded_from_errors(scan, template):
    cheek = scan.ground_truth[template.landmarks[[41, 31, 3]]].mean(axis=0, keepdims=True)
    cheek = MeshQuery(scan.ground_truth, template.triangles).find_closest_points(cheek).points[0]
    keep_mask = np.linalg.norm(scan.mesh.vertices - cheek, axis=1) > 16
    result = register(
        extract_submesh(
            scan.mesh.vertices, scan.mesh.triangles[keep_mask[scan.mesh.triangles].all(axis=1)]
        )
    )
    inside = np.linalg.norm(result.to_scan(result.vertices) - cheek, axis=1) < 13
    assert inside.sum() > 30
    assert not result.scanned[inside].any()
    assert result.surface_mm < 0.1
    assert (
        MeshQuery(scan.ground_truth, template.triangles)
        .find_closest_points(result.to_scan(result.vertices[inside]))
        .distances.max()
        < 1.5
    )


def test_half_face_is_not_ok(scan):
    right = (scan.mesh.vertices[scan.mesh.triangles, 0] < 12).all(axis=1)
    try:
        status = register(extract_submesh(scan.mesh.vertices, scan.mesh.triangles[right])).status
    except NoFaceError:
        status = "failed"
    assert status != "ok"


def test_vertex_colors_are_transferred(scan):
    colors = np.where(scan.mesh.vertices[:, :1] > 0, [200, 0, 0], [0, 0, 200]).astype(np.uint8)
    result = register(replace(scan.mesh, colors=colors))
    x = result.to_scan(result.vertices)[:, 0]
    assert (result.colors[result.scanned & (x > 3)] == [200, 0, 0]).all()
    assert (result.colors[result.scanned & (x < -3)] == [0, 0, 200]).all()


def create_back_of_head():
    head = simulate_scan(21, conditions=ScanConditions(hair_mm=10, full_head=True)).mesh
    return extract_submesh(
        head.vertices, head.triangles[(head.vertices[head.triangles, 2] < -40).all(axis=1)]
    )


def create_noise_cloud():
    return Mesh(np.random.default_rng(0).normal(0, 60, (5000, 3)), np.zeros((0, 3), int))


def create_single_triangle():
    return Mesh(np.eye(3), np.array([[0, 1, 2]]))


@pytest.mark.parametrize(
    "create_mesh",
    [create_sphere, create_box, create_back_of_head, create_noise_cloud, create_single_triangle],
)
def test_non_face_raises_no_face_error(create_mesh):
    with pytest.raises(NoFaceError, match=r"^No usable face was found in thing\.ply: .+\.$"):
        register(create_mesh(), name="thing.ply")


def test_james_scan_meets_error_bounds(shared):
    scan_directory = shared / "data/real-scans/james"
    result = reconstruct(register(read_mesh(scan_directory / "james.obj")), load_model())
    landmarks = result.registration.to_scan(result.registration.landmarks)
    errors = np.linalg.norm(
        landmarks - np.loadtxt(scan_directory / "landmarks68.csv", delimiter=","), axis=1
    )
    assert errors[27:].mean() < 3
    assert result.summary("registration").mean_mm < 0.25
    assert result.summary("total").mean_mm < 0.7


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("lee-perry-smith/head.obj", "unknown"),
        ("nefertiti/nefertiti.obj", "mm"),
        ("fran/fran_cut.vtk", "m"),
        ("truedepth/cloud.ply", "m"),
    ],
)
def test_real_scan_is_ok_with_expected_unit(shared, name, unit):
    result = register(read_mesh(shared / "data/real-scans" / name))
    assert (result.status, result.unit.name) == ("ok", unit)
