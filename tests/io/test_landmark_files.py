"""Reading, writing and naming of landmarks in every supported format."""

import json

import numpy as np
import pytest

from core.errors import StudioError
from core.io.landmarks import (
    LANDMARK_FORMATS,
    Landmarks,
    read_landmarks,
    read_scan_landmarks,
    write_landmarks,
)
from core.registration.user_landmarks import find_landmark_files, read_user_landmarks
from core.template.landmark_names import get_landmark_index

CANONICAL_CSV = (
    "name,x,y,z\nnose_tip,0.5,-10,40\nright_outer_eye,-44.25,20,5\nleft_outer_eye,44,20,5\n"
)
EXPECTED_POINTS = {30: [0.5, -10, 40], 36: [-44.25, 20, 5], 45: [44, 20, 5]}
CSV_BODY = CANONICAL_CSV.partition("\n")[2]
FORMAT_VARIANTS = {
    "clean.csv": CANONICAL_CSV,
    "no header.csv": CSV_BODY,
    "spaces.txt": CSV_BODY.replace(",", "   "),
    "spaces and commas.txt": CSV_BODY.replace(",", " ").replace(".", ","),
    "tabs.txt": CANONICAL_CSV.replace(",", "\t"),
    "german.csv": "\ufeff"
    + CANONICAL_CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "titled.csv": "Patient 7,,,\n\n" + CANONICAL_CSV.upper().replace("X,", "X (mm),") + ",,,\n",
    "columns.csv": 'z,Label,y,x,note\n40,"Pronasale",-10,"0,5",ok\n'
    "5,exR,20,-44.25,\n5,Ex (L),20,44,\n,chin,,,\n1,tragion,2,3,\n",
    "meshlab.pp": "<!DOCTYPE PickedPoints><PickedPoints>"
    '<point x="0.5" y="-10" z="40" name="prn"/>'
    '<point x="-44.25" y="20" z="5" name="ibug37" active="1"/>'
    '<point x="44" y="20" z="5" name="ibug_46"/>'
    '<point x="0" y="0" z="0" name="chin" active="0"/></PickedPoints>',
    "ras.fcsv": "# CoordinateSystem = 0\n"
    + "".join(
        f"a,{-x},{-y},{z},0,0,0,1,1,1,0,ibug{index + 1},,\n"
        for index, (x, y, z) in EXPECTED_POINTS.items()
    ),
    "ras.mrk.json": json.dumps(
        {
            "markups": [
                {
                    "coordinateSystem": "RAS",
                    "controlPoints": [
                        {"label": "chin", "position": [0, 0, 0], "positionStatus": "undefined"},
                        *(
                            {"label": f"ibug{index + 1}", "position": [-x, -y, z]}
                            for index, (x, y, z) in EXPECTED_POINTS.items()
                        ),
                    ],
                }
            ]
        }
    ),
}


def write_file(path, text):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_format_variants_parse_to_same_landmarks(tmp_path, name):
    landmarks = read_user_landmarks(write_file(tmp_path / name, FORMAT_VARIANTS[name]))
    assert {
        index: landmarks[index].tolist() for index in np.flatnonzero(np.isfinite(landmarks[:, 0]))
    } == EXPECTED_POINTS


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (CANONICAL_CSV.replace("-10", "ten"), "line 2 does not have three numbers"),
        (CANONICAL_CSV + "prn,1,2,3\n", "twice"),
        ("1,2,3\n4,5,6\n7,8,9\n", "at least three with names"),
        ("1,5,2,5,3,5\n", "x y z or name x y z"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, text, expected_message):
    with pytest.raises(StudioError, match=expected_message):
        read_user_landmarks(write_file(tmp_path / "marks.csv", text))


@pytest.mark.parametrize(
    "suffix", [suffix for suffix, (_, writer) in LANDMARK_FORMATS.items() if writer]
)
def test_round_trip_preserves_defined_and_missing_points(tmp_path, rng, suffix):
    points = rng.normal(0, 50, (68, 3))
    points[[0, 40]] = np.nan
    write_landmarks(
        tmp_path / f"a{suffix}", Landmarks([f"ibug{index + 1}" for index in range(68)], points)
    )
    assert np.array_equal(read_user_landmarks(tmp_path / f"a{suffix}"), points, equal_nan=True)


def test_landmark_reader_and_writer_accept_str_paths(tmp_path):
    path = str(tmp_path / "a.fcsv")
    write_landmarks(path, Landmarks(["prn"], np.array([[1.0, 2, 3]]), "LPS"))
    assert read_landmarks(path).points.tolist() == [[1, 2, 3]]
    scan_path = write_file(tmp_path / "scan.obj", "# SPACE=RAS\nv 0 0 0\n")
    assert read_scan_landmarks(path, str(scan_path)).points.tolist() == [[-1, -2, 3]]


def test_68_numbered_points_are_sorted_by_number(tmp_path, rng):
    rows = "".join(f"F-{index + 1},{index},0,0\n" for index in rng.permutation(68))
    assert read_user_landmarks(write_file(tmp_path / "a.csv", rows))[:, 0].tolist() == list(
        range(68)
    )


