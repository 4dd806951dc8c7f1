import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from core.inference.heads.rig import create_posed_parts
from core.inference.heads.scan_apertures import locate_between_margins
from core.inference.heads.scan_rig import bind_scan
from core.inference.heads.scan_view import FrontView
from core.mesh.align import transform_mesh
from core.mesh.graph import get_directed_edges
from core.mesh.mesh import Mesh, Texture
from core.mesh.normals import compute_shading_normals, compute_vertex_normals
from core.mesh.spatial_query import MeshQuery
from core.models.bundle import load_for
from core.registration.register import register
from core.synthetic.population import get_built_in_population
from core.synthetic.scan_simulator import ScanConditions
from core.tasks.translate import Expressions
from tests.support.scan_factories import COARSE_QUALITY, simulate_scan

IRIS_COLOR = (30, 80, 130)
IRIS_RADIUS_MM = 6
IMAGE_HALF_SIZE_MM = 160


def create_case(seed, label):
    """Return a hole-free scan in metres with a random pose and painted irises, and its rig."""
    quality = replace(COARSE_QUALITY, step_mm=2.0, hole_fraction=0)
    conditions = ScanConditions(hair_mm=8, full_head=True)
    scan = simulate_scan(seed, label, quality, conditions, 1000, random_pose=True).mesh
    registration = register(scan)
    upright = transform_mesh(scan, registration.to_scan.invert())
    steps = np.linspace(-IMAGE_HALF_SIZE_MM, IMAGE_HALF_SIZE_MM, 800)
    pixels = np.stack(np.meshgrid(steps, -steps), axis=2)
    image = (200 + 10 * np.sin(pixels[..., [0, 1, 0]] / 3)).astype(np.uint8)
    if label != "asleep":
        for eye in registration.landmarks[36:48].reshape(2, 6, 3):
            distances_mm = np.linalg.norm(pixels - eye[[1, 2, 4, 5], :2].mean(axis=0), axis=2)
            image[distances_mm < IRIS_RADIUS_MM] = IRIS_COLOR
    texture = Texture(image, 0.5 + upright.vertices[scan.triangles, :2] / (2 * IMAGE_HALF_SIZE_MM))
    scan = replace(scan, texture=texture)
    return SimpleNamespace(
        scan=scan,
        upright=replace(upright, texture=texture),
        registration=registration,
        rig=bind_scan(scan, registration),
    )


@pytest.fixture(scope="module")
def neutral():
    return create_case(101, "neutral")


def apply_actions(case, **actions):
    return apply_strengths(case, get_built_in_population().get_action_strengths(actions))


def apply_strengths(case, strengths):
    offsets = np.tensordot(strengths, get_built_in_population().actions, 1)
    return case.registration.vertices + case.registration.template.subdivision @ offsets


def create_grid(center, half_width_mm, half_height_mm, step_mm):
    axes = (np.arange(-size, size, step_mm) for size in (half_width_mm, half_height_mm))
    return center[:2] + np.stack(np.meshgrid(*axes), axis=2).reshape(-1, 2)


def find_visible_parts(parts, points, direction=(0, 0, -1)):
    """Return the name of the first part on the ray along `direction` through each of `points`."""
    origins = np.pad(points, [(0, 0), (0, 3 - points.shape[1])]) - 200 * np.array(direction)
    distances = [
        MeshQuery(part.vertices, part.triangles).cast_rays(origins, np.array(direction))[0]
        for part in parts.values()
    ]
    # Row 0 wins for a ray that hits nothing.
    distances = np.nan_to_num([np.full(len(points), 1e3), *distances], nan=np.inf)
    return np.array(["background", *parts])[distances.argmin(axis=0)]


def test_rest_pose_has_the_scans_vertices_colors_and_normals(neutral):
    scan = neutral.upright
    landmarks = neutral.registration.landmarks
    parts = dict(neutral.rig.parts)
    skin = parts.pop("skin")
    vertex_count = len(scan.vertices)

    assert np.abs(skin.vertices[:vertex_count] - scan.vertices).max() < 1e-6
    assert skin.texture.image is scan.texture.image
    assert "generated" not in skin.values
    assert all(part.values["generated"].all() for part in parts.values())
    normals = compute_shading_normals(skin.vertices, skin.triangles, skin.normal_offsets)
    expected_normals = compute_vertex_normals(scan.vertices, scan.triangles)
    assert np.allclose(normals[:vertex_count], expected_normals, atol=1e-5)
    points = create_grid(landmarks[30], 48, 48, 0.7)
    actual, expected = (FrontView(mesh, landmarks).get_colors(points) for mesh in (skin, scan))
    assert np.nanmax(np.abs(actual - expected)) < 0.5
    is_scanned = find_visible_parts({"skin": scan}, points) == "skin"
    assert set(find_visible_parts(parts | {"skin": skin}, points[is_scanned])) == {"skin"}


