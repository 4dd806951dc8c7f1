"""A wrong fit is never `ok`, an intact scan is, and only bare skin counts as scanned."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from app.cli.main import main
from core.errors import BadFileError, NoFaceError
from core.io.meshes import read_mesh, write_mesh
from core.mesh.mesh import Mesh
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import extract_submesh
from core.registration.preregistered_meshes import align_preregistered_mesh
from core.registration.register import RegistrationOptions, register
from core.synthetic.scan_simulator import ScanConditions
from core.template.template import REGIONS
from tests.support.scan_factories import simulate_scan


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(80)


@pytest.fixture(scope="module")
def landmarks(scan, template):
    return scan.ground_truth[template.landmarks]


def join_meshes(first, second):
    vertices = np.concatenate([first.vertices, second.vertices])
    return Mesh(vertices, np.concatenate([first.triangles, second.triangles + len(first.vertices)]))


def measure_off_skin_fraction(scan, result, template):
    """Return the fraction of the scanned area that lies over 2 mm from the true skin."""
    closest = MeshQuery(scan.ground_truth, template.triangles).find_closest_points(
        result.to_scan(result.vertices)
    )
    is_inside = (
        closest.barycentric_weights.min(axis=1) > 0
    )  # past the outline, the closest point is on an edge
    return np.average((closest.distances > 2) & is_inside, weights=result.weights)


def test_intact_scan_is_ok_with_every_inner_landmark_scanned(scan):
    result = register(scan.mesh)
    assert result.status == "ok"
    assert result.landmarks_scanned[17:].all()


@pytest.mark.parametrize("method", ["basis", "rawscan"])
@pytest.mark.parametrize(
    ("feature", "indices", "extents"),
    [("mouth", slice(48, 60), [70, 40, 16]), ("left eye", slice(42, 48), [50, 34, 30])],
)
def test_covered_feature_is_named_and_not_scanned(
    scan, landmarks, method, feature, indices, extents
):
    center = landmarks[indices].mean(0) + np.array([0, 0, 4])
    box = trimesh.creation.box(extents).apply_translation(center)
    block = Mesh(np.array(box.vertices), np.array(box.faces))
    result = register(join_meshes(scan.mesh, block), RegistrationOptions(method=method))
    assert result.status == "review"
    assert f"of the {feature}" in result.reason
    assert not result.landmarks_scanned[indices].any()
    assert result.landmarks_scanned[[30, 36]].all()


def test_lenses_that_leave_holes_need_review():
    result = register(simulate_scan(87, conditions=ScanConditions(8, glasses=True)).mesh)
    assert "of the left eye" in result.reason
    assert not result.landmarks_scanned[36:48].any()


@pytest.fixture(scope="module")
def chinless_mesh(scan, landmarks):
    is_above = scan.mesh.vertices[:, 1] > landmarks[57, 1] - 4
    return extract_submesh(
        scan.mesh.vertices, scan.mesh.triangles[is_above[scan.mesh.triangles].all(axis=1)]
    )


@pytest.mark.parametrize(
    ("command", "report_name"),
    [
        ("interpolate intact.ply cropped.ply --steps 2", "status.json"),
        ("translate intact.ply --expression-of cropped.ply", "intact.json"),
    ],
)
def test_review_of_a_second_scan_propagates_to_report(
    scan, chinless_mesh, command, report_name, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    write_mesh(tmp_path / "intact.ply", scan.mesh)
    write_mesh(tmp_path / "cropped.ply", chinless_mesh)
    assert main([*command.split(), "--out", "out"]) == 0
    report = json.loads((tmp_path / "out" / report_name).read_text())
    assert report["status"] == "review"
    assert report["reason"].startswith("in cropped.ply, the scan misses")
    assert report["reason"] in capsys.readouterr().out


def test_missing_chin_needs_review(chinless_mesh):
    result = register(chinless_mesh)
    assert result.status == "review"
    assert "of the chin" in result.reason
    assert not result.landmarks_scanned[7:10].any()


@pytest.mark.parametrize("signs", [[1, 1, 1], [-1, 1, -1]])
def test_second_face_needs_review_unless_landmarks_select_one(scan, landmarks, signs):
    other = simulate_scan(81).mesh
    combined_mesh = join_meshes(
        scan.mesh, replace(other, vertices=other.vertices * signs + [190, 30, -90])
    )
    assert "more than one face" in register(combined_mesh).reason
    assert register(combined_mesh, landmarks=landmarks).status == "ok"


@pytest.mark.parametrize("unit", ["cm", "um"])
def test_implausible_unit_needs_review(scan, unit):
    result = register(scan.mesh, RegistrationOptions(unit=unit))
    assert result.status == "review"
    assert "in the given unit" in result.reason


def test_implausible_unit_of_a_registered_mesh_raises_error(scan, template):
    mesh = Mesh(scan.ground_truth, template.triangles)
    assert align_preregistered_mesh(mesh, template, "a.ply", "mm", 1)[2].name == "mm"
    with pytest.raises(BadFileError, match=r"In cm, the face in a\.ply is"):
        align_preregistered_mesh(mesh, template, "a.ply", "cm", 1)


def test_user_landmark_off_the_scan_raises_error_with_its_name(scan, landmarks):
    user_landmarks = landmarks.copy()
    user_landmarks[8] = -1
    with pytest.raises(NoFaceError, match="ibug9 at -1 -1 -1"):
        register(scan.mesh, landmarks=user_landmarks)


def test_user_landmark_on_the_wrong_feature_needs_review(scan, landmarks):
    user_landmarks = landmarks.copy()
    user_landmarks[19] = landmarks[37]
    user_landmarks[19, 1] -= 6
    assert "ibug20" in register(scan.mesh, landmarks=user_landmarks).reason


def test_cartoon_proportions_need_review(scan, landmarks):
    vertices = scan.mesh.vertices.copy()
    for center, growth in [
        (landmarks[36:42].mean(0), 1.6),
        (landmarks[42:48].mean(0), 1.6),
        (landmarks[30], -0.6),
    ]:
        offsets = scan.mesh.vertices - center
        vertices += growth * offsets * np.exp(-(offsets**2).sum(1, keepdims=True) / (2 * 18**2))
    assert "proportions" in register(replace(scan.mesh, vertices=vertices)).reason


@pytest.mark.parametrize("invalid_position", [[0, 0, 0], [0, 0, 4000]])
def test_invalid_samples_do_not_degrade_registration(scan, rng, invalid_position):
    vertices = scan.mesh.vertices.copy()
    vertices[rng.random(len(vertices)) < 0.02] = invalid_position
    result = register(replace(scan.mesh, vertices=vertices))
    assert result.status == "ok"
    assert scan.compute_landmark_error_mm(result.to_scan(result.landmarks)) < 2


@pytest.mark.parametrize(
    ("seed", "sitting"),
    [
        (82, ScanConditions(headwear=True)),
        (83, ScanConditions(8, beard_mm=9)),
        (84, ScanConditions(8, glasses=True)),
    ],
    ids=["headwear", "beard", "glasses"],
)
def test_headwear_beard_and_glasses_are_ok_and_not_measured(template, seed, sitting):
    scan = simulate_scan(seed, conditions=sitting)
    result = register(scan.mesh)
    assert (result.status, result.reason) == ("ok", "")
    assert measure_off_skin_fraction(scan, result, template) < 0.02
    assert result.scanned[template.regions == REGIONS.index("nose")].mean() > 0.8


def test_nefertiti_s_crown_is_not_measured_as_skin(shared):
    result = register(read_mesh(shared / "data/real-scans/nefertiti/nefertiti.obj"))
    heights_mm = result.vertices[:, 1] - result.landmarks[17:27, 1].max()
    assert result.scanned[heights_mm > 25].mean() < 0.1
    assert result.landmarks_scanned[17:].all()
