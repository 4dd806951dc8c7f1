import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.path import Path as Polygon

from core.io.meshes import read_mesh
from core.mesh.align import fit_procrustes
from core.mesh.colors import DEFAULT_COLOR, compute_vertex_colors
from core.mesh.mesh import Mesh, Texture
from core.mesh.normals import compute_vertex_normals
from core.registration.color_image import render_color_image
from core.registration.color_landmarks import (
    EYES_AND_LIPS,
    fuse_color_landmarks,
    get_landmark_calibration,
)
from core.registration.eyelids import LOWER_LIDS, UPPER_LIDS
from core.registration.face_mesh_network import predict_face_mesh
from core.registration.landmarks import (
    LOWER_LIP,
    UPPER_LIP,
    FaceDetection,
    detect_face,
    get_canonical_landmarks,
)
from core.registration.scan_surface import build_scan_surface
from core.template.template import INNER_LANDMARKS, get_built_in_template
from resources.recipes.face_texture import TEXEL_MM, Material, create_face_texture
from tests.support.paths import PROJECT_DIRECTORY
from tests.support.scan_factories import simulate_scan

SEED = 3
EXPECTED_ERROR_MM = 1.5


def create_textured_face(label="neutral"):
    """Return a face on the template's topology, with a texture that follows its landmarks."""
    template = get_built_in_template()
    neutral = simulate_scan(SEED).ground_truth
    landmarks = neutral[template.landmarks]
    centroids = neutral[template.triangles, :2].mean(axis=1)
    materials = np.full(len(centroids), Material.SKIN)
    if label != "asleep":
        for eye in (landmarks[36:42, :2], landmarks[42:48, :2]):
            materials[Polygon(eye).contains_points(centroids)] = Material.EYEBALL
    rng = np.random.default_rng(SEED)
    texture = create_face_texture(neutral, template.triangles, materials, landmarks, rng)
    return Mesh(simulate_scan(SEED, label).ground_truth, template.triangles, texture=texture)


def create_exact_detection(mesh):
    """Return the scan surface of `mesh` and a detection with its true landmarks."""
    scan = build_scan_surface(mesh)
    landmarks = scan.to_file.invert()(mesh.vertices[get_built_in_template().landmarks])
    pose = fit_procrustes(
        get_canonical_landmarks()[INNER_LANDMARKS], landmarks[INNER_LANDMARKS], allow_scaling=True
    )
    return scan, FaceDetection(pose, pose.invert()(landmarks), np.full(68, EXPECTED_ERROR_MM))


def offset_landmarks(detection, indices, offset_mm):
    landmarks = detection.landmarks.copy()
    landmarks[indices] += offset_mm
    return replace(detection, landmarks=landmarks)


def compute_eye_gaps_mm(detection):
    return (detection.landmarks[UPPER_LIDS, 1] - detection.landmarks[LOWER_LIDS, 1]).mean(axis=1)


def is_fused(mesh):
    scan, detection = create_exact_detection(mesh)
    return fuse_color_landmarks(scan, detection) is not detection


@pytest.fixture(scope="module")
def face():
    return create_textured_face()


@pytest.mark.parametrize("color_source", ["texture", "vertices"])
def test_fusion_reduces_landmark_error(face, rng, color_source):
    if color_source == "vertices":
        face = replace(face, texture=None, colors=compute_vertex_colors(face))
    scan, exact = create_exact_detection(face)
    noisy = replace(
        exact,
        landmarks=exact.landmarks + rng.normal(0, 2, (68, 3)),
        expected_errors_mm=np.full(68, 3.0),
    )
    before_mm, after_mm = (
        np.linalg.norm(detection.landmarks - exact.landmarks, axis=1)[EYES_AND_LIPS].mean()
        for detection in (noisy, fuse_color_landmarks(scan, noisy))
    )
    assert after_mm < 0.7 * before_mm


def test_fusion_preserves_pose_uncertainty_jaw_line_and_user_landmarks(face):
    scan, detection = create_exact_detection(face)
    is_user_landmark = np.isin(np.arange(68), [30, 37, 62])
    detection = replace(detection, user_landmark_mask=is_user_landmark)
    fused = fuse_color_landmarks(scan, detection)
    is_changed = (fused.landmarks != detection.landmarks).any(axis=1)
    assert np.array_equal(is_changed, (np.arange(68) >= 17) & ~is_user_landmark)
    assert fused.pose is detection.pose
    assert np.array_equal(fused.expected_errors_mm, np.full(68, EXPECTED_ERROR_MM))


def test_shut_eyes_and_closed_lips_override_geometric_gaps():
    scan, exact = create_exact_detection(create_textured_face("asleep"))
    parted = offset_landmarks(exact, [*np.ravel(UPPER_LIDS), *UPPER_LIP], [0, 4, 0])
    fused = fuse_color_landmarks(scan, parted)
    assert not parted.lips_closed
    assert fused.lips_closed
    assert np.array_equal(compute_eye_gaps_mm(fused), [0, 0])