def test_unmoved_face_collapses_the_generated_parts(neutral):
    vertices = neutral.rig.deform(neutral.registration.vertices)

    assert np.array_equal(vertices.pop("skin"), neutral.rig.parts["skin"].vertices)
    assert not np.ptp(np.vstack(list(vertices.values())), axis=0).any()


def test_opening_jaw_parts_the_lips_and_stretches_no_triangle(neutral):
    face = apply_actions(neutral, jawOpen=0.5, mouthUpperUp=0.4)
    parts = create_posed_parts(neutral.rig, face)
    rest = neutral.rig.parts["skin"].vertices
    displacements = parts["skin"].vertices - rest

    center = face[neutral.registration.template.landmarks[[62, 66]]].mean(axis=0)
    points = np.pad(create_grid(center, 8, 5, 0.5), [(0, 0), (0, 1)], constant_values=center[2])
    assert set(find_visible_parts(parts, points)) <= {"teeth", "mouth_cavity"}
    assert "background" not in find_visible_parts(parts, points, (0.7, 0, -0.7))
    # The template itself stretches at the mouth's corners.
    corners = neutral.registration.landmarks[[60, 64]]
    is_at_corner = np.linalg.norm(rest[:, None] - corners, axis=2).min(axis=1) < 4
    edges = get_directed_edges(parts["skin"].triangles)
    starts, ends = edges[~is_at_corner[edges].any(axis=1)].T
    stretch_mm = np.linalg.norm(displacements[starts] - displacements[ends], axis=1)
    assert (stretch_mm < 0.2 + 1.5 * np.linalg.norm(rest[starts] - rest[ends], axis=1)).all()
    under_chin = neutral.registration.landmarks[8] + np.array([0, -10, -35])
    assert displacements[np.linalg.norm(rest - under_chin, axis=1).argmin(), 1] < -3
    assert not displacements[rest[:, 2] < face[:, 2].min() - 85].any()


def test_teeth_and_eyeballs_show_only_between_lips_and_lids(neutral, rng):
    rig = neutral.rig
    landmarks = neutral.registration.landmarks
    points = create_grid(landmarks[30], 50, 60, 0.9)
    apertures = {"teeth": rig.mouth, "right_eye": rig.eyes[0], "left_eye": rig.eyes[1]}
    visible_names = set()
    for _ in range(6):
        face = apply_strengths(neutral, get_built_in_population().sample_random_expression(rng))
        names = find_visible_parts(create_posed_parts(rig, face), points)
        visible_names |= set(names)
        for name, owner in apertures.items():
            margins = owner.aperture.move_margins(face - neutral.registration.vertices)
            assert (locate_between_margins(margins, points[names == name])[0] > -0.5).all()
    assert visible_names >= set(apertures)


def test_widening_eyes_complete_the_iris_without_stretching_it(neutral):
    eyeball = create_posed_parts(neutral.rig, apply_actions(neutral, eyeWide=1))["left_eye"]
    rest_vertices = neutral.rig.parts["left_eye"].vertices
    assert np.ptp((eyeball.vertices - rest_vertices)[:, :2], axis=0).max() < 1e-9

    points = create_grid(eyeball.vertices.mean(axis=0), 11, 11, 0.2)
    colors = FrontView(eyeball, eyeball.vertices).get_colors(points)
    iris_points = points[colors[:, 2] > 1.8 * colors[:, 0]]
    assert np.ptp(iris_points, axis=0) == pytest.approx(2 * IRIS_RADIUS_MM, abs=1.5)


