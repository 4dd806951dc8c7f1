import pytest

from core.datasets.filename_parsing import read_subject_attributes
from core.errors import StudioError


def test_extra_columns_are_parsed_as_subject_attributes(tmp_path):
    path = tmp_path / "subjects.csv"
    path.write_text(
        "Path;Subject;Age (years);Sex;Note\na.ply;a;31,5;F;x\nb.ply;b;NA;m;y\nc.ply;c;4;f;z\n"
    )
    assert read_subject_attributes(path) == {
        "a": {"age": 31.5, "sex: f to m": 0},
        "b": {"sex: f to m": 1},
        "c": {"age": 4, "sex: f to m": 0},
    }


@pytest.mark.parametrize("cell", ["about 4", "1,720"])
def test_invalid_numeric_cell_reports_column_value_and_line(cell, tmp_path):
    path = tmp_path / "subjects.csv"
    path.write_text(f"path;subject;height\na.ply;a;950\nb.ply;b;{cell}\nc.ply;c;990\n")
    with pytest.raises(StudioError, match=f"height '{cell}' on line 3"):
        read_subject_attributes(path)
