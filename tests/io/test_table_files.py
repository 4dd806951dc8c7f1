"""Rows of delimited tables, and the landmarks in them."""

import math

import pytest

from core.errors import BadFileError
from core.io.delimited_text import read_rows
from core.io.landmarks import read_landmarks

POINTS = [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]
BODY = "1.5,2.5,3.5\n4.5,5.5,6.5\n"
NAMED_BODY = "prn,1.5,2.5,3.5\nsn,4.5,5.5,6.5\n"


@pytest.fixture
def write_table(tmp_path):
    def write_text(text):
        (tmp_path / "a.csv").write_bytes(text.encode())
        return tmp_path / "a.csv"

    return write_text


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("subject", ["#101", '"#101"', "#P7"])
def test_subject_id_with_hash_prefix_is_not_a_comment(write_table, delimiter, subject):
    rows = ["subject", "path", "sex"], [subject, "a.ply", "F"], ["#102", "b.ply"]
    lines = ['# Study 3, "second visit', *map(delimiter.join, rows), "#todo", "# later, maybe, so"]
    assert read_rows(write_table("\n".join(lines))) == [
        (2, rows[0]),
        (3, [subject.strip('"'), "a.ply", "F"]),
        (4, rows[2]),
    ]


def test_header_cell_is_inserted_for_r_row_names(write_table):
    path = write_table('"path" "subject"\n"7" "a.ply" "ann"\n"3" "b.ply" "bob"\n')
    assert [cells for _, cells in read_rows(path)][:2] == [
        ["", "path", "subject"],
        ["7", "a.ply", "ann"],
    ]


def test_quoted_cell_may_contain_delimiters_and_newlines(write_table):
    path = write_table('path,note\na.ply,"x; y"\nb.ply,"x; z"\nc.ply,"x;\ny"\nd.ply,"x; y"\n')
    assert read_rows(path)[3:] == [(4, ["c.ply", "x;\ny"]), (6, ["d.ply", "x; y"])]


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ('"x" "y" "z"\n"1" 1.5 2.5 3.5\n"2" 4.5 5.5 6.5\n', ["1", "2"]),
        ("x y z\n1 1.5 2.5 3.5 \n2 4.5 5.5 6.5\n", ["1", "2"]),
        ("x,y,z\n" + NAMED_BODY, ["prn", "sn"]),
        ('"name" "x" "y" "z"\n"1" "prn" 1.5 2.5 3.5\n"2" "sn" 4.5 5.5 6.5\n', ["prn", "sn"]),
        ('"V1" "V2" "V3"\n"1" 1.5 2.5 3.5\n"2" 4.5 5.5 6.5\n', ["1", "2"]),
        ("x,y,z\n" + BODY.replace("\n", ",\n"), ["", ""]),
        (",0,1,2\n0,1.5,2.5,3.5\n1,4.5,5.5,6.5\n", ["0", "1"]),
        ("0,1,2\n" + BODY, ["", ""]),
        ("# z y x\n3.5 2.5 1.5\n6.5 5.5 4.5\n", ["", ""]),
        ("#,z,y,x\n1,3.5,2.5,1.5\n2,6.5,5.5,4.5\n", ["1", "2"]),
        ("pos_z,Y.mm,x coordinate\n3.5,2.5,1.5\n6.5,5.5,4.5\n", ["", ""]),
        ("#1,1.5,2.5,3.5\n#chin,9,9,9\n#2,4.5,5.5,6.5\n", ["#1", "#2"]),
        ("#9,9,9\n" + BODY, ["", ""]),
        ("id,site,x,y,z\n1,prn,1.5,2.5,3.5\n2,sn,4.5,5.5,6.5\n", ["prn", "sn"]),
        ("name,x,y,z\n,mm,mm,mm\n" + NAMED_BODY, ["prn", "sn"]),
        ("name,x,y,z\n,-,-,-\n" + NAMED_BODY + "Total,6,8,10\n", ["prn", "sn"]),
    ],
)
def test_table_layouts_parse_to_same_points(write_table, text, expected_names):
    landmarks = read_landmarks(write_table(text))
    assert landmarks.points.tolist() == POINTS
    assert landmarks.names == expected_names


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("x,y,z\n1,5,2,5,3,5\n", "line 2 has 6 cells and the header has 3"),
        ("x y z\n1.5 2.5 3.5 0.9\n4.5 5.5 6.5 0.8\n", "line 2 has 4 cells"),
        ("1.5 2.5 3.5 0.9\n4.5 5.5 6.5 0.8\n", "x y z or name x y z"),
        ("1.5,2.S,3.5\n" + BODY, "line 1 does not have three numbers"),
        ('x,y,z\n1.5,2.5,"1,040"\n', "'1,040' in line 2 may have a thousands separator"),
        ("x;y;z\n1,5;2,5;1.040\n", "'1.040' in line 2 may have a thousands separator"),
        ("x,y,z,x,y,z\n1,2,3,4,5,6\n", "more than one x column"),
    ],
)
def test_ambiguous_table_is_rejected(write_table, text, expected_message):
    with pytest.raises(BadFileError, match=expected_message):
        read_landmarks(write_table(text))


@pytest.mark.parametrize(("axes", "expected_x"), [("l,p,s", 1.5), ("r,a,s", -1.5)])
def test_slicer_table_header_sets_coordinate_system(write_table, axes, expected_x):
    path = write_table(f"label,{axes},defined\nprn,1.5,2.5,3.5,1\nsn,0,0,0,0\n")
    defined_point, missing_point = read_landmarks(path).convert_to("LPS").points
    assert defined_point[0] == expected_x
    assert math.isnan(missing_point[0])