def test_shut_eyes_open_to_an_iris_only_in_surprise():
    case = create_case(7, "asleep")
    expressions = Expressions(load_for("expression", None), case.registration.vertices)
    points = create_grid(case.registration.landmarks[42:48].mean(axis=0), 15, 12, 0.5)
    for label in expressions.model.labels:
        parts = create_posed_parts(case.rig, expressions.mix({label: 1}))
        assert ("left_eye" in find_visible_parts(parts, points)) == (label == "surprise"), label

    parts = create_posed_parts(case.rig, apply_actions(case, eyeWide=0.7, browOuterUp=1.2))
    assert "left_eye" not in find_visible_parts(case.rig.parts, points)
    points = points[find_visible_parts(parts, points) == "left_eye"]
    brightness = FrontView(parts["left_eye"], parts["left_eye"].vertices).get_colors(points)[:, 1]
    assert np.ptp(points[:, 1]) > 6
    assert (brightness < 80).mean() > 0.2
    assert (brightness > 150).mean() > 0.2


def test_scanned_teeth_move_rigidly():
    case = create_case(102, "happiness")
    indices = case.rig.interior_indices[0]
    rest = case.rig.parts["skin"].vertices[indices]

    posed = case.rig.deform(apply_actions(case, jawOpen=0.3, mouthSmile=0.3))["skin"][indices]

    assert np.ptp(rest[:, 0]) > 30
    assert np.ptp((posed - rest)[:, :2], axis=0).max() < 1e-9


def test_split_vertices_stay_together(neutral):
    scan = neutral.scan
    corners = scan.triangles.ravel()
    soup = Mesh(scan.vertices[corners], np.arange(len(corners)).reshape(-1, 3))
    face = apply_actions(neutral, jawOpen=0.5, mouthSmile=0.5)

    vertices = bind_scan(soup, neutral.registration).deform(face)["skin"][: len(corners)]

    merged = np.zeros(scan.vertices.shape)
    merged[corners] = vertices
    # Only a vertex that lies on a cut may separate from its copies.
    is_apart = np.linalg.norm(merged[corners] - vertices, axis=1) > 1e-3
    apertures = [owner.aperture for owner in (neutral.rig.mouth, *neutral.rig.eyes)]
    points = neutral.upright.vertices[corners[is_apart]]
    assert (np.min([item.compute_distances(points) for item in apertures], axis=0) < 0.1).all()


def test_point_cloud_with_invalid_points_follows_like_the_mesh(neutral):
    points = neutral.scan.vertices.copy()
    points[::100] = np.nan
    face = apply_actions(neutral, jawOpen=0.5)

    rig = bind_scan(Mesh(points, np.zeros((0, 3), int)), neutral.registration)

    assert "teeth" in rig.parts
    expected = neutral.rig.deform(face)["skin"][: len(points)]
    errors_mm = np.linalg.norm(rig.deform(face)["skin"] - expected, axis=1)
    assert np.array_equal(np.isnan(errors_mm), np.isnan(points[:, 0]))
    assert np.nanquantile(errors_mm, 0.98) < 0.1


def test_mesh_with_invalid_vertices_is_cut(neutral):
    vertices = neutral.scan.vertices.copy()
    vertices[::100] = np.nan

    rig = bind_scan(replace(neutral.scan, vertices=vertices), neutral.registration)

    posed = np.vstack(list(rig.deform(apply_actions(neutral, jawOpen=0.5)).values()))
    assert "mouth_margins" in rig.parts
    assert np.isnan(posed).any(axis=1).sum() == len(vertices[::100])


def test_light_copy_shares_the_texture_and_can_be_pickled(neutral):
    rig = bind_scan(neutral.scan, neutral.registration, 8000)

    assert len(rig.parts["skin"].vertices) < 8800 < len(neutral.scan.vertices)
    assert rig.parts["skin"].texture.image is neutral.scan.texture.image
    face = apply_actions(neutral, jawOpen=0.5)
    assert pickle.loads(pickle.dumps(rig)).deform(face).keys() == neutral.rig.parts.keys()


def test_custom_template_moves_the_uncut_scan(neutral):
    registration = neutral.registration
    template = replace(registration.template, triangles=registration.template.triangles[1:])

    rig = bind_scan(neutral.scan, replace(registration, template=template))

    vertices = rig.deform(registration.vertices + np.array([0, 0, 2]))
    assert list(vertices) == ["skin"]
    assert (vertices["skin"] - neutral.upright.vertices).max(axis=0) == pytest.approx([0, 0, 2])
