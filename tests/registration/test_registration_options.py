"""Registration with user landmarks, custom templates and NICP."""

import igl
import numpy as np
import pytest
import trimesh

from core.errors import NoFaceError, StudioError
from core.mesh.mesh import Mesh
from core.mesh.spatial_query import MeshQuery
from core.mesh.submesh import extract_submesh
from core.models.bundle import load_model
from core.registration import face_detection
from core.registration.custom_template import create_template
from core.registration.register import RegistrationOptions, register
from core.tasks.reconstruct import reconstruct
from core.template.position_map import MapLayout
from core.template.template import load_template
from tests.support.scan_factories import create_head_with_eyeballs, simulate_scan


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(30, "surprise", random_pose=True, mm_per_unit=1000)


def select_three_landmarks(scan, template):
    user_landmarks = np.full((68, 3), np.nan)
    user_landmarks[[30, 36, 45]] = scan.ground_truth[template.landmarks[[30, 36, 45]]]
    return user_landmarks


def test_three_landmarks_register_an_undetected_face(scan, template, monkeypatch):
    monkeypatch.setattr(face_detection, "list_candidate_scales", lambda _: [])
    with pytest.raises(NoFaceError):
        register(scan.mesh)
    result = register(scan.mesh, landmarks=select_three_landmarks(scan, template))
    assert result.status == "ok"
    assert scan.compute_landmark_error_mm(result.to_scan(result.landmarks)) < 2


def test_three_landmarks_suffice_without_networks(template, monkeypatch):
    scan = simulate_scan(31, random_pose=True)
    monkeypatch.setattr(face_detection, "compute_face_logit", lambda *_: -9)
    result = register(scan.mesh, landmarks=select_three_landmarks(scan, template))
    assert result.status == "review"
    assert scan.compute_landmark_error_mm(result.to_scan(result.landmarks)) < 3


def test_user_landmark_overrides_prediction(scan, template):
    user_landmarks = select_three_landmarks(scan, template)
    offset_point = user_landmarks[30] + scan.transform.rotation @ [0.004, 0, 0]
    user_landmarks[30] = (
        MeshQuery(scan.mesh.vertices, scan.mesh.triangles)
        .find_closest_points(offset_point[None])
        .points[0]
    )
    result = register(scan.mesh, landmarks=user_landmarks)
    assert 1000 * np.linalg.norm(result.to_scan(result.landmarks)[30] - user_landmarks[30]) < 0.7


def test_invalid_landmarks_raise_no_face_error(scan, template):
    user_landmarks = select_three_landmarks(scan, template)
    with pytest.raises(NoFaceError, match="do not lie on it"):
        register(scan.mesh, landmarks=user_landmarks * 1000)
    with pytest.raises(NoFaceError, match="do not form a face"):
        register(scan.mesh, landmarks=np.roll(scan.ground_truth[template.landmarks], 20, axis=0))
    user_landmarks[[36, 45]] = user_landmarks[[45, 36]]
    with pytest.raises(NoFaceError):
        register(scan.mesh, landmarks=user_landmarks)


def test_nicp_meets_surface_and_landmark_error_bounds(scan):
    result = register(scan.mesh, RegistrationOptions(method="nicp"))
    assert result.surface_mm < 0.1
    assert scan.compute_landmark_error_mm(result.to_scan(result.landmarks)) < 2.5


def assert_map_round_trip(template):
    layout = MapLayout(template)
    assert np.array_equal(
        layout.sample_map(layout.create_map(template.vertices)), template.vertices
    )


def test_custom_template_supports_full_head_in_meters(scan, template, tmp_path):
    head = create_head_with_eyeballs(40)
    create_template(Mesh(head.vertices / 1000, head.triangles)).save(tmp_path / "t.npz")
    custom_template = load_template(tmp_path / "t.npz")
    assert_map_round_trip(custom_template)
    assert (
        np.linalg.norm(
            head.vertices[custom_template.landmarks]
            - simulate_scan(40).ground_truth[template.landmarks],
            axis=1,
        )[27:].mean()
        < 2.5
    )
    result = register(scan.mesh, RegistrationOptions(custom_template))
    assert result.surface_mm < 0.1
    assert (
        scan.compute_landmark_error_mm(result.to_scan(result.vertices[custom_template.landmarks]))
        < 2.5
    )
    eyeball = result.vertices[-len(trimesh.creation.icosphere(2).vertices) :]
    assert np.linalg.norm(eyeball - eyeball.mean(axis=0), axis=1).std() < 0.2
    assert not result.scanned[head.vertices[:, 2] < -90].any()
    with pytest.raises(StudioError, match="another template"):
        reconstruct(result, load_model())


def test_dense_template_with_holes_fits_map_size_256(scan, template):
    vertices, triangles = igl.upsample(template.vertices, template.triangles)
    eyes = template.vertices[template.landmarks[36:48]].reshape(2, 6, 3).mean(axis=1)
    open_eyes = (np.linalg.norm(vertices[:, None] - eyes, axis=2) > 5).all(axis=1)
    custom_template = create_template(
        extract_submesh(vertices, triangles[open_eyes[triangles].all(axis=1)])
    )
    assert len(custom_template.vertices) > 45_000
    assert custom_template.map_size == 256
    assert_map_round_trip(custom_template)
    texel_coordinates = np.stack(np.divmod(custom_template.texels, 256), axis=1)
    assert (
        np.quantile(
            np.linalg.norm(
                np.diff(texel_coordinates[igl.edges(custom_template.triangles)], axis=1), axis=2
            ),
            0.99,
        )
        < 5
    )
    result = register(scan.mesh, RegistrationOptions(custom_template))
    assert result.scanned.mean() > 0.8
    assert result.surface_mm < 0.1


@pytest.mark.parametrize(("size", "unwrap"), [(128, "face"), (512, "face"), (256, "cylindrical")])
def test_alternative_uv_layouts_round_trip_exactly(size, unwrap):
    custom_template = create_template(None, size, unwrap)
    assert custom_template.map_size == size
    assert_map_round_trip(custom_template)


def test_template_exceeding_map_capacity_raises_error():
    with pytest.raises(StudioError, match="a map of 128 holds 14,745"):
        create_template(Mesh(np.zeros((20_000, 3)), np.zeros((1, 3), int)), 128)
