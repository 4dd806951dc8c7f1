import numpy as np
import pytest

from core.errors import StudioError
from core.registration.user_landmarks import read_user_landmarks

POINTS = np.arange(68 * 3).reshape(68, 3) + 0.5


def write_table(directory, header, names, indices):
    rows = [",".join(map(str, [name, *POINTS[i]])) for name, i in zip(names, indices, strict=True)]
    (directory / "ann.csv").write_text("\n".join([f"{header},x,y,z", *rows]))
    return directory / "ann.csv"


def assert_subset(path, indices):
    expected = np.full((68, 3), np.nan)
    expected[indices] = POINTS[indices]
    assert np.array_equal(read_user_landmarks(path), expected, equal_nan=True)


def test_51_unnamed_points_are_flame_landmarks(tmp_path):
    np.save(tmp_path / "ann.npy", POINTS[17:])
    assert_subset(tmp_path / "ann.npy", range(17, 68))
    reversed_indices = range(67, 16, -1)
    path = write_table(tmp_path, "name", range(50, -1, -1), reversed_indices)
    assert_subset(path, reversed_indices)


def test_51_points_with_a_gap_in_their_numbers_are_rejected(tmp_path):
    indices = [8, *range(18, 68)]
    with pytest.raises(StudioError, match=r"FLAME's 51.*landmark_order\.txt"):
        read_user_landmarks(write_table(tmp_path, "name", indices, indices))


@pytest.mark.parametrize(("header", "first_number"), [("iBUG", 1), ("dlib", 0)])
def test_numbering_column_states_any_subset(tmp_path, header, first_number):
    indices = np.array([45, 0, 30, 67])
    assert_subset(write_table(tmp_path, header, indices + first_number, indices), indices)
    with pytest.raises(StudioError, match=f"expected {first_number} to {first_number + 67}"):
        read_user_landmarks(write_table(tmp_path, header, indices + 1 - first_number, indices))


def test_order_file_names_the_rows_of_unnamed_points(tmp_path):
    order_path = tmp_path / "landmark_order.txt"
    order_path.write_text("# eyes\nibug37-38, dlib45\n-\nNose tip\n")
    np.save(tmp_path / "ann.npy", POINTS[[36, 37, 45, 0, 30]])
    assert_subset(tmp_path / "ann.npy", [36, 37, 45, 30])
    order_path.write_text("ibug1-4")
    with pytest.raises(StudioError, match="has 5 points; expected the 4"):
        read_user_landmarks(tmp_path / "ann.npy")
    order_path.write_text("ibug0-4")
    with pytest.raises(StudioError, match="'ibug0' is not a landmark"):
        read_user_landmarks(tmp_path / "ann.npy")


def test_numbered_2d_points_are_rejected(tmp_path):
    (tmp_path / "ann.csv").write_text("ibug,x,y\n31,1,2\n37,3,4\n46,5,6\n")
    with pytest.raises(StudioError, match="x and y but no z"):
        read_user_landmarks(tmp_path / "ann.csv")