def test_open_eyes_and_parted_lips_override_geometric_gaps():
    scan, exact = create_exact_detection(create_textured_face("surprise"))
    landmarks = exact.landmarks.copy()
    for upper, lower in ((UPPER_LIDS, LOWER_LIDS), (UPPER_LIP, LOWER_LIP)):
        landmarks[upper] = landmarks[lower] = (landmarks[upper] + landmarks[lower]) / 2
    fused = fuse_color_landmarks(scan, replace(exact, landmarks=landmarks))
    assert fused.lip_gaps_mm == pytest.approx(exact.lip_gaps_mm, abs=3)
    assert compute_eye_gaps_mm(fused) == pytest.approx(compute_eye_gaps_mm(exact), abs=3)


def test_landmark_over_hole_is_unchanged(face):
    center = face.vertices[get_built_in_template().landmarks[19]]
    is_scanned = np.linalg.norm(face.vertices - center, axis=1) > 7
    scan, detection = create_exact_detection(replace(face, values={"scanned": is_scanned}))
    fused = fuse_color_landmarks(scan, detection)
    assert fused is not detection
    assert np.array_equal(fused.landmarks[19], detection.landmarks[19])


def test_depth_follows_surface_only_near_geometric_depth(face):
    scan, exact = create_exact_detection(face)
    detection = offset_landmarks(exact, [19, 24], [[0, 0, 3], [0, 0, -15]])
    depths = fuse_color_landmarks(scan, detection).landmarks[:, 2]
    assert depths[19] == pytest.approx(exact.landmarks[19, 2], abs=1.5)
    assert depths[24] == detection.landmarks[24, 2]


def test_unknown_expected_errors_are_not_fused(face):
    scan, detection = create_exact_detection(face)
    detection = replace(detection, expected_errors_mm=np.full(68, np.inf))
    assert fuse_color_landmarks(scan, detection) is detection


def test_featureless_colors_are_not_fused(face, rng):
    constant = np.full(face.vertices.shape, DEFAULT_COLOR)
    noisy = constant + rng.normal(0, 6, constant.shape)
    assert not is_fused(replace(face, texture=None))
    for colors in (constant, 0 * constant, noisy):
        assert not is_fused(replace(face, texture=None, colors=colors.astype(np.uint8)))


@pytest.mark.parametrize("colormap", ["viridis", "coolwarm", "copper", "OrRd_r", "gray"])
def test_heatmaps_are_not_fused(face, colormap):
    depths = face.vertices[:, 2]
    normals = compute_vertex_normals(face.vertices, face.triangles)
    for values in ((depths - depths.min()) / np.ptp(depths), np.abs(normals[:, 2])):
        colors = matplotlib.colormaps[colormap](values, bytes=True)[:, :3]
        assert not is_fused(replace(face, texture=None, colors=colors))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shift_mm", [-7, 7, 30])
def test_misaligned_texture_is_not_fused(face, shift_mm, axis):
    image = np.roll(face.texture.image, round(shift_mm / TEXEL_MM), axis)
    assert not is_fused(replace(face, texture=Texture(image, face.texture.corner_uv)))


def test_one_disagreeing_feature_prevents_fusion(face):
    scan, exact = create_exact_detection(face)
    detection = offset_landmarks(exact, slice(36, 42), [0, 12, 0])
    assert fuse_color_landmarks(scan, detection) is detection


def test_calibration_is_affine():
    assert get_landmark_calibration().weights.sum(axis=1) == pytest.approx(np.ones(68))


def test_face_mesh_follows_image_translation_on_concurrent_threads(face):
    scan, detection = create_exact_detection(face)
    image, _ = render_color_image(scan, detection.pose)
    shifts = range(-8, 8)
    images = [np.roll(image, shift, axis=1) for shift in shifts]
    with ThreadPoolExecutor(4) as executor:
        meshes = list(executor.map(predict_face_mesh, images))
    reference = predict_face_mesh(image).points
    for shift, shifted_image, mesh in zip(shifts, images, meshes, strict=True):
        assert np.array_equal(mesh.points, predict_face_mesh(shifted_image).points)
        assert (mesh.points - reference).mean(axis=0) == pytest.approx([shift, 0], abs=1)


def test_face_mesh_rejects_wrong_image_shape():
    with pytest.raises(ValueError, match=r"expected \(192, 192, 3\)"):
        predict_face_mesh(np.zeros((100, 100, 3), np.uint8))


def test_import_does_not_load_opencv():
    program = "import sys, core.registration.color_landmarks; sys.exit('cv2' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], cwd=PROJECT_DIRECTORY, check=True)


@pytest.mark.parametrize(
    ("name", "are_eyes_shut"),
    [
        ("james/james.obj", False),
        ("lee-perry-smith/head.obj", True),
        ("truedepth/cloud.ply", False),
    ],
)
def test_real_scans_have_expected_eye_state(shared, name, are_eyes_shut):
    scan = build_scan_surface(read_mesh(shared / "data/real-scans" / name))
    detection = detect_face(scan)
    fused = fuse_color_landmarks(scan, detection)
    assert fused is not detection
    assert fused.lips_closed
    assert list(compute_eye_gaps_mm(fused) == 0) == [are_eyes_shut] * 2
