"""Each built-in definition against an answer from elementary geometry, and users' files."""

import math
import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from core.errors import BadFileError, StudioError
from core.mesh.align import Transform
from core.morphometrics.anthropometry.definitions import get_built_in_definitions, load_definitions
from core.morphometrics.anthropometry.face_surface import FaceSurface
from core.morphometrics.anthropometry.landmark_definitions import LANDMARK_NAMES
from core.morphometrics.anthropometry.measure_face import measure_surface, move_landmarks

POSE = Transform(Rotation.from_rotvec([0.4, -1.1, 2.0]).as_matrix(), np.array([30.0, -70, 12]))
SPHERE_RADIUS_MM = 130
POINTS = {
    **{"g": (0, 42, 28), "n": (0, 28, 25), "se": (1, 24, 26), "prn": (3, -12, 47)},
    **{"cm": (2, -21, 40), "sn": (1.5, -24, 32), "ls": (1, -37, 34), "sto": (0, -46, 28)},
    **{"li": (-1, -56, 30), "sl": (-1, -63, 23), "pg": (-2, -76, 24), "gn": (-3, -88, 13)},
    **{"en_r": (-16, 19, 11), "en_l": (17, 20, 12), "ex_r": (-44, 22, 5), "ex_l": (46, 18, 6)},
    **{"ps_r": (-31, 26, 15), "ps_l": (32, 27, 16), "pi_r": (-31, 17, 13), "pi_l": (33, 16, 13)},
    **{
        "al_r": (-17, -16, 27),
        "al_l": (19, -15, 26),
        "ac_r": (-16, -17, 21),
        "ac_l": (18, -16, 22),
    },
    **{"sbal_r": (-12, -23, 25), "sbal_l": (13, -22, 24)},
    **{
        "cph_r": (-5, -36, 33),
        "cph_l": (6, -35, 32),
        "ch_r": (-25, -48, 17),
        "ch_l": (26, -45, 16),
    },
}


def compute_distance(first, second):
    return math.dist(POINTS[first], POINTS[second])


def apply_law_of_cosines(first, apex, last):
    a = math.dist(first, apex)
    b = math.dist(last, apex)
    return math.degrees(math.acos((a**2 + b**2 - math.dist(first, last) ** 2) / (2 * a * b)))


def compute_angle(*names):
    return apply_law_of_cosines(*(POINTS[name] for name in names))


def compute_profile_angle(*names):
    return apply_law_of_cosines(*(POINTS[name][1:] for name in names))


def compute_slope_degrees(rise, run):
    return math.degrees(math.atan(rise / run))


EXPECTED = {
    **{
        f"{pair}_mm": compute_distance(*pair.split("_"))
        for pair in (
            *("n_gn", "n_sto", "g_sn", "sn_gn", "n_sn", "n_prn", "sn_prn", "sn_ls", "sn_sto"),
            *("ls_sto", "sto_li", "sto_sl", "li_sl", "sto_gn", "sl_gn"),
        )
    },
    **{
        f"{stem}_{stem}_mm": compute_distance(f"{stem}_r", f"{stem}_l")
        for stem in ("en", "ex", "al", "ac", "sbal", "cph", "ch")
    },
    **{
        f"{first}_{second}_{side}_mm": compute_distance(f"{first}_{side}", f"{second}_{side}")
        for first, second in [("ex", "ch"), ("ex", "en"), ("ps", "pi"), ("sbal", "cph")]
        for side in "rl"
    },
    **{f"en_se_{side}_mm": compute_distance(f"en_{side}", "se") for side in "rl"},
    **{f"ac_prn_{side}_mm": compute_distance(f"ac_{side}", "prn") for side in "rl"},
    **{
        f"{names}_deg": compute_angle(*names.split("_"))
        for names in ("n_prn_sn", "g_n_prn", "cm_sn_ls", "li_sl_pg")
    },
    **{
        f"{names}_deg": compute_profile_angle(*names.split("_"))
        for names in ("g_sn_pg", "n_sn_pg", "n_prn_pg")
    },
    "al_prn_al_deg": compute_angle("al_r", "prn", "al_l"),
    "g_pg_n_prn_deg": apply_law_of_cosines((-2, -118, -4), (0, 0, 0), (3, -40, 22)),
    "en_ex_r_tilt_deg": compute_slope_degrees(3, 28),
    "en_ex_l_tilt_deg": compute_slope_degrees(-2, 29),
    "ch_ch_tilt_deg": compute_slope_degrees(3, 51),
    "se_prn_deflection_deg": compute_slope_degrees(2, 36),
    "prn_deviation_mm": 3,
    "sn_deviation_mm": 1.5,
    "pg_deviation_mm": -2,
    # The E-line falls by 23 in z over 64 in y.
    "ls_prn_pg_protrusion_mm": (34 - (47 - 23 * 25 / 64)) * 64 / math.hypot(23, 64),
    "li_prn_pg_protrusion_mm": (30 - (47 - 23 * 44 / 64)) * 64 / math.hypot(23, 64),
}
EXPECTED |= {
    f"{numerator}_to_{denominator}_ratio": EXPECTED[f"{numerator}_mm"]
    / EXPECTED[f"{denominator}_mm"]
    for numerator, denominator in [
        *[("n_sto", "n_gn"), ("sn_gn", "n_gn"), ("g_sn", "sn_gn"), ("en_en", "ex_ex")],
        *[("al_al", "n_sn"), ("sn_prn", "al_al"), ("en_en", "al_al"), ("ls_sto", "sto_li")],
        *[("al_al", "ch_ch"), ("sn_sto", "sto_gn")],
    ]
}
ARC_LANDMARKS = {
    "ac_prn_r_arc_mm": ("ac_r", "prn"),
    "ac_prn_l_arc_mm": ("ac_l", "prn"),
    "n_prn_arc_mm": ("n", "prn"),
    "ch_ls_ch_arc_mm": ("ch_r", "ls", "ch_l"),
    "ch_li_ch_arc_mm": ("ch_r", "li", "ch_l"),
}


