"""Landmarks, the midsagittal plane and the status, on simulated heads and scans."""

from dataclasses import replace

import numpy as np
import pytest

from core.errors import StudioError
from core.mesh.spatial_query import MeshQuery
from core.morphometrics.anthropometry.face_surface import FaceSurface
from core.morphometrics.anthropometry.measure_face import measure_face, measure_surface
from core.registration.register import register
from core.registration.units import Unit
from core.synthetic.population import EXPRESSIONS, get_built_in_population
from core.synthetic.scan_simulator import LOW_QUALITY, subdivide_head
from core.template.template import Template
from tests.support.scan_factories import COARSE_QUALITY, simulate_scan


def create_surface(vertices):
    return FaceSurface(vertices, np.ones(len(vertices), bool))


def compute_bump(vertices, center, width_mm):
    return np.exp(-np.sum((vertices - center) ** 2, axis=1, keepdims=True) / (2 * width_mm**2))


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(7, quality=replace(COARSE_QUALITY, noise_mm=0.15), random_pose=True)


@pytest.fixture(scope="module")
def registration(scan):
    return register(scan.mesh)


@pytest.fixture(scope="module")
def face(registration):
    return measure_face(registration)


@pytest.fixture(scope="module")
def mean_face(template):
    return measure_surface(create_surface(template.vertices))


def test_noisy_scan_agrees_with_true_head(scan, face):
    expected = measure_surface(create_surface(scan.ground_truth)).values
    assert face.status == "ok"
    tolerances = {"mm": 1.5, "deg": 2, "ratio": 0.15}
    for item in face.measurements:
        definition = item.definition
        # Without color, the corners of the mouth are the least certain landmarks.
        spans_mouth = {"ch_r", "ch_l"} <= set(definition.landmark_names) and definition.unit == "mm"
        tolerance = 4.5 if spans_mouth else tolerances[definition.unit]
        assert item.value == pytest.approx(expected[definition.column], abs=tolerance), definition


def test_landmarks_are_distinct_and_lie_on_the_scan_with_the_profile(scan, registration, face):
    points = np.array(list(face.landmarks.values()))
    assert np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1].min() > 2
    profile = face.profile[np.isfinite(face.profile[:, 0])]
    in_file = registration.to_scan(np.vstack([points, profile]))
    query = MeshQuery(scan.mesh.vertices, scan.mesh.triangles)
    assert query.find_closest_points(in_file).distances.max() < 0.01
    x, y, _ = face.to_midsagittal(profile).T
    assert np.abs(x).max() < 1e-6
    assert y[0] - y[-1] > 130


def test_refined_landmarks_are_the_extremes_of_a_dense_head(mean_face):
    head = subdivide_head(get_built_in_population().mean, has_teeth=False)
    query = MeshQuery(head.vertices, head.triangles)
    y = np.arange(-85, 48, 0.1)
    z = 100 - query.cast_rays(np.column_stack([0 * y, y, 0 * y + 100]), np.array([0, 0, -1]))[0]

    def find_extreme(low, high, sign, from_chord):
        window = np.flatnonzero((y > low) & (y < high))
        chord = np.linspace(*z[window[[0, -1]]], len(window))
        index = window[np.argmax(sign * (z[window] - from_chord * chord))]
        return [0, y[index], z[index]]

    expected = {
        "g": find_extreme(30, 48, 1, from_chord=False),
        "se": find_extreme(8, 40, -1, from_chord=True),
        "prn": find_extreme(-20, 0, 1, from_chord=False),
        "sn": find_extreme(-32, -21, -1, from_chord=True),
        "sl": find_extreme(-74, -54, -1, from_chord=True),
        "pg": find_extreme(-85, -66, 1, from_chord=False),
    }
    for name, point in expected.items():
        # Along the profile, the flat glabella and chin have no sharp extremum.
        tolerance_mm = 3 if name in ("g", "pg") else 1.2
        assert np.linalg.norm(mean_face.landmarks[name] - point) < tolerance_mm, name
    is_ala = (np.abs(head.vertices[:, 1] + 16) < 6) & (head.vertices[:, 2] > 24)
    assert mean_face.values["al_al_mm"] == pytest.approx(np.ptp(head.vertices[is_ala, 0]), abs=0.5)


@pytest.mark.parametrize(
    ("name", "offset", "displacement"),
    [
        ("g", (0, -5, 0), (0, 0, 3)),
        ("se", (0, 5, 0), (0, 0, -3)),
        ("prn", (3, 2, 0), (0, 0, 4)),
        ("sl", (0, -4, 0), (0, 0, -7)),
        ("pg", (-6, 2, 0), (0, 0, 5)),
        ("gn", (0, -1, -4), (0, -4, 0)),
        ("al_l", (-1, 2, 3), (4, 0, 0)),
    ],
)
def test_refined_landmark_follows_a_new_extremum(template, mean_face, name, offset, displacement):
    original = mean_face.landmarks[name]
    center = mean_face.surface.query.find_closest_points((original + offset)[None]).points[0]
    vertices = template.vertices + compute_bump(template.vertices, center, 3) * displacement
    landmark = measure_surface(create_surface(vertices)).landmarks[name]
    assert np.linalg.norm(landmark - (center + displacement)) < 1.5


