import csv
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from app.launch import wait_for_jobs
from app.workspaces.edit.measure_rows import RowKey
from core.editing.project import open_project
from core.morphometrics.anthropometry.dataset_reference import (
    DatasetReference,
    compute_surface_offsets,
)
from tests.support.gui_driver import (
    LEFT_BUTTON,
    click_button,
    click_position,
    drag_mouse,
    grab_pixels,
    mock_save_dialog,
    open_tab,
    press_keys,
    project_to_view,
)

MOUTH_WIDTH = RowKey("standard", "ch_ch_mm")
SELECTION_RGB = (255, 210, 74)


@pytest.fixture
def edit(window):
    workspace = open_tab(window, "Edit")
    click_button(workspace, "Measure")
    wait_for_jobs(window)
    return workspace


def click_and_wait(window, text):
    click_button(window.workspace, text)
    wait_for_jobs(window)


def click_row(table, key):
    table.scrollToItem(table.items_by_key[key])
    position = table.visualItemRect(table.items_by_key[key]).center()
    QTest.mouseClick(table.viewport(), LEFT_BUTTON, pos=position)


def rename_selected_row(window, qtbot, name):
    item = window.session.scan_store.selected
    document = item.document
    table = window.workspace.tool.table
    QTest.keyClick(table, Qt.Key.Key_F2)
    (editor,) = [child for child in table.findChildren(QLineEdit) if child.isVisible()]
    QTest.keyClicks(editor, name)
    QTest.keyClick(editor, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: item.document is not document)
    wait_for_jobs(window)


def project_landmark(edit, name, offset_mm=(0, 0, 0)):
    point = edit.tool.state.result.face.landmarks[name] + offset_mm
    return project_to_view(edit.view, edit.tool.registration_to_view(point))


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_dragged_landmark_updates_measurements_and_is_undone_saved_and_exported(
    window, edit, tmp_path, monkeypatch, qtbot
):
    tool = edit.tool
    item = window.session.scan_store.selected
    automatic = tool.state.result.face.values
    assert sum(value is not None for value in automatic.values()) >= 40
    assert not window.isWindowModified()

    # The line between the corners of the mouth runs inside the face.
    click_row(tool.table, MOUTH_WIDTH)
    assert "Mouth width (ch-ch)" in tool.description_label.text()
    x, y = 0.75 * np.array(project_landmark(edit, "ch_r")) + 0.25 * np.array(
        project_landmark(edit, "ch_l")
    )
    pixels = grab_pixels(edit.view)
    row, column = round(y * pixels.shape[0]), round(x * pixels.shape[1])
    assert np.abs(pixels[row - 2 : row + 3, column] - SELECTION_RGB).max(axis=1).min() < 12

    drag_mouse(
        edit.view.plotter, project_landmark(edit, "ch_l"), project_landmark(edit, "ch_l", (5, 0, 0))
    )
    previewed = tool.state.result.face.values
    wait_for_jobs(window)
    moved = tool.state.result.face.values
    assert moved == pytest.approx(previewed)
    assert moved["ch_ch_mm"] == pytest.approx(automatic["ch_ch_mm"] + 5, abs=0.7)
    assert moved["en_en_mm"] == automatic["en_en_mm"]
    assert tool.table.items_by_key[MOUTH_WIDTH].text(1) == f"{moved['ch_ch_mm']:.1f} mm"
    click_and_wait(window, "Undo")
    assert tool.state.result.face.values == automatic
    click_and_wait(window, "Redo")

    rename_selected_row(window, qtbot, "$mouth$ <b>")
    assert tool.viewport.annotations[0].label == f"$mouth$ <b>  {moved['ch_ch_mm']:.1f} mm"
    for name in ("ex_r", "ex_l"):
        click_position(edit.view.plotter, *project_landmark(edit, name))
    wait_for_jobs(window)
    rename_selected_row(window, qtbot, "=eyes")
    (measurement,) = item.document.measurements
    assert measurement.compute_value() == pytest.approx(automatic["ex_ex_mm"], abs=1.5)
    click_row(tool.table, RowKey("landmark", "gn"))
    click_and_wait(window, "Remove")

    for text, name in (("Table…", "a.csv"), ("Export CSV…", "b.csv"), ("Report…", "a.html")):
        mock_save_dialog(monkeypatch, tmp_path / name)
        click_and_wait(window, text)
    (table_row,) = read_rows(tmp_path / "a.csv")
    assert float(table_row["ch_ch_mm"]) == pytest.approx(moved["ch_ch_mm"], abs=1e-3)
    assert table_row["n_gn_mm"] == ""
    assert read_rows(tmp_path / "b.csv")[0]["name"] == "'=eyes"
    html = (tmp_path / "a.html").read_text("utf-8")
    assert "$mouth$ &lt;b&gt;" in html
    assert "=eyes (distance)" in html

    window.project.save_project(tmp_path / "project")
    wait_for_jobs(window)
    saved = open_project(tmp_path / "project").scans[0].versions[-1]
    np.testing.assert_equal(saved.landmark_overrides, item.document.landmark_overrides)
    assert saved.measurement_names == {"ch_ch_mm": "$mouth$ <b>"}
    assert saved.measurements[0].name == "=eyes"

    # Sculpted skin under a moved landmark empties its measurements.
    mesh = item.document.mesh
    distances = np.linalg.norm(mesh.vertices - saved.landmark_overrides["ch_l"], axis=1)
    values = mesh.values | {"sculpted": (distances < 3).astype(np.float32)}
    tool.record_edit("sculpt", replace(item.document, mesh=replace(mesh, values=values)))
    wait_for_jobs(window)
    assert tool.state.result.face.values["ch_ch_mm"] is None
    assert not window.banner.messages