@pytest.mark.parametrize("side_prefixes", [("l", "r"), ("right_", "left_")])
def test_menpo_groups_are_reordered_to_ibug(tmp_path, template, side_prefixes):
    first_prefix, second_prefix = side_prefixes
    groups = {
        "chin": (0, 17),
        f"{second_prefix}eye": (42, 48),
        f"{first_prefix}eye": (36, 42),
        f"{first_prefix}eyebrow": (17, 22),
        "nose": (27, 36),
        f"{second_prefix}eyebrow": (22, 27),
        "mouth": (48, 68),
    }
    order = [index for span in groups.values() for index in range(*span)]
    labels = [
        {"label": label, "mask": [order.index(index) for index in range(*span)]}
        for label, span in groups.items()
    ]
    points = template.vertices[template.landmarks]
    group = {"labels": labels, "landmarks": {"points": points[order].tolist()}}
    path = write_file(tmp_path / "a.ljson", json.dumps({"version": 3, "groups": {"LJSON": group}}))
    assert np.array_equal(read_user_landmarks(path), points)


def test_csv_writer_escapes_formula_names(tmp_path):
    write_landmarks(tmp_path / "a.csv", Landmarks(["=1+1"], np.zeros((1, 3))))
    assert read_landmarks(tmp_path / "a.csv").names == ["'=1+1"]


def test_same_named_scans_match_landmark_files_by_relative_path(tmp_path):
    scans = [tmp_path / name for name in ("ann/scan.ply", "bob/scan.ply", "cy/other.ply")]
    files = [
        write_file(tmp_path / "marks" / name, CANONICAL_CSV)
        for name in ("bob/scan.csv", "other.csv")
    ]
    assert find_landmark_files(scans, tmp_path / "marks") == [None, *files]


def test_real_scan_ljson_matches_its_csv(shared):
    directory = shared / "data/real-scans/james"
    assert np.allclose(
        read_user_landmarks(directory / "james.ljson"),
        read_user_landmarks(directory / "landmarks68.csv"),
        atol=1e-3,
    )


@pytest.mark.parametrize(
    "suffix", [suffix for suffix, (_, writer) in LANDMARK_FORMATS.items() if writer]
)
def test_round_trip_preserves_index_of_missing_point(tmp_path, suffix):
    points = np.array([[1.5, 2.5, 3.5], [np.nan] * 3, [7.5, 8.5, 9.5]])
    write_landmarks(tmp_path / f"a{suffix}", Landmarks([""] * 3, points))
    assert np.array_equal(read_landmarks(tmp_path / f"a{suffix}").points, points, equal_nan=True)


def test_fcsv_rows_end_at_line_feeds_and_have_a_position_status(tmp_path):
    rows = [f"1,1,2,3,0,0,0,1,1,1,0,F-{status},,\r,{status},0\n" for status in (2, 0, 3)]
    path = write_file(
        tmp_path / "a.fcsv", "# CoordinateSystem = LPS\n" + "".join(rows) + "4,4,5,6\n"
    )
    landmarks = read_landmarks(path)
    assert landmarks.names == ["F-2", "F-0", "F-3", ""]
    assert np.array_equal(landmarks.points[:, 0], [1, np.nan, np.nan, 4], equal_nan=True)


def test_markups_unit_other_than_mm_is_rejected(tmp_path):
    markup = {"coordinateUnits": ["um", "UCUM", "micrometer"], "controlPoints": []}
    with pytest.raises(StudioError, match="coordinateUnits is 'um'"):
        read_landmarks(write_file(tmp_path / "a.mrk.json", json.dumps({"markups": [markup]})))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Labrale superius", 51),
        ("labrale_inferius", 57),
        ("EXR", 36),
        ("exl", 45),
        ("RCh", 48),
        ("NOSETIP", 30),
        ("leftoutereye", 45),
        ("pRN", 30),
        ("Soft tissue nasion", 27),
        ("IBUG_007", 6),
        ("ibug10", 9),
        ("ex", None),
        ("tragion", None),
    ],
)
def test_name_lookup_ignores_case_word_order_and_separators(name, expected):
    assert get_landmark_index(name) == expected


@pytest.mark.parametrize(
    ("rows", "index", "expected_x"),
    [
        ("n,1,0,0\nse,2,0,0\n", 27, 2),
        ("sellion,2,0,0\nnasion,1,0,0\n", 27, 2),
        ("n,1,0,0\nse,,,\n", 27, 1),
        ("N',1,0,0\nN,2,0,0\n", 27, 1),
        ("gn,1,0,0\nme,2,0,0\n", 8, 1),
    ],
)
def test_distinct_landmarks_near_one_ibug_point_are_not_duplicates(
    tmp_path, rows, index, expected_x
):
    assert (
        read_user_landmarks(write_file(tmp_path / "a.csv", CANONICAL_CSV + rows))[index, 0]
        == expected_x
    )


def test_68_points_numbered_within_groups_preserve_file_order(tmp_path):
    rows = "".join(f"group{index // 17}_{index % 17},{index},0,0\n" for index in range(68))
    assert read_user_landmarks(write_file(tmp_path / "a.csv", rows))[:, 0].tolist() == list(
        range(68)
    )
