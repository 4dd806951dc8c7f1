import json

import numpy as np
import pytest
from PIL import Image

import facestudio
from app.cli.main import main
from core.errors import NoFaceError, StudioError
from core.io.photographs import read_photograph
from core.mesh.align import fit_procrustes
from core.mesh.mesh import is_marked
from core.registration.photograph.detection import detect_faces
from core.registration.photograph.face_fit import fit_face
from core.registration.photograph.point_model import get_point_model
from core.registration.photograph.register import register_photograph
from core.registration.photograph.tracker import FaceTracker
from core.template.template import REGIONS
from resources.recipes.portraits import create_camera
from tests.support.photographs import (
    IMAGE_SIZE,
    SAMPLE_PATH,
    create_group_photograph,
    simulate_photograph,
)


def measure_error_mm(vertices, expected):
    aligned = fit_procrustes(vertices, expected, allow_scaling=True)(vertices)
    return np.linalg.norm(aligned - expected, axis=1).mean()


def fit_image(image, focal_pixels=None):
    (face,) = detect_faces(image)
    return fit_face(get_point_model(), image, face, focal_pixels)


def test_fit_recovers_pose_and_beats_mean_face(template):
    errors_mm = []
    for seed, yaw, roll in ((1001, 0, 0), (1002, 20, 30), (1003, -20, -10)):
        image, expected = simulate_photograph(seed, yaw=yaw, roll=roll)
        fit = fit_image(image)
        camera = create_camera(IMAGE_SIZE, yaw=yaw, roll=roll)
        assert np.abs(fit.camera.rotation - camera.rotation).max() < 0.1
        shapes = (fit.create_vertices(), template.vertices)
        errors_mm.append([measure_error_mm(vertices, expected) for vertices in shapes])
    fitted_mm, mean_face_mm = np.mean(errors_mm, axis=0)
    assert fitted_mm < 0.85 * mean_face_mm


@pytest.mark.parametrize("distance_mm", [300, 3000])
def test_focal_length_determines_camera_distance(distance_mm):
    image, _ = simulate_photograph(1001, distance_mm=distance_mm)
    fit = fit_image(image, distance_mm * create_camera(IMAGE_SIZE).pixels_per_mm)
    assert 1 / fit.camera.inverse_distance == pytest.approx(distance_mm, rel=0.3)


def test_sideways_and_grey_pictures_give_a_similar_face(template):
    image = read_photograph(SAMPLE_PATH)
    expected = fit_image(image).create_vertices()
    assert measure_error_mm(fit_image(np.rot90(image).copy()).create_vertices(), expected) < 0.3
    grey_fit = fit_image(np.asarray(Image.fromarray(image).convert("L").convert("RGB")))
    grey_error_mm = measure_error_mm(grey_fit.create_vertices(), expected)
    assert grey_error_mm < 0.75 * measure_error_mm(template.vertices, expected)


def test_large_picture_has_no_false_faces():
    with Image.open(SAMPLE_PATH) as image:
        assert len(detect_faces(np.asarray(image.resize((3500, 4096))))) == 1


def test_texture_has_no_background_and_completes_hidden_side(template):
    image, expected = simulate_photograph(1002, yaw=25)
    image[(image == image[0, 0]).all(axis=2)] = (0, 0, 255)
    registration = register_photograph(image)
    red, _, blue = registration.face_image.astype(int).T
    assert (blue > red + 20).mean() < 1e-3
    brightness = registration.colors.mean(axis=1)
    assert np.percentile(np.abs(np.log(brightness / brightness[template.mirror_indices])), 95) < 0.3
    is_near_eye = (template.regions == REGIONS.index("eyes")) & (template.vertices[:, 0] < 0)
    pixels = create_camera(IMAGE_SIZE, yaw=25).project_points(expected[is_near_eye])
    columns, rows = pixels.astype(int).T
    assert np.corrcoef(brightness[is_near_eye], image[rows, columns].mean(axis=1))[0, 1] > 0.8


def test_profile_and_empty_pictures_are_refused():
    with pytest.raises(NoFaceError, match="No face was found in the photograph"):
        register_photograph(np.zeros((1, 300, 3), np.uint8))
    for yaw in (65, 90):
        with pytest.raises(NoFaceError, match="in profile"):
            register_photograph(simulate_photograph(1001, yaw=yaw)[0])


def test_command_lists_faces_and_writes_the_chosen_one(tmp_path, capsys):
    path = tmp_path / "group.png"
    Image.fromarray(create_group_photograph()).save(path)
    argv = ["reconstruct", str(path), "--out", str(tmp_path), "--overwrite"]
    assert main(argv) == 1
    assert "There are 2 faces in group.png; choose one with --face N" in capsys.readouterr().err
    assert main([*argv, "--face", "2"]) == 0
    report = json.loads((tmp_path / "group.json").read_text())
    assert (report["source"], report["unit"], report["status"]) == ("photo", "unknown", "review")
    assert "pixels high" in report["reason"]
    assert is_marked(facestudio.load_mesh(tmp_path / "group.ply"), "generated")
    with pytest.raises(NoFaceError, match="There is no face 3"):
        facestudio.reconstruct(path, face=3)


def test_photograph_is_translated_but_not_compared():
    translation = facestudio.translate(SAMPLE_PATH, {"surprise": 1})
    registration = translation.registration
    assert np.abs(translation.vertices - registration.vertices).max() > 5
    with pytest.raises(StudioError, match="cannot be compared"):
        facestudio.difference(registration, registration)


def test_tracker_follows_expression_and_pose_and_recovers():
    tracker = FaceTracker()
    neutral_image, neutral = simulate_photograph(1001)
    image, surprised = simulate_photograph(1001, "surprise", yaw=15, roll=10)
    *_, at_rest = map(tracker.track, [neutral_image] * 10)
    *_, tracked = map(tracker.track, [image] * 4)
    expected = surprised - neutral
    assert np.linalg.norm(at_rest.displacement) < 0.25 * np.linalg.norm(expected)
    assert np.linalg.norm(tracked.displacement - expected) < 0.4 * np.linalg.norm(expected)
    camera = create_camera(IMAGE_SIZE, yaw=15, roll=10)
    assert np.abs(tracked.rotation - camera.rotation).max() < 0.1
    assert tracker.track(np.zeros_like(image)) is None
    assert tracker.track(neutral_image) is not None
