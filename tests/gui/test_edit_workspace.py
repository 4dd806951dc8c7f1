import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QInputDialog, QMessageBox

from app.launch import wait_for_jobs
from app.state.preferences import get_app_data_directory, get_recent_paths
from core.io.meshes import read_mesh
from core.progress import finish
from core.tasks.train import train_model
from core.template.position_map import MapLayout
from tests.support.gui_driver import (
    LEFT_BUTTON,
    accept_video_dialog,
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
from tests.support.paths import PROJECT_DIRECTORY


def click_and_wait(window, text):
    click_button(window.workspace, text)
    wait_for_jobs(window)


def test_cleanup_edits_are_exported_and_undo_restores_original_mesh(window, tmp_path, monkeypatch):
    edit = open_tab(window, "Edit")
    item = window.session.scan_store.selected
    original = item.document.mesh
    before = grab_pixels(edit.view)
    click_and_wait(window, "Lasso")
    drag_mouse(edit.view.plotter, (0.54, 0.52), (0.54, 0.57), (0.58, 0.52), (0.58, 0.57))
    assert 0.001 < compute_changed_fraction(before, grab_pixels(edit.view)) < 0.004
    click_and_wait(window, "Select none")
    click_and_wait(window, "Brush")
    drag_mouse(edit.view.plotter, (0.58, 0.55), (0.581, 0.55))
    click_and_wait(window, "Delete")
    assert 100 < len(original.vertices) - len(item.document.mesh.vertices) < 1000
    click_and_wait(window, "Fill holes")
    red, _, blue = grab_pixels(edit.view).T
    assert ((blue > red + 8) & (red > 70)).mean() > 0.002
    assert "filled in" in edit.canvas.caption_label.text()
    for button_text in ("Crop to face", "Turn upright"):
        click_and_wait(window, button_text)
    assert np.abs(item.registration.to_scan.rotation - np.eye(3)).max() < 0.03
    mock_save_dialog(monkeypatch, tmp_path / "cleaned.ply")
    press_keys(window, "Ctrl+E")
    for _ in range(4):
        press_keys(window, "Ctrl+Z")
    wait_for_jobs(window)
    exported_mesh = read_mesh(tmp_path / "cleaned.ply")
    assert len(exported_mesh.vertices) < 0.7 * len(original.vertices)
    assert 0.9 < exported_mesh.values["scanned"].mean() < 1
    assert item.document.mesh is original
    assert compute_changed_fraction(before, grab_pixels(edit.view)) == 0


def test_sculpt_and_reshape_respond_to_mouse_and_keyboard(window, template):
    edit = open_tab(window, "Edit")
    item = window.session.scan_store.selected
    click_and_wait(window, "Sculpt")
    click_and_wait(window, "Grab")
    before = grab_pixels(edit.view)
    drag_mouse(edit.view.plotter, (0.58, 0.56), (0.62, 0.56))
    assert compute_changed_fraction(before, grab_pixels(edit.view)) > 0.003
    displacements = item.document.mesh.vertices - item.history.original.mesh.vertices
    assert displacements[:, 0].max() == pytest.approx(-displacements[:, 0].min(), rel=0.3)
    assert displacements[:, 0].max() > 8
    click_and_wait(window, "Undo")
    assert compute_changed_fraction(before, grab_pixels(edit.view)) == 0

    click_and_wait(window, "Reshape")
    initial_vertices = edit.tool.face.vertices
    lower_lip_index, mouth_corner_index = template.landmarks[[57, 54]]
    click_position(
        edit.view.plotter, *project_to_view(edit.view, initial_vertices[lower_lip_index])
    )
    drag_start = project_to_view(edit.view, initial_vertices[mouth_corner_index] + [2, 0, 0])
    drag_end = project_to_view(edit.view, initial_vertices[mouth_corner_index] + [2, 4, 0])
    drag_mouse(edit.view.plotter, drag_start, drag_end)
    displacements = edit.tool.face.vertices - initial_vertices
    assert (
        displacements[mouth_corner_index, 1],
        np.linalg.norm(displacements[lower_lip_index]),
    ) == pytest.approx((4, 0), abs=0.9)
    QTest.keyClick(edit.view, Qt.Key.Key_Space)
    QTest.keyClick(edit.view, Qt.Key.Key_Right, Qt.KeyboardModifier.ShiftModifier)
    QTest.keyClick(edit.view, Qt.Key.Key_Space)
    assert len(item.document.handles) == 3
    for _ in range(3):
        click_and_wait(window, "Undo")
    assert np.array_equal(edit.tool.face.vertices, initial_vertices)


def test_morph_controls_update_face_and_all_export_formats_are_written(
    window, tmp_path, monkeypatch, template, qtbot
):
    morph = open_tab(window, "Morph")
    wait_for_jobs(window)
    jaw_indices = template.landmarks[[1, 15]]
    initial_jaw_width = np.ptp(morph.blend.vertices[jaw_indices, 0])
    click_and_wait(window, "Add keyframe")
    QTest.keyClick(morph.panel.attribute_sliders.sliders["Face width"], Qt.Key.Key_End)
    assert np.ptp(morph.blend.vertices[jaw_indices, 0]) > initial_jaw_width + 5
    click_and_wait(window, "Reset sliders")
    point_index = morph.state.embedding.positions[:, 0].argmax()
    x, y = morph.embedding_view.compute_pixel_positions()[point_index]
    QTest.mouseClick(morph.embedding_view, LEFT_BUTTON, pos=QPoint(round(x), round(y)))
    wait_for_jobs(window)
    assert np.allclose(morph.blend.code, morph.state.embedding.load_face(point_index).code)
    click_and_wait(window, "Add keyframe")
    face = morph.blend
    click_button(morph, "Play")
    qtbot.waitUntil(lambda: (morph.state.loop_phase.value or 0) > 0.05)
    assert not np.allclose(morph.blend.code, face.code)
    click_button(morph, "Play")

    click_button(morph, "Template")
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: ("901 x 1203", True))
    monkeypatch.setattr("app.workspaces.morph.view.KEYFRAME_SECONDS", 0.1)
    file_names = {
        "position map": "a.npy",
        "latent code": "a.json",
        "face with expressions": "a.glb",
        "video": "a.gif",
    }
    for export_name, name in file_names.items():
        mock_save_dialog(monkeypatch, tmp_path / name)
        window.commands[f"Export {export_name}…"].trigger()
        if export_name == "video":
            accept_video_dialog(window)
        wait_for_jobs(window)
    assert np.allclose(
        MapLayout(template).sample_map(np.load(tmp_path / "a.npy")), face.vertices, atol=1e-4
    )
    assert np.allclose(json.loads((tmp_path / "a.json").read_text())["code"], face.code)
    assert np.allclose(read_mesh(tmp_path / "a.glb").vertices * 1000, face.vertices, atol=1e-3)
    assert Image.open(tmp_path / "a.gif").n_frames == 5
    inspect = open_tab(window, "Inspect")
    before = grab_pixels(inspect.view)
    mock_save_dialog(monkeypatch, tmp_path / "a.png")
    window.commands["Export picture…"].trigger()
    wait_for_jobs(window)
    image = np.asarray(Image.open(tmp_path / "a.png")).astype(int)
    assert image.shape == (1203, 901, 3)
    color_bar_max_rgb = (253, 231, 36)
    assert (np.abs(image[-70:] - color_bar_max_rgb).max(axis=2) < 20).any()
    assert compute_changed_fraction(before, grab_pixels(inspect.view)) == 0
    assert not window.banner.messages

    click_button(open_tab(window, "Morph"), "Head")
    morph.state.loop_phase.set_value(0.3)
    loop_vertices = morph.blend.vertices
    loop_image = grab_pixels(morph.view)
    window.project.save_project(tmp_path / "project")
    wait_for_jobs(window)
    click_button(morph, "Clear")
    assert window.isWindowModified()
    window.project.open_project(tmp_path / "project")
    wait_for_jobs(window)
    assert not window.isWindowModified()
    morph.state.loop_phase.set_value(0.3)
    wait_for_jobs(window)
    assert np.allclose(morph.blend.vertices, loop_vertices, atol=1e-3)
    assert compute_changed_fraction(loop_image, grab_pixels(morph.view)) < 0.01