@pytest.fixture(scope="module")
def surface(template):
    return FaceSurface(POSE(template.vertices), np.ones(len(template.vertices), bool))


def apply_points(face, points):
    """Move the landmarks to `points`, which are in the template's frame."""
    return move_landmarks(face, {name: POSE(np.array(point)) for name, point in points.items()})


@pytest.fixture(scope="module")
def face(surface):
    return apply_points(measure_surface(surface), POINTS)


def test_every_definition_has_a_known_answer():
    definitions = get_built_in_definitions()
    assert sorted(item.column for item in definitions) == sorted([*EXPECTED, *ARC_LANDMARKS])
    assert len({item.name for item in definitions}) == len(definitions) >= 40
    assert set(POINTS) == set(LANDMARK_NAMES)


@pytest.mark.parametrize("column", EXPECTED)
def test_value_equals_known_answer_in_any_pose(face, column):
    assert face.values[column] == pytest.approx(EXPECTED[column], abs=1e-3)


def project_on_sphere(points):
    points = np.array(points, float)
    points[..., 2] = np.sqrt(SPHERE_RADIUS_MM**2 - np.sum(points[..., :2] ** 2, axis=-1))
    return points


@pytest.mark.parametrize("noise_mm", [0, 0.03])
def test_arcs_on_a_sphere_equal_circular_arcs(face, template, rng, noise_mm):
    vertices = project_on_sphere(template.vertices) + rng.normal(
        0, noise_mm, template.vertices.shape
    )
    sphere = replace(face, surface=FaceSurface(POSE(vertices), face.surface.scanned))
    points = {name: project_on_sphere(point) for name, point in POINTS.items()}
    values = apply_points(sphere, points).values
    for column, names in ARC_LANDMARKS.items():
        expected = chord_sum = 0
        for start, end in pairwise(points[name] for name in names):
            plane_distance = abs(start[0] * end[1] - start[1] * end[0]) / math.dist(
                start[:2], end[:2]
            )
            radius = math.sqrt(SPHERE_RADIUS_MM**2 - plane_distance**2)
            expected += 2 * radius * math.asin(math.dist(start, end) / (2 * radius))
            chord_sum += math.dist(start, end)
        tolerance = 0.06 if noise_mm else 0.2 * (expected - chord_sum)
        assert values[column] == pytest.approx(expected, abs=tolerance), column


def test_concave_profile_exceeds_180_degrees(face):
    concave = apply_points(face, {"g": (0, 10, 10), "sn": (0, 0, 0), "pg": (0, -10, 0)})
    assert concave.values["g_sn_pg_deg"] == pytest.approx(225, abs=1e-3)


def test_moving_a_landmark_updates_only_its_measurements(face):
    moved = apply_points(pickle.loads(pickle.dumps(face)), {"en_l": (20, 19, 11)})
    changed = {column for column, value in moved.values.items() if value != face.values[column]}
    assert changed == {
        *("en_en_mm", "ex_en_l_mm", "en_se_l_mm", "en_ex_l_tilt_deg"),
        *("en_en_to_ex_ex_ratio", "en_en_to_al_al_ratio"),
    }
    assert moved.values["en_en_mm"] == pytest.approx(36)
    assert move_landmarks(face, {"en_l": np.full(3, np.nan)}).values["en_en_mm"] is None
    with pytest.raises(StudioError, match="Unknown landmark 'zy'"):
        move_landmarks(face, {"zy": np.zeros(3)})


def test_coincident_landmarks_give_no_angle_or_ratio(face):
    values = apply_points(face, {"n": POINTS["sn"], "g": POINTS["sn"]}).values
    assert values["n_sn_mm"] == 0
    assert values["g_n_prn_deg"] is values["n_sn_pg_deg"] is values["al_al_to_n_sn_ratio"] is None


def test_user_definitions_extend_and_rename_built_in_ones(surface, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text(
        "Name;Kind;Landmarks\nEye span;Width;ex_r ex_l\nRise;height;n-sn\nProjection;depth;sn prn\n"
        "Bridge;inclination;n prn\nICD;distance;en_r en_l\n"
    )
    definitions = load_definitions(path)
    assert len(definitions) == len(get_built_in_definitions()) + 4
    assert [item.name for item in definitions if item.column == "en_en_mm"] == ["ICD"]
    values = apply_points(measure_surface(surface, definitions), POINTS).values
    columns = ["ex_ex_width_mm", "n_sn_height_mm", "sn_prn_depth_mm", "n_prn_inclination_deg"]
    expected = [90, 52, 15, compute_slope_degrees(22, 40)]
    assert [values[column] for column in columns] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("A,volume,n sn", "kind on line 2 is 'volume'"),
        ("A,distance,n zy", "line 2 has the unknown landmark 'zy'"),
        ("A,angle,n sn", "has 2 landmarks; expected 3 to 4"),
        ("A,distance,n n", "repeats a landmark"),
        ("A,distance,g n\nB,distance,g n", "line 3 defines g_n_mm a second time"),
        ("", "needs a header"),
    ],
)
def test_invalid_definition_names_the_cause(tmp_path, rows, expected_message):
    path = tmp_path / "mine.csv"
    path.write_text(f"name,kind,landmarks\n{rows}\n")
    with pytest.raises(BadFileError, match=expected_message):
        load_definitions(path)
