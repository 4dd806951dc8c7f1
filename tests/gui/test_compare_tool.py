import csv
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog, QScrollArea

from app.launch import wait_for_jobs
from core.editing.comparison_settings import read_painted_regions
from core.io.meshes import write_mesh
from core.mesh.align import Transform, transform_mesh
from core.mesh.spatial_query import MeshQuery
from tests.support.gui_driver import (
    click_button,
    click_position,
    compute_changed_fraction,
    drag_mouse,
    drop_files,
    grab_pixels,
    mock_save_dialog,
    open_tab,
    press_keys,
    project_to_view,
)
from tests.support.scan_factories import SWELLING_WIDTH_MM, add_swelling


def select_option(box, text):
    index = box.findText(text)
    assert index >= 0
    box.setCurrentIndex(index)
    box.activated.emit(index)


def compute_red_fraction(view):
    red, _, blue = grab_pixels(view).T
    return (red > blue + 60).mean()


def test_painted_comparison_is_measured_exported_and_restored(
    window, scan_files, template, tmp_path, monkeypatch, rng
):
    path, scan = next(iter(scan_files.items()))
    near_cheek = scan.ground_truth[template.landmarks[[14, 35, 46]]].mean(axis=0, keepdims=True)
    cheek = MeshQuery(scan.ground_truth, template.triangles).find_closest_points(near_cheek).points
    swollen = add_swelling(scan.mesh, cheek[0], 4)
    swollen = replace(swollen, vertices=rng.normal(swollen.vertices, 0.1))
    write_mesh(tmp_path / "later.ply", transform_mesh(swollen, Transform(np.eye(3), np.ones(3))))
    expected_ml = 2 * np.pi * SWELLING_WIDTH_MM**2 * 4 / 1000
    edit = open_tab(window, "Edit")
    drop_files(window, path, tmp_path / "later.ply")
    click_button(edit, "Compare")
    wait_for_jobs(window)
    tool = edit.tool
    panel = tool.panel
    registration = tool.item.registration
    cheek_point = registration.to_scan.invert()(cheek[0])

    def click_and_wait(text):
        click_button(edit, text)
        wait_for_jobs(window)

    def paint_point(point):
        x, y = project_to_view(edit.view, point)
        drag_mouse(edit.view.plotter, (x - 0.015, y), (x + 0.015, y))
        wait_for_jobs(window)

    automatic_fraction = compute_red_fraction(edit.view)
    select_option(panel.scale_box, "±1 mm")
    assert compute_red_fraction(edit.view) > 1.3 * automatic_fraction > 0

    tool.painter.radius_mm.set_value(30)
    select_option(panel.stable_region_box, "Painted")
    wait_for_jobs(window)
    assert "painted stable region is empty" in edit.canvas.readout_label.text()
    paint_point(registration.landmarks[27])
    stable_points = registration.vertices[tool.difference.stable_mask]
    assert np.linalg.norm(stable_points - registration.landmarks[27], axis=1).max() < 45

    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("<b>Swelling", True))
    click_and_wait("New…")
    paint_point(cheek_point)
    painted_metrics = tool.metrics_label.text()
    click_and_wait("Erase")
    paint_point(cheek_point)
    assert "Not in both scans" in tool.metrics_label.text()
    click_and_wait("Undo")
    assert tool.metrics_label.text() == painted_metrics
    click_and_wait("Paint")
    click_position(edit.view.plotter, *project_to_view(edit.view, cheek_point))

    heatmap = grab_pixels(edit.canvas)
    click_and_wait("Overlay")
    assert edit.canvas.plot.isVisible()
    assert compute_changed_fraction(heatmap, grab_pixels(edit.canvas)) > 0.1

    click_and_wait("Visits")
    assert "a date or a time" in edit.canvas.readout_label.text()
    for field, text in zip(panel.time_fields.values(), ["0", "6 weeks"], strict=True):
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)
    wait_for_jobs(window)
    scroll_area = edit.findChild(QScrollArea)
    assert scroll_area.widget().width() <= scroll_area.viewport().width()
    for button_text, file_name in [
        ("Export CSV…", "visits.csv"),
        ("Export plot…", "visits.svg"),
        ("Report…", "report.html"),
        ("Save…", "regions.json"),
    ]:
        mock_save_dialog(monkeypatch, tmp_path / file_name)
        click_and_wait(button_text)
    with (tmp_path / "visits.csv").open(encoding="utf-8-sig") as file:
        row = list(csv.DictReader(file))[-1]
    assert (row["region"], float(row["time_weeks"]), row["status"]) == ("<b>Swelling", 6, "ok")
    assert float(row["volume_ml"]) == pytest.approx(expected_ml, rel=0.1)
    assert float(row["peak_change_mm"]) == pytest.approx(4, abs=0.2)
    assert "Weeks" in (tmp_path / "visits.svg").read_text()
    assert "&lt;b&gt;Swelling" in (tmp_path / "report.html").read_text()
    settings = tool.state.settings
    assert read_painted_regions(tmp_path / "regions.json") == settings.painted

    metrics = tool.metrics_label.text()
    assert "Point 1: +" in metrics
    mock_save_dialog(monkeypatch, tmp_path / "project")
    press_keys(window, "Ctrl+S")
    wait_for_jobs(window)
    saved_item = tool.item
    drop_files(window, tmp_path / "project")
    wait_for_jobs(window)
    assert tool.item is not saved_item
    assert tool.state.settings == settings
    assert tool.metrics_label.text() == metrics
    assert [field.text() for field in panel.time_fields.values()] == ["0", "6 weeks"]

    window.session.scan_store.select_scan(tool.state.later_item)
    assert panel.scale_box.currentText() == "±1 mm"
    click_and_wait("Mirror image")
    assert "Mean difference" in tool.metrics_label.text()
    assert not window.banner.messages