def test_plane_ignores_deviated_nose_and_chin_and_swollen_cheek(template, mean_face, rng):
    vertices = template.vertices
    cheek = mean_face.surface.query.find_closest_points(np.array([[45.0, -18, 12]]))
    cheek_index = template.triangles[cheek.triangle_indices[0], 0]
    normal = mean_face.surface.normals[cheek_index]
    offsets = compute_bump(vertices, mean_face.landmarks["prn"], 12) * [4, 0, 0]
    offsets += compute_bump(vertices, mean_face.landmarks["pg"], 16) * [-5, 0, 0]
    offsets += compute_bump(vertices, vertices[cheek_index], 9) * 4 * normal
    face = measure_surface(create_surface(vertices + offsets + rng.normal(0, 0.03, vertices.shape)))
    assert face.values["prn_deviation_mm"] == pytest.approx(4, abs=0.4)
    assert face.values["pg_deviation_mm"] == pytest.approx(-5, abs=0.6)
    opposite_indices = [cheek_index, template.mirror_indices[cheek_index]]
    assert face.asymmetry_mm[opposite_indices] == pytest.approx([4, -4], abs=0.4)
    assert face.asymmetry_by_region["forehead"] < 0.2 < 0.5 < face.asymmetry_by_region["cheeks"]


def test_hole_empties_only_the_measurements_of_its_landmark(scan, registration, face):
    tip = registration.to_scan(face.landmarks["prn"])
    is_kept = np.linalg.norm(scan.mesh.vertices - tip, axis=1) > 4
    triangles = scan.mesh.triangles
    holed = measure_face(
        register(replace(scan.mesh, triangles=triangles[is_kept[triangles].all(axis=1)]))
    )
    sculpted = measure_face(registration, edited_points=face.landmarks["prn"][None])
    for result in (holed, sculpted):
        assert np.isnan(result.landmarks["prn"]).all()
        for item in result.measurements:
            assert (item.value is None) == ("prn" in item.definition.landmark_names)
            assert item.note == ("prn was not scanned" if item.value is None else "")


def test_arc_across_unscanned_skin_is_empty(template):
    scanned = np.linalg.norm(template.vertices - [0, 7.6, 35.9], axis=1) > 5
    values = measure_surface(FaceSurface(template.vertices, scanned)).values
    assert values["n_prn_arc_mm"] is None
    assert values["n_prn_mm"] > 40


def test_half_a_face_has_no_plane(template):
    face = measure_surface(FaceSurface(template.vertices, template.vertices[:, 0] > -12))
    assert face.status == "review"
    assert face.values["prn_deviation_mm"] is face.values["asymmetry_face_mm"] is None
    assert face.values["ex_en_l_mm"] > 20


def test_unknown_unit_gives_only_angles_and_ratios(registration, face):
    unknown = measure_face(replace(registration, unit=Unit("unknown", 1)))
    assert np.isnan(unknown.asymmetry_mm).all()
    for column, value in unknown.values.items():
        assert value == (None if column.endswith("_mm") else face.values[column])


@pytest.mark.parametrize("overrides", [{"source": "photo"}, {"generated": True}])
def test_photograph_and_generated_surface_are_refused(registration, overrides):
    with pytest.raises(StudioError, match="cannot be measured"):
        measure_face(replace(registration, **overrides))


def test_depth_camera_scan_needs_review():
    registration = register(simulate_scan(7, quality=LOW_QUALITY).mesh)
    assert registration.status == "ok"
    assert "the scan is noisy" in measure_face(registration).reason


def test_review_status_of_the_registration_is_passed_on(registration):
    face = measure_face(replace(registration, status="review", reason="something covers it"))
    assert (face.status, face.reason) == ("review", "something covers it")


@pytest.mark.parametrize(
    ("actions", "expected_reason", "empty_column", "noted_column"),
    [
        ({"eyeBlink": 1}, "the left eye is shut", "ps_pi_l_mm", "ps_pi_l_mm"),
        ({"jawOpen": 0.25}, "the lips are parted", "sn_sto_mm", "n_gn_mm"),
        (EXPRESSIONS["happiness"], "the mouth does not look at rest", None, "ch_ch_mm"),
    ],
)
def test_expression_needs_review(template, actions, expected_reason, empty_column, noted_column):
    population = get_built_in_population()
    offsets = np.tensordot(population.get_action_strengths(actions), population.actions, 1)
    surface = create_surface(template.subdivision @ (population.mean + offsets))
    face = measure_surface(surface, scan=surface.query)
    notes = {item.definition.column: item.note for item in face.measurements}
    assert expected_reason in face.reason
    assert notes[noted_column] == expected_reason
    assert notes["en_en_mm"] == ""
    assert empty_column is None or face.values[empty_column] is None


def test_custom_template_is_measured_through_its_guide(template, registration, face, rng):
    order = rng.permutation(len(template.vertices))
    inverse = np.argsort(order)
    custom = Template(
        vertices=template.vertices[order],
        triangles=inverse[template.triangles],
        uv=template.uv[order],
        texels=template.texels[order],
        map_size=template.map_size,
        landmarks=inverse[template.landmarks],
        regions=template.regions[order],
        lips=inverse[template.lips],
        guide=template.vertices,
    )
    permuted = replace(
        registration, vertices=registration.vertices[order], scanned=registration.scanned[order]
    )
    result = measure_face(replace(permuted, template=custom))
    assert result.values == pytest.approx(face.values, abs=0.05)
    assert np.nanmean(np.abs(result.asymmetry_mm - face.asymmetry_mm[order])) < 0.01
    with pytest.raises(StudioError, match="has no guide"):
        measure_face(replace(permuted, template=replace(custom, guide=None)))