def test_moved_project_restores_edits_model_and_camera(
    window, dataset, scan_files, tmp_path, monkeypatch
):
    finish(train_model(dataset.directory, tmp_path / "custom", {"method": "pca", "latent": 3}))
    edit = open_tab(window, "Edit")
    drop_files(window, next(iter(scan_files)), tmp_path / "custom")
    wait_for_jobs(window)
    click_and_wait(window, "Smooth")
    drag_mouse(edit.view.plotter, (0.1, 0.5), (0.2, 0.45))
    image = grab_pixels(edit.view)
    vertices = window.session.scan_store.selected.document.mesh.vertices
    assert window.isWindowModified()
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Cancel)
    assert not window.close()
    mock_save_dialog(monkeypatch, tmp_path / "project")
    press_keys(window, "Ctrl+S")
    wait_for_jobs(window)
    assert not window.isWindowModified()
    (tmp_path / "project").rename(tmp_path / "moved_project")
    (tmp_path / "custom").rename(tmp_path / "moved_model")
    press_keys(window, "Ctrl+W")
    press_keys(window, "Ctrl+0")
    open_tab(window, "Morph")
    drop_files(window, tmp_path / "moved_project")
    wait_for_jobs(window)
    assert window.workspace_name == "edit"
    assert window.session.model_store.model_name == "custom"
    assert len(window.session.model_store.model.code_distribution.mean) == 3
    assert np.array_equal(window.session.scan_store.selected.document.mesh.vertices, vertices)
    assert compute_changed_fraction(image, grab_pixels(edit.view)) < 0.02
    assert get_recent_paths()[0] == tmp_path / "moved_project"
    assert not window.banner.messages


