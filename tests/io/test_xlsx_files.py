from datetime import datetime

import pytest
from openpyxl import Workbook

from core.datasets.subject_table import read_records
from core.datasets.table_discovery import find_subject_table
from core.errors import BadFileError
from core.io.landmarks import read_landmarks
from core.morphometrics.anthropometry.definitions import load_definitions


def create_workbook(*rows):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def test_cells_are_read_as_a_spreadsheet_shows_them(tmp_path):
    workbook = create_workbook(
        ["Study 4"],
        [],
        ["Path", "Subject", "Age\n(years)", "Visit", "Note"],
        ["a.obj", 7, 34.5, datetime(2024, 1, 5), 'left, "mild"; é'],
        ["b.obj", "#101", 41.0, None, True],
        ["c.obj", 12],
    )
    workbook.active["B4"].number_format = "000"
    workbook.active["B6"].number_format = '"P"000'
    hidden_sheet = workbook.create_sheet("Lists", 0)
    hidden_sheet.append(["unrelated"])
    hidden_sheet.sheet_state = "hidden"
    workbook.create_sheet("Title page", 0).append(["The data is on the next sheet."])
    workbook.save(tmp_path / "table.XLSX")
    (tmp_path / "~$table.xlsx").write_bytes(b"Excel's lock file")
    records = read_records(find_subject_table(tmp_path))
    assert list(records[4]) == ["path", "subject", "age", "visit", "note"]
    assert {line: list(cells.values()) for line, cells in records.items()} == {
        4: ["a.obj", "007", "34.5", "2024-01-05", 'left, "mild"; é'],
        5: ["b.obj", "#101", "41", "", "TRUE"],
        6: ["c.obj", "P012", "", "", ""],
    }


def test_landmarks_keep_the_precision_that_their_format_hides(tmp_path):
    workbook = create_workbook(["name", "x", "y", "z"], ["nose tip", 1.23456789, -2, 3e-7])
    workbook.active["B2"].number_format = "0"
    workbook.save(tmp_path / "ann.xlsx")
    landmarks = read_landmarks(tmp_path / "ann.xlsx")
    assert landmarks.names == ["nose tip"]
    assert landmarks.points.tolist() == [[1.23456789, -2, 3e-7]]


def test_measurement_definitions_are_read(tmp_path):
    workbook = create_workbook(["name", "kind", "landmarks"], ["span", "distance", "prn, gn"])
    workbook.save(tmp_path / "definitions.xlsx")
    assert load_definitions(tmp_path / "definitions.xlsx")[-1].name == "span"


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ([], "no visible sheet with a value"),
        ([["Notes"]], "needs a header.*only the first sheet"),
        ([["path", "subject"], ["a.obj", "=A2"]], "formula in cell B2 has no stored result"),
        ([["path"], [1] * 11], "limit of 10 cells"),
        ([["a" * 30_000]], "past the limit of 0 MB"),
    ],
)
def test_unusable_workbook_is_rejected(tmp_path, monkeypatch, rows, expected_message):
    monkeypatch.setattr("core.io.xlsx.MAX_WORKSHEET_CELL_COUNT", 10)
    monkeypatch.setattr("core.io.xlsx.MAX_TABLE_BYTES", 40_000)
    create_workbook(*rows).save(tmp_path / "table.xlsx")
    with pytest.raises(BadFileError, match=expected_message):
        read_records(tmp_path / "table.xlsx")