def test_standard_views_definitions_and_reference(window, edit, tmp_path, monkeypatch, rng):
    tool = edit.tool
    face = tool.state.result.face
    press_keys(window, "5")
    # In a true profile, points that differ only across the midsagittal plane coincide.
    offset = 40 * face.to_midsagittal.rotation[0]
    assert project_landmark(edit, "prn", offset) == pytest.approx(project_landmark(edit, "prn"))
    assert project_landmark(edit, "prn")[0] > project_landmark(edit, "ex_r")[0]
    camera = edit.view.get_camera()
    edit.view.set_camera(camera)
    assert edit.view.get_camera()[3] == camera[3]
    drag_mouse(
        edit.view.plotter, project_landmark(edit, "g"), project_landmark(edit, "g", (0, 8, 5))
    )
    wait_for_jobs(window)
    x, y, _ = face.to_midsagittal(tool.state.result.face.landmarks["g"])
    assert x == pytest.approx(0, abs=0.1)
    assert y == pytest.approx(face.to_midsagittal(face.landmarks["g"])[1] + 8, abs=2)

    def open_table(button_text, content):
        path = tmp_path / f"{len(content)}.csv"
        path.write_text(content)
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        click_and_wait(window, button_text)

    open_table("Add a file…", "name,kind,landmarks\nTip to chin,distance,prn pg\n")
    expected_mm = np.linalg.norm(face.landmarks["prn"] - face.landmarks["pg"])
    assert tool.table.rows["standard", "prn_pg_mm"].value_text == f"{expected_mm:.1f} mm"
    mean_mm = face.values["ch_ch_mm"] - 6
    open_table("Norms…", f"measurement,mean,sd,sex\nch_ch_mm,{mean_mm},2,f\nch_ch_mm,9,1,m\n")
    assert tool.table.rows[MOUTH_WIDTH].z_score is None
    QTest.keyClick(tool.reference_panel.sex_box, Qt.Key.Key_Down)
    wait_for_jobs(window)
    assert tool.table.items_by_key[MOUTH_WIDTH].text(2) == "+3.0"
    open_table("Norms…", "measurement,mean,sd\nnonsense,1,1\n")
    assert "nonsense" in window.banner.messages[-1]
    assert tool.table.items_by_key[MOUTH_WIDTH].text(2) == "+3.0"

    # A reference whose skin lies 5 SD further in makes the whole map red.
    offsets_mm = compute_surface_offsets(face.surface) - 5 + rng.normal(size=(40, 1))
    missing = np.full(40, np.nan)
    reference = DatasetReference(
        "clinic", ["ch_ch_mm"], rng.normal(size=(40, 1)), offsets_mm, missing, missing
    )
    tool.state.settings = replace(tool.state.settings, reference=reference)
    press_keys(window, "1")
    click_and_wait(window, "Z-scores")
    red, green, _ = grab_pixels(edit.view).T
    assert ((red > 3 * green) & (red > 50)).mean() > 0.15
    assert edit.canvas.legend.isVisible()
    click_and_wait(window, "None")
    click_and_wait(window, "Built-in only")
    assert ("standard", "prn_pg_mm") not in tool.table.rows
    assert "needs a dataset" in edit.canvas.caption_label.text()