CRASHING_WINDOW_SCRIPT = """
import os, sys, time
from pathlib import Path
from app.launch import open_window, wait_for_jobs, get_application
from app.state.preferences import get_app_data_directory
from tests.support.gui_driver import click_button, click_position

window = open_window([Path(sys.argv[1])], size=(900, 580), workspace="edit")
wait_for_jobs(window)
edit = window.workspace
edit.view.setFixedSize(400, 400)
click_button(edit, "Landmarks")
get_application().processEvents()
click_position(edit.view.plotter, 0.55, 0.6)
point = window.session.scan_store.selected.document.landmarks["Nose tip"]
print(edit.view.devicePixelRatioF(), *point, flush=True)
directory = get_app_data_directory()
while not any(b"Nose" in path.read_bytes() for path in directory.glob("recovery/*/project.json")):
    get_application().processEvents()
    time.sleep(0.01)
os._exit(9)
"""


def test_autosave_recovers_after_crash_and_picking_is_independent_of_pixel_ratio(
    window, scan_files
):
    scan_path = next(iter(scan_files))
    completed_process = subprocess.run(
        [sys.executable, "-c", CRASHING_WINDOW_SCRIPT, scan_path],
        env=os.environ | {"QT_SCALE_FACTOR": "2"},
        cwd=PROJECT_DIRECTORY,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert completed_process.returncode == 9, completed_process.stderr
    pixel_ratio, *point = map(float, completed_process.stdout.split())
    window.project.recover_autosave()
    wait_for_jobs(window)
    edit = window.workspace
    item = window.session.scan_store.selected
    assert pixel_ratio == 2
    assert item.name == scan_path.name
    assert window.isWindowModified()
    assert item.document.landmarks["Nose tip"].tolist() == point
    edit.view.setFixedSize(400, 400)
    click_and_wait(window, "Undo")
    click_and_wait(window, "Landmarks")
    click_position(edit.view.plotter, 0.55, 0.6)
    assert item.document.landmarks["Nose tip"] == pytest.approx(point, abs=0.01)
    window.project.delete_autosave()
    assert not list(get_app_data_directory().glob("recovery/*"))


def test_unexpected_exception_shows_dialog_with_copyable_details(window):
    window.session.scan_editor.submit_edit(
        window.session.scan_store.selected, "break", lambda _: 1 / 0
    )
    wait_for_jobs(window)
    click_button(window.findChild(QMessageBox), "Copy details")
    assert "ZeroDivisionError" in QApplication.clipboard().text()
    assert window.session.scan_store.selected.is_up_to_date
